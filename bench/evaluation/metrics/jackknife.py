"""Vectorized leave-one-out (jackknife) statistics of a test fold.

A *jackknife array* has 1 + m entries along its first axis, for m subjects: the value for the whole
fold, followed by the value without each subject. One pass gives a score and its variance.
"""

from collections.abc import Sequence
from math import nan

import numpy as np

from bench.core.arrays import Array


def sum_terms(terms: Array) -> Array:
    """Return the jackknife array of the sum of `terms`, which has one entry per subject."""
    total = terms.sum(axis=0, dtype=float, keepdims=True)
    return np.concatenate([total, total - terms])


def count_pairs(
    is_positive: Array, scores: Array, strata: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """Count the pairs of a positive and a negative subject within each stratum.

    Parameters
    ----------
    is_positive : ndarray of bool
    scores : ndarray of float
    strata : ndarray of int
        Zero-based stratum index.
    weights : ndarray of float, optional
        A pair counts as the product of its two weights.

    Returns
    -------
    concordant, pairs : ndarray
        Jackknife arrays of the pairs in which the positive scores higher (a tie counts half), and
        of all pairs.
    """
    subject_count = len(scores)
    weights = np.ones(subject_count) if weights is None else weights
    # Each class of each stratum gets its own range of keys, so one binary search covers all.
    ranks = np.sort(scores).searchsorted(scores)
    keys = (2 * strata + is_positive) * subject_count + ranks
    opposite_start = (2 * strata + ~is_positive) * subject_count
    order = keys.argsort()
    cumulative = np.concatenate([[0.0], weights[order].cumsum()])
    tied = opposite_start + ranks
    limits = np.array([opposite_start, tied, tied + 1, opposite_start + subject_count])
    start, below, through, end = cumulative[keys[order].searchsorted(limits)]
    pairs, lower = weights * (end - start), weights * ((below + through) / 2 - start)
    concordant = np.where(is_positive, lower, pairs - lower)
    return _sum_pair_terms(concordant), _sum_pair_terms(pairs)


def _sum_pair_terms(terms: Array) -> Array:
    total = terms.sum(keepdims=True) / 2  # each pair is among the terms of both of its members
    return np.concatenate([total, total - terms])


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    divisor: Array = np.where(denominator > 0, denominator, nan)
    return np.asarray(numerator / divisor)


def average_defined(values: Array) -> Array:
    """Average over the last axis, ignoring NaN."""
    return safe_divide(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


def pool_ratio(fractions: Sequence[tuple[Array, Array]]) -> list[Array]:
    """Pool a ratio over folds, and return each fold's linearized contribution.

    Parameters
    ----------
    fractions : sequence of (ndarray, ndarray)
        The jackknife arrays of each fold's numerator and denominator.

    Returns
    -------
    list of ndarray
        A jackknife array for each fold. Their scores average to the ratio of the summed
        numerators and denominators, and are defined even where a fold's own ratio is not.
    """
    totals = [[numerator[0], denominator[0]] for numerator, denominator in fractions]
    mean_numerator, mean_denominator = np.mean(totals, axis=0)
    if not mean_denominator > 0:
        return [np.full(len(numerator), nan) for numerator, _ in fractions]
    pooled, contributions = mean_numerator / mean_denominator, []
    for numerator, denominator in fractions:
        deviations = (numerator - pooled * denominator) / mean_denominator
        # Leaving a subject out also reduces the denominator of the ratio.
        if (remaining := denominator[1:].mean()) > 0:
            deviations[1:] *= denominator[0] / remaining
        contributions.append(pooled + deviations)
    return contributions


def compute_influence(values: Array, strata: Array) -> Array:
    """Compute each subject's influence on a score, by the stratified jackknife.

    Parameters
    ----------
    values : ndarray
        The score's jackknife array.
    strata : ndarray of int
        The stratum of each subject. The design fixes the stratum sizes.

    Returns
    -------
    ndarray
        The sum of squares is the variance of the score; for the AUC it is DeLong's. NaN for the
        only subject of a stratum, and in a stratum with an undefined leave-one-out score.
    """
    stratum_sizes = np.bincount(strata)[strata]
    means = np.bincount(strata, values[1:])[strata] / stratum_sizes
    scales = np.sqrt(np.where(stratum_sizes > 1, 1 - 1 / stratum_sizes, nan))
    return np.asarray((means - values[1:]) * scales)
