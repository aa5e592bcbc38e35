"""Tests for a difference in a variable between two groups, coded 0 and 1."""

import math

import numpy as np

from bench.core.arrays import Array

SIGNIFICANCE_LEVEL = 0.05
# With this many subjects per distinct value, a TR or length counts as an acquisition protocol.
MIN_SUBJECTS_PER_VALUE = 10

AucAndPValue = tuple[float, float]  # the AUC is between 0.5 and 1


def compare_categories(values: Array, labels: Array, max_p_value: float = 1) -> AucAndPValue:
    """Run Pearson's chi-squared test of independence between `values` and `labels`.

    The AUC results from scoring each category by its fraction of label 1. For `max_p_value`, see
    `compute_chi_squared_p_value`.
    """
    table = _compute_contingency_table(values, labels)
    if _is_degenerate(table):
        return 0.5, 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = float(((table - expected) ** 2 / expected).sum())
    row_order = np.argsort(table[:, 1] / table.sum(axis=1))
    p_value = compute_chi_squared_p_value(statistic, len(table) - 1, max_p_value)
    return _compute_auc(table[row_order]), p_value


def compare_numbers(values: Array, labels: Array, max_p_value: float = 1) -> AucAndPValue:
    """Run the asymptotic Mann-Whitney U test, and `compare_categories` on few distinct `values`.

    For `max_p_value`, see `compute_chi_squared_p_value`.
    """
    table = _compute_contingency_table(values, labels)
    if _is_degenerate(table):
        return 0.5, 1.0
    # The AUC is the normalised U statistic. Importing scipy.stats for `mannwhitneyu` would double
    # the run time of `bench data check`.
    auc, tie_counts, sample_size = _compute_auc(table), table.sum(axis=1).astype(float), len(values)
    tie_correction = (tie_counts**3 - tie_counts).sum() / (sample_size * (sample_size - 1))
    variance = (sample_size + 1 - tie_correction) / (12 * table.sum(axis=0).prod())
    p_value = compute_chi_squared_p_value((auc - 0.5) ** 2 / variance, 1, max_p_value)
    rank_result = max(auc, 1 - auc), p_value
    if not 2 < len(table) <= sample_size / MIN_SUBJECTS_PER_VALUE:
        return rank_result
    category_result = compare_categories(values, labels, max_p_value)
    auc, p_value = min(rank_result, category_result, key=lambda result: result[1])
    return auc, min(1.0, 2 * p_value)  # Bonferroni correction for two tests


def compute_chi_squared_p_value(
    statistic: float, degrees_of_freedom: int, max_p_value: float = 1
) -> float:
    """Return the upper tail probability of the chi-squared distribution at `statistic`.

    A p-value above `max_p_value` may be returned as 1. Callers pass their significance level, so
    that a cohort with nothing to report skips the slow import of SciPy.
    """
    # The tail for one degree of freedom is a lower bound for any number of them.
    if math.erfc(math.sqrt(statistic / 2)) > max_p_value:
        return 1.0

    from scipy.special import chdtrc

    return float(chdtrc(degrees_of_freedom, statistic))


def _compute_contingency_table(values: Array, labels: Array) -> Array:
    """Count labels 0 and 1 (columns) for each distinct value in ascending order (rows)."""
    distinct_values, row_indices = np.unique(values, return_inverse=True)
    flat_indices = 2 * row_indices + labels.astype(int)
    return np.bincount(flat_indices, minlength=2 * len(distinct_values)).reshape(-1, 2)


def _is_degenerate(table: Array) -> bool:
    return len(table) < 2 or not table.sum(axis=0).all()


def _compute_auc(table: Array) -> float:
    """Compute the AUC of the row index as a score for label 1. Ties count half."""
    negatives, positives = table.T
    u_statistic = positives @ (np.cumsum(negatives) - negatives / 2)
    return float(u_statistic / negatives.sum() / positives.sum())
