"""P-values of the permutation test, computed from the stored null scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import nan

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.statistics import adjust_max_t, compute_permutation_p
from bench.reports.groups import group_by
from bench.storage.records import StoredFit
from bench.storage.store import ConfigurationResults


@dataclass(frozen=True, eq=False)
class PermutationResult:
    """The permutation test of one configuration and metric. The defaults mean "not tested".

    Attributes
    ----------
    observed_score : float
        The first seed's mean score over folds.
    null_distribution : ndarray of shape (permutation_count,)
        The same mean under each permutation of the labels.
    p_value, adjusted_p_value : float
        One-sided, before and after the max-T adjustment.
    """

    observed_score: float = nan
    null_distribution: Array = field(default_factory=lambda: np.zeros(0))
    p_value: float = nan
    adjusted_p_value: float = nan


def compute_null_distribution(result: ConfigurationResults, metric_name: str) -> PermutationResult:
    """Compute the observed score and its null distribution, without p-values."""
    if not result.null_scores or metric_name not in result.scoring.metrics:
        return PermutationResult()
    # Each fold is scored separately, as it was under the permutations.
    fold_scores = np.array([_score_fold(fit, metric_name) for fit in result.fits if fit.seed == 0])
    is_defined = ~np.isnan(fold_scores)  # a single-class fold has no AUC under any permutation
    if not is_defined.any():
        return PermutationResult()
    count = min(len(fold) for fold in result.null_scores)
    count = min(count, result.metadata.permutations or count)
    null_scores = np.array([fold.scores[metric_name][:count] for fold in result.null_scores])
    return PermutationResult(
        float(fold_scores[is_defined].mean()), null_scores[is_defined].mean(axis=0)
    )


def _score_fold(fit: StoredFit, metric_name: str) -> float:
    labels, predictions, sites = map(np.array, (fit.labels, fit.probabilities, fit.sites))
    return fit.target.scoring.compute_scores(
        labels, predictions, sites, fit.threshold, names=[metric_name]
    )[metric_name]


def run_permutation_tests(
    results: Sequence[ConfigurationResults], metric_name: str
) -> dict[ConfigurationResults, PermutationResult]:
    """Test each of `results` that has null scores.

    Parameters
    ----------
    results : sequence of ConfigurationResults
        Those with the same cohort, protocol and label fraction are one family of tests.
    metric_name : str
        The metric to test.

    Returns
    -------
    dict of ConfigurationResults to PermutationResult
        Configurations without null scores for `metric_name` are omitted.
    """
    tests = {result: compute_null_distribution(result, metric_name) for result in results}
    counts = {result: len(test.null_distribution) for result, test in tests.items()}
    families = group_by(
        (result for result in results if counts[result]),
        lambda result: (result.identity[:3], result.metadata.variant.shuffled),
    )
    completed_tests = {}
    for family in families.values():
        sign = family[0].scoring.metrics[metric_name].sign
        # Max-T requires identical permutations, so Bonferroni's correction combines the groups.
        groups = group_by(family, lambda result: (counts[result], result.fits[0].test_fold))
        for group in groups.values():
            observed = sign * np.array([tests[result].observed_score for result in group])
            null = sign * np.array([tests[result].null_distribution for result in group])
            adjusted_p_values = (len(groups) * adjust_max_t(observed, null)).clip(max=1).tolist()
            for index, result in enumerate(group):
                completed_tests[result] = replace(
                    tests[result],
                    p_value=compute_permutation_p(observed[index], null[index]),
                    adjusted_p_value=adjusted_p_values[index],
                )
    return completed_tests


def describe_permutation_blocks(results: Sequence[ConfigurationResults]) -> str:
    """Name the exchangeability blocks within which labels were permuted."""
    has_sites = any("site" in result.metadata.cohort.covariates for result in results)
    return "sites and folds" if has_sites else "folds"
