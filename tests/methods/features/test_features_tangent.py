"""Tests of the low-rank tangent projection against SciPy's matrix functions in float64."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.linalg import expm, logm

from bench.methods.features import tangent
from bench.methods.features.matrices import compute_whitening


@pytest.mark.filterwarnings("ignore:logm result may be inaccurate")  # by 1e-13
@given(
    st.integers(0, 10**6),
    st.integers(4, 40),
    st.integers(3, 30),
    st.sampled_from([0.01, 0.3, 1.0]),
    st.integers(0, 2),
)
@example(0, 40, 8, 0.3, 1)  # few time points, and a constant ROI
@example(0, 40, 8, 0.001, 0)
def test_tangent_space_matches_scipy(seed, roi_count, timepoint_count, shrinkage, constant_count):
    rng = np.random.default_rng(seed)
    scans = rng.normal(size=(4, roi_count, timepoint_count)) + rng.normal(
        size=(4, 1, timepoint_count)
    )
    scans[0, :constant_count] = 0
    with np.errstate(invalid="ignore"):  # a constant ROI has a correlation of 0
        matrices = (1 - shrinkage) * np.nan_to_num([np.corrcoef(rows) for rows in scans])
    matrices[:, *np.diag_indices(roi_count)] = 1
    factors = [tangent.compute_correlation_factor(rows, shrinkage) for rows in scans]
    (mean_log,) = tangent.compute_mean_log([[factor] for factor in factors[1:]], shrinkage)
    tolerance = 2e-5 / shrinkage  # float32 rounding errors grow with the condition number
    whitening = expm(-np.mean([logm(matrix) for matrix in matrices[1:]], axis=0) / 2)
    np.testing.assert_allclose(compute_whitening(mean_log), whitening, atol=tolerance)
    space = tangent.TangentSpace(compute_whitening(mean_log), shrinkage)
    for factor, matrix in zip(factors, matrices, strict=True):
        expected = logm(whitening @ matrix @ whitening)
        np.testing.assert_allclose(space.compute_log(factor), expected, atol=2 * tolerance)


def test_tangent_space_avoids_full_eigendecomposition_for_short_scan(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(60, 12))
    factor = tangent.compute_correlation_factor(rows, 0.3)
    assert factor.shape == (60, 11)
    monkeypatch.delattr(tangent, "compute_matrix_log")
    assert tangent.TangentSpace(np.eye(60), 0.3).compute_log(factor).shape == (60, 60)


@pytest.mark.parametrize("octave_count", range(1, int(math.log2(tangent.MAX_CONDITION_NUMBER)) + 1))
def test_fit_log_approximation_meets_tolerance(octave_count):
    shifts, weights = (x.astype(float) for x in tangent.fit_log_approximation(octave_count))
    x = np.logspace(0, octave_count, 2000, base=2)
    constant = np.log(x) + (weights / (x[:, None] + shifts)).sum(1)
    assert constant.max() - constant.min() < 2.1 * tangent.LOG_TOLERANCE
    assert min(shifts.min(), weights.min()) > 0
