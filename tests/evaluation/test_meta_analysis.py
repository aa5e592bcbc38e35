"""Tests of the random-effects model, with statsmodels as the oracle."""

import numpy as np
import pytest
from statsmodels.stats.meta_analysis import combine_effects

from bench.evaluation.meta_analysis import pool_effects


@pytest.mark.parametrize(
    ("effects", "standard_errors"),
    [
        ([-3.0, 1.5, 6.0], [1.0, 2.0, 1.5]),
        ([1.0, 1.4, 0.7], [1.0, 2.0, 1.5]),  # no heterogeneity
        ([2.0, 9.0], [0.5, 3.0]),
        ([0.1, 4.0, -2.0, 7.0, 3.0, 3.5], [0.3, 2.0, 1.0, 4.0, 1.0, 0.8]),
    ],
)
def test_pool_effects_matches_statsmodels(effects, standard_errors):
    effects, standard_errors = np.array(effects), np.array(standard_errors)
    estimate, heterogeneity = pool_effects(effects, standard_errors)
    expected = combine_effects(effects, standard_errors**2, method_re="pm", use_t=True)
    _, interval, _, hartung_knapp_interval = expected.conf_int()
    assert estimate.mean == pytest.approx(expected.mean_effect_re, abs=1e-3)
    assert [estimate.low, estimate.high] == pytest.approx(list(interval), abs=1e-3)
    assert heterogeneity.tau2 == pytest.approx(expected.tau2, rel=1e-4)
    assert heterogeneity.i2 == pytest.approx(max(expected.i2, 0))
    assert heterogeneity.p_value == pytest.approx(expected.test_homogeneity().pvalue)
    if heterogeneity.tau2:
        assert [estimate.low, estimate.high] == pytest.approx(
            list(hartung_knapp_interval), abs=1e-3
        )


def test_pool_effects_keeps_coverage_with_three_heterogeneous_cohorts():
    standard_errors = np.array([1.0, 2.0, 4.0])
    samples = np.random.default_rng(0).normal(0, np.hypot(standard_errors, 6), (400, 3))
    p_values = [pool_effects(effects, standard_errors)[0].p_value for effects in samples]
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.08


def test_pool_effects_gives_zero_standard_error_a_finite_weight():
    estimate, _ = pool_effects(np.array([0.0, 1.0]), np.array([0.0, 2.0]))
    assert estimate.mean == pytest.approx(0.5)
    estimate, heterogeneity = pool_effects(np.zeros(3), np.zeros(3))
    assert (estimate.mean, estimate.p_value, heterogeneity.i2) == (0, 1, 0)
    assert estimate.high == pytest.approx(0, abs=1e-8)
