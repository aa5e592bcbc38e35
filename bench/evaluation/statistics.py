"""Confidence intervals, hypothesis tests and multiple-comparison adjustments.

All are pure functions of scores and jackknife influences. docs/reference/statistics.md derives the
tests, and benchmarks/error_rates.py measures their type I error rates.
"""

from dataclasses import dataclass, replace
from math import nan, sqrt
from typing import Literal, Self

import numpy as np

from bench.core.arrays import Array

ALPHA = 0.05
ROUNDING_ERROR = 1e-10
# Each test subject is a training subject in the other folds, which increases the variance and makes
# the tails heavy. Both inflation factors were calibrated by simulation.
INFLUENCE_FACTOR, FOLD_FACTOR = 1.75, 2.5
MIN_DEGREES_OF_FREEDOM = 8  # below this, the subject-level test falls back to the fold-level test

type TestName = Literal["subjects", "folds", "sites", "test set", "cohorts", ""]


@dataclass(frozen=True)
class Estimate:
    """Mean score or mean difference, with its confidence interval and t-test.

    Attributes
    ----------
    low, high : float
        The bounds of the 95% confidence interval.
    p_value : float
        Two-sided, for the null hypothesis of a zero mean.
    unit_count : int
        The sample size of `test`, in families, folds, sites or cohorts.
    """

    mean: float = nan
    low: float = nan
    high: float = nan
    p_value: float = nan
    unit_count: int = 0
    test: TestName = ""
    standard_error: float = nan

    @property
    def is_above_zero(self) -> bool:
        """Whether the mean is significantly greater than zero."""
        return self.p_value < ALPHA and self.mean > 0

    def clip_interval(self, min_value: float, max_value: float) -> Self:
        """Return a copy with the interval clipped to [`min_value`, `max_value`]."""
        low, high = np.clip([self.low, self.high], min_value, max_value).tolist()
        return replace(self, low=low, high=high)


def estimate_over_subjects(
    values: Array, influences: Array, fold_count: int, fallback_error: float = nan
) -> Estimate:
    """Estimate a cross-validated mean, with subjects or families as the units.

    The variance is 1.75 V + s² / K, on N − 2K degrees of freedom. Further seeds add no units.

    Parameters
    ----------
    values : ndarray
        The score, or the paired difference, of each fit. s² is their variance.
    influences : ndarray
        The influence of each of the N units on the mean of `values`. V is their sum of squares.
    fold_count : int
        K, the number of folds per seed.
    fallback_error : float
        The standard error to use if the estimated one is zero.

    Returns
    -------
    Estimate
        The result of `estimate_over_folds`, if an influence is NaN or there are too few units.
    """
    degrees_of_freedom = len(influences) - 2 * fold_count
    if len(values) < 2 or degrees_of_freedom < MIN_DEGREES_OF_FREEDOM or np.isnan(influences).any():
        return estimate_over_folds(values, fold_count, fallback_error)
    variance = INFLUENCE_FACTOR * influences @ influences + values.var(ddof=1) / fold_count
    estimate = run_t_test(values.mean(), variance, degrees_of_freedom, fallback_error)
    return replace(estimate, unit_count=len(influences), test="subjects")


def estimate_over_folds(values: Array, fold_count: int, fallback_error: float = nan) -> Estimate:
    """Estimate a cross-validated mean from the fits' scores alone.

    The variance is 2.5 s² / K. The parameters are those of `estimate_over_subjects`.
    """
    fit_count = len(values)
    if fit_count < 2:
        return Estimate(mean=float(values[0]) if fit_count else nan, unit_count=fit_count)
    variance = FOLD_FACTOR * values.var(ddof=1) / fold_count
    # All seeds test the same subjects, so their folds are not independent.
    degrees_of_freedom = min(fit_count - 1, 2 * fold_count)
    estimate = run_t_test(values.mean(), variance, degrees_of_freedom, fallback_error)
    return replace(estimate, unit_count=fit_count, test="folds")


