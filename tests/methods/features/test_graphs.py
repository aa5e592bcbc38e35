"""Tests of correlation matrices, brain graphs and their Fourier bases."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import ledoit_wolf as sklearn_ledoit_wolf

from bench.methods.features.graphs import (
    compute_correlation,
    estimate_ledoit_wolf,
    standardize_signals,
    threshold_edges,
)
from bench.methods.features.spectra import compute_band_indices, compute_fourier_basis

SEEDS = st.integers(0, 10**6)


def make_signals(seed, roi_count, timepoint_count=40):
    rng = np.random.default_rng(seed)
    return (
        rng.normal(size=(timepoint_count, roi_count)) @ rng.normal(size=(roi_count, roi_count))
        + 100
    )


@given(SEEDS, st.integers(4, 30))
def test_compute_correlation_matches_pearson_and_zeros_constant_roi(seed, roi_count):
    signals = make_signals(seed, roi_count)
    expected = np.corrcoef(signals.T)
    signals[:, 2], expected[2], expected[:, 2] = 0.1, 0, 0
    np.testing.assert_allclose(
        compute_correlation(standardize_signals(signals)), expected, atol=1e-9
    )


@given(SEEDS, st.integers(6, 30), st.floats(0.05, 1))
def test_threshold_edges_retains_strongest_positive_correlations(seed, roi_count, density):
    r = compute_correlation(standardize_signals(make_signals(seed, roi_count)))
    edges = threshold_edges(r, density)
    upper = np.triu_indices(roi_count, 1)
    mask = edges[upper] > 0
    assert (edges == edges.T).all()
    assert not edges.diagonal().any()
    assert mask.sum() == max(1, round(density * (r[upper] > 0).sum()))
    assert (edges[upper][mask] == r[upper][mask]).all()
    assert r[upper][mask].min() > r[upper][~mask].max(initial=0)


@given(SEEDS, st.integers(4, 30), st.integers(5, 60))
def test_estimate_ledoit_wolf_matches_sklearn(seed, roi_count, timepoint_count):
    x = standardize_signals(make_signals(seed, roi_count, timepoint_count))
    np.testing.assert_allclose(estimate_ledoit_wolf(x), sklearn_ledoit_wolf(x.T)[0], atol=1e-9)


def solve_with_random_basis(matrix):
    """Solve with another LAPACK driver, and randomly rotate the basis of each eigenspace."""
    values, vectors = scipy.linalg.eigh(matrix, driver="ev")
    rng = np.random.default_rng(len(matrix))
    for value in np.unique(values.round(8)):
        mask = np.abs(values - value) < 1e-8
        vectors[:, mask] = vectors[:, mask] @ np.linalg.qr(rng.normal(size=[mask.sum()] * 2)).Q
    return values, vectors * rng.choice([-1, 1], len(values))


@given(SEEDS, st.integers(4, 30), st.floats(0.03, 0.6), st.booleans())
def test_fourier_basis_diagonalizes_laplacian_with_any_solver(seed, roi_count, density, is_binary):
    edges = threshold_edges(
        compute_correlation(standardize_signals(make_signals(seed, roi_count))), density
    )
    edges = np.sign(edges) if is_binary else edges  # binary graphs repeat many eigenvalues
    values, basis = compute_fourier_basis(edges)
    np.testing.assert_allclose(basis.T @ basis, np.eye(roi_count), atol=1e-7)
    np.testing.assert_allclose(basis * values @ basis.T, np.diag(edges.sum(1)) - edges, atol=1e-7)
    assert (np.diff(values) > -1e-8).all()
    np.testing.assert_allclose(
        compute_fourier_basis(edges, solve_with_random_basis)[1], basis, atol=1e-6
    )


def test_fourier_basis_orders_ties_by_component_size_then_roi():
    edges = np.zeros((7, 7))
    for i, j in ((1, 5), (2, 3), (3, 6)):
        edges[i, j] = edges[j, i] = 1
    _, basis = compute_fourier_basis(edges)
    assert [np.flatnonzero(v).tolist() for v in basis.T[:4]] == [[2, 3, 6], [1, 5], [0], [4]]
    assert basis[[1, 5], 5] == pytest.approx([0.5**0.5, -(0.5**0.5)])


def test_compute_band_indices_splits_116_rois():
    assert [len(rows) for rows in compute_band_indices(116, 0.2).values()] == [23, 70, 23]
