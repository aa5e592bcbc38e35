"""Tests of the confidence intervals, hypothesis tests and p-value adjustments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.evaluation.statistics import (
    adjust_holm,
    adjust_max_t,
    adjust_tukey,
    compute_permutation_p,
    estimate_over_folds,
    estimate_over_subjects,
)


@given(st.integers(0, 10**6), st.integers(20, 200))
def test_estimate_over_subjects_matches_documented_formula(seed, subject_count):
    rng = np.random.default_rng(seed)
    values, influences = rng.normal(1, 1, 25), rng.normal(0, 0.02, subject_count)
    standard_error = np.sqrt(1.75 * (influences**2).sum() + values.var(ddof=1) / 5)
    distribution = stats.t(subject_count - 10, values.mean(), standard_error)
    estimate = estimate_over_subjects(values, influences, 5)
    assert (estimate.low, estimate.high) == pytest.approx(distribution.interval(0.95))
    assert estimate.p_value == pytest.approx(2 * distribution.cdf(0))
    assert (estimate.test, estimate.unit_count) == ("subjects", subject_count)


@pytest.mark.parametrize("influences", [np.zeros(0), np.ones(17), np.r_[np.ones(99), np.nan]])
def test_estimate_over_subjects_falls_back_to_fold_scores(influences):
    values = np.arange(5.0)
    assert estimate_over_subjects(values, influences, 5) == estimate_over_folds(values, 5)
    assert estimate_over_folds(values, 5).test == "folds"


def test_estimate_over_folds_handles_zero_variance():
    assert estimate_over_folds(np.zeros(5), 5, 0.0).p_value == 1
    assert np.isnan(estimate_over_folds(np.ones(5), 5, 0.0).p_value)
    assert estimate_over_folds(np.ones(5), 5, 1.0).p_value == pytest.approx(2 * stats.t.sf(1, 4))
    assert np.isnan(estimate_over_folds(np.array([3.0]), 1).p_value)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_adjust_holm_matches_step_down_procedure(p_values):
    adjusted = adjust_holm(np.array([*p_values, np.nan]))
    rejected_count = 0
    while (
        rejected_count < len(p_values)
        and sorted(p_values)[rejected_count] * (len(p_values) - rejected_count) <= 0.05
    ):
        rejected_count += 1
    assert np.isnan(adjusted[-1])
    assert sorted(np.array(p_values)[adjusted[:-1] <= 0.05]) == sorted(p_values)[:rejected_count]
    assert (adjusted[:-1] >= p_values).all()


@given(st.floats(1e-8, 1), st.integers(2, 200))
def test_adjust_tukey_matches_scipy_studentized_range(p_value, group_count):
    expected = stats.studentized_range.sf(2**0.5 * stats.norm.isf(p_value / 2), group_count, np.inf)
    adjusted = adjust_tukey(np.array([p_value, np.nan]), group_count)
    assert adjusted.tolist() == pytest.approx([expected, np.nan], abs=1e-8, nan_ok=True)


def test_adjust_max_t_controls_family_wise_error_with_unequal_variances():
    scores = np.random.default_rng(0).normal(size=(1000, 6, 40)) * np.arange(1, 7)[:, None]
    rejected = [adjust_max_t(table[:, 0], table[:, 1:]) <= 0.05 for table in scores]
    assert np.any(rejected, axis=1).mean() == pytest.approx(0.05, abs=0.02)


@given(st.integers(0, 10**6))
def test_adjust_max_t_ignores_duplicate_and_constant_rows(seed):
    observed, *null = np.random.default_rng(seed).normal(size=30)
    adjusted = adjust_max_t(np.array([observed, observed, 50]), np.array([null, null, [50] * 29]))
    assert adjusted.tolist() == [compute_permutation_p(observed, np.array(null))] * 2 + [1]