def estimate_on_test_set(values: Array, influences: Array, fallback_error: float = nan) -> Estimate:
    """Estimate the mean over seeds on one test set, given the training set.

    The variance is the jackknife's, plus that of the mean over seeds. The parameters are those of
    `estimate_over_subjects`.
    """
    if len(influences) < 2 or np.isnan(influences).any():
        return Estimate(mean=float(values.mean()), unit_count=max(1, len(influences)))
    seed_variance = values.var(ddof=1) / len(values) if len(values) > 1 else 0.0
    variance = influences @ influences + seed_variance
    estimate = run_t_test(values.mean(), variance, len(influences) - 1, fallback_error)
    return replace(estimate, unit_count=len(influences), test="test set")


def run_t_test(
    mean: float, variance: float, degrees_of_freedom: int, fallback_error: float
) -> Estimate:
    """Test `mean` against zero. `fallback_error` replaces a standard error of zero."""
    from scipy.special import stdtr, stdtrit

    mean, standard_error = float(mean), sqrt(variance)
    if standard_error < ROUNDING_ERROR:
        standard_error = fallback_error
    margin = standard_error * float(stdtrit(degrees_of_freedom, 1 - ALPHA / 2))
    if abs(mean) < ROUNDING_ERROR:
        p_value = 1.0
    else:
        p_value = (
            2 * float(stdtr(degrees_of_freedom, -abs(mean) / standard_error))
            if standard_error
            else nan
        )
    return Estimate(mean, mean - margin, mean + margin, p_value, standard_error=standard_error)


def adjust_holm(p_values: Array) -> Array:
    """Apply Holm's adjustment to a family of tests. NaN marks a test that was not run."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    adjusted = np.full(len(p_values), nan)
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted


def adjust_tukey(p_values: Array, group_count: int) -> Array:
    """Adjust the p-values of some pairs for all pairs of `group_count` groups (Tukey–Kramer).

    The adjustment is valid for pairs selected post hoc, such as those with the best group.
    """
    # Importing scipy.stats would take longer than building a table.
    from scipy.special import ndtr, ndtri

    # The range of standard normals exceeds w unless all lie within w above their minimum x.
    ranges = -sqrt(2) * ndtri(p_values / 2)[:, None]
    x, step = np.linspace(-9, 9, 721, retstep=True)
    density = np.exp(-(x**2) / 2) / sqrt(2 * np.pi)
    cdf = group_count * (ndtr(x + ranges) - ndtr(x)) ** (group_count - 1) @ density * step
    return np.asarray(np.clip(1 - cdf, p_values, 1))


def compute_permutation_p(observed: float, null: Array) -> float:
    """Compute the one-sided p-value (1 + count of `null` ≥ `observed`) / (1 + `len(null)`).

    NaN in `null` marks a failed fit and counts as exceeding `observed`, which is conservative.
    """
    if np.isnan(observed) or not len(null):
        return nan
    below_count = np.count_nonzero(null < observed - ROUNDING_ERROR)
    return (1 + len(null) - int(below_count)) / (1 + len(null))


def adjust_max_t(observed: Array, null: Array) -> Array:
    """Compute family-wise p-values from shared permutations, by the max-T method.

    Parameters
    ----------
    observed : ndarray of shape (configurations,)
        Higher is better.
    null : ndarray of shape (configurations, permutations)
        NaN for a failed fit, which counts as exceeding `observed`.

    Returns
    -------
    ndarray of shape (configurations,)
    """
    scores = np.column_stack([observed, null])  # the true labels are one of the permutations
    deviations = np.nanstd(scores, axis=1, keepdims=True)
    centred = scores - np.nanmean(scores, axis=1, keepdims=True)
    is_constant = deviations < ROUNDING_ERROR
    standardised = np.where(is_constant, -np.inf, centred / np.where(is_constant, 1, deviations))
    maxima = standardised[:, 1:].max(axis=0)
    return np.array([compute_permutation_p(value, maxima) for value in standardised[:, 0]])
