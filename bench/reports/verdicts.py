"""Significance tests of each configuration: against chance, the best score and confounding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from bench.evaluation.statistics import ALPHA, Estimate, adjust_tukey
from bench.reports.comparisons import (
    estimate_difference,
    estimate_differences,
    estimate_mean,
    replace_p_values,
    summarize_scores,
)
from bench.reports.groups import group_by_cohort
from bench.storage.records import PublishedFit
from bench.storage.store import ConfigurationResults

NON_IMAGING_METHODS = ("confounds", "majority")
MIN_CONCLUSIVE_FOLDS = 10  # a test over fewer folds or sites has almost no power


@dataclass(frozen=True)
class Verdict:
    """The outcome of the significance tests of one configuration's primary score.

    Attributes
    ----------
    score, matched : Estimate
        The primary score, and the same score among subjects with similar covariates.
    difference : Estimate
        The difference from the cohort's highest score, with a p-value adjusted for all pairs.
        It is empty if `is_highest` is true.
    is_tied, is_inconclusive : bool
        If `difference` is not significant, `is_tied` is true if the test had enough fits, and
        `is_inconclusive` otherwise.
    may_be_confounded : bool
        Whether `matched` of an imaging method is not significantly above chance.
    lacks_matched_score : bool
        Whether confounding is unassessed, because the published scores have no matched score.
    """

    score: Estimate
    difference: Estimate
    matched: Estimate
    is_highest: bool
    is_above_chance: bool
    is_tied: bool
    is_inconclusive: bool
    may_be_confounded: bool
    lacks_matched_score: bool


type Verdicts = Mapping[ConfigurationResults, Verdict]


def compute_verdicts(results: Sequence[ConfigurationResults]) -> Verdicts:
    """Run the significance tests of one table.

    Parameters
    ----------
    results : sequence of ConfigurationResults
        Comparable results. Within each cohort, each of the three tests is adjusted as one family.

    Returns
    -------
    mapping of ConfigurationResults to Verdict
        Ordered by cohort name. Configurations without a primary score are omitted.
    """
    scored = (
        result
        for result in results
        if summarize_scores(result, result.scoring.primary_metric).fit_count
    )
    verdicts: dict[ConfigurationResults, Verdict] = {}
    for cohort_results in group_by_cohort(scored).values():
        verdicts.update(_compute_cohort_verdicts(cohort_results))
    return verdicts


def _compute_cohort_verdicts(results: Sequence[ConfigurationResults]) -> Verdicts:
    scoring = results[0].scoring
    highest, differences = compare_with_highest(results)
    non_majority = [result for result in results if result.identity.method != "majority"]
    imaging = [result for result in results if result.identity.method not in NON_IMAGING_METHODS]
    above_chance = _find_above_chance(non_majority, scoring.primary_metric)
    matched_above_chance = _find_above_chance(imaging, scoring.matched_metric)
    verdicts = {}
    for result, difference in differences.items():
        matched = estimate_mean(result, scoring.matched_metric)
        is_unassessed = isnan(matched.mean) and isinstance(result.fits[0], PublishedFit)
        is_nonsignificant = result is not highest and not difference.p_value < ALPHA
        has_enough_fits = _has_enough_fits(result, highest, difference)
        verdicts[result] = Verdict(
            score=estimate_mean(result, scoring.primary_metric),
            difference=difference,
            matched=matched,
            is_highest=result is highest,
            is_above_chance=result in above_chance,
            is_tied=is_nonsignificant and has_enough_fits,
            is_inconclusive=is_nonsignificant and not has_enough_fits,
            may_be_confounded=(
                result in imaging and not is_unassessed and result not in matched_above_chance
            ),
            lacks_matched_score=result in imaging and is_unassessed,
        )
    return verdicts


def _find_above_chance(
    results: Sequence[ConfigurationResults], metric_name: str
) -> set[ConfigurationResults]:
    pairs = [(result, result.scoring.chance_level) for result in results]
    differences = zip(results, estimate_differences(pairs, metric_name), strict=True)
    return {result for result, difference in differences if difference.is_above_zero}


def compare_with_highest(
    results: Sequence[ConfigurationResults],
) -> tuple[ConfigurationResults, dict[ConfigurationResults, Estimate]]:
    """Return the result with the highest primary score, and each result's difference from it.

    That result is selected post hoc, so the p-values are adjusted for all pairs.
    """
    metric_name = results[0].scoring.primary_metric
    highest = max(results, key=lambda result: summarize_scores(result, metric_name).mean)
    differences = [
        Estimate() if result is highest else estimate_difference(result, highest, metric_name)
        for result in results
    ]
    p_values = np.array([difference.p_value for difference in differences])
    adjusted = replace_p_values(differences, adjust_tukey(p_values, len(results)))
    return highest, dict(zip(results, adjusted, strict=True))


def _has_enough_fits(
    result: ConfigurationResults, highest: ConfigurationResults, difference: Estimate
) -> bool:
    if isnan(difference.p_value):
        return False
    # With few degrees of freedom, the adjustment can hide a difference whose interval excludes 0.
    if difference.test in ("folds", "sites") and (
        difference.unit_count < MIN_CONCLUSIVE_FOLDS or difference.high < 0
    ):
        return False
    return {fit.test_fold for fit in result.fits} >= {fit.test_fold for fit in highest.fits}
