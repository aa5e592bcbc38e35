"""The two-group tests, against `scipy.stats`."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bench.datasets.hypothesis_tests import (
    compare_categories,
    compare_numbers,
    compute_chi_squared_p_value,
)

LABELS = np.arange(40) % 2


@settings(max_examples=10)
@given(seed=st.integers(0, 999), category_count=st.integers(2, 9))
def test_comparisons_match_scipy(seed, category_count):
    categories = np.random.default_rng(seed).integers(category_count, size=40)
    table = stats.contingency.crosstab(categories, LABELS).count
    expected = stats.chi2_contingency(table, correction=False)
    assert compare_categories(categories, LABELS)[1] == pytest.approx(expected.pvalue)
    numbers = 2 * categories + np.arange(40) % 7
    expected = stats.mannwhitneyu(
        numbers[1::2], numbers[::2], use_continuity=False, method="asymptotic"
    )
    auc = max(expected.statistic, 400 - expected.statistic) / 400
    assert compare_numbers(numbers, LABELS) == pytest.approx((auc, expected.pvalue))


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 30])
@pytest.mark.parametrize("level", [0.05, 1e-4])
def test_chi_squared_p_value_is_exact_below_max_p_value(degrees_of_freedom, level):
    below, above = stats.chi2.isf([0.99 * level, 1.01 * level], degrees_of_freedom)
    p_value = compute_chi_squared_p_value(below, degrees_of_freedom, level)
    assert p_value == pytest.approx(0.99 * level)
    assert compute_chi_squared_p_value(above, degrees_of_freedom, level) > level


def test_chi_squared_p_value_skips_scipy_for_a_small_statistic(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)  # importing it now raises
    assert compute_chi_squared_p_value(3.8, 1, max_p_value=0.05) == 1
