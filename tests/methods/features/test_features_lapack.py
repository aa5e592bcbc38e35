"""Tests of the float32 LAPACK wrappers against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.methods.features.lapack import decompose_symmetric, invert_cholesky_factors

SEEDS, SIZES = st.integers(0, 10**6), st.sampled_from([1, 2, 7, 26, 130])


def make_positive_definite(rng, size):
    factor = rng.normal(size=(size, size)) / np.sqrt(size)
    return (np.eye(size) + factor @ factor.T).astype(np.float32)


@given(SEEDS, SIZES)
def test_decompose_symmetric_matches_numpy(seed, size):
    matrix = make_positive_definite(np.random.default_rng(seed), size)
    original = matrix.copy()
    values, vectors = decompose_symmetric(matrix)
    assert values.dtype == vectors.dtype == np.float32
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix.astype(float)), atol=2e-5)
    np.testing.assert_allclose((vectors * values) @ vectors.T, matrix, atol=2e-5)
    assert np.array_equal(matrix, original)


@given(SEEDS, SIZES, st.sampled_from(["C", "F"]))
def test_invert_cholesky_factors_matches_numpy(seed, size, order):
    rng = np.random.default_rng(seed)
    matrices = np.array([make_positive_definite(rng, size) for _ in range(3)], order=order)
    actual = invert_cholesky_factors(matrices)
    expected = np.linalg.inv(np.linalg.cholesky(matrices.astype(float)))
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_invert_cholesky_factors_rejects_invalid_matrices():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        invert_cholesky_factors(np.stack([np.eye(3), -np.eye(3)]))
    with pytest.raises(ValueError, match="stack of square matrices"):
        invert_cholesky_factors(np.ones((2, 3, 4)))
