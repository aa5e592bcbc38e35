"""Incremental value of imaging: the covariate model's AUC with and without each method."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.statistics import Estimate
from bench.reports.captions import describe_context, format_table_title, format_title
from bench.reports.comparisons import estimate_differences, summarize_scores
from bench.reports.groups import group_by_cohort
from bench.reports.inference_text import describe_covariates, describe_tests, format_p_value
from bench.reports.markup import MISSING_CELL, Cell, Table, build_header
from bench.reports.verdicts import NON_IMAGING_METHODS
from bench.storage.records import StoredFit
from bench.storage.store import ConfigurationResults

COVARIATE_METHOD = "confounds"
MIN_PROBABILITY = 1e-7  # a network can output 0 or 1, whose log-odds are infinite

COLUMN_NAMES = ("Cohort", "Method", "Covariates", "With the method", "Gain [95% CI]", "p", "Fits")
CAPTION = (
    "Added value of imaging over {covariates}: the AUC of the Confounds model alone, and with a "
    "method's log-odds added to its own. The combination has no fitted parameters. The gain is "
    "paired over their shared test folds ({tests}), and p is Holm-adjusted within each cohort."
)


def build_added_value_table(results: Sequence[ConfigurationResults]) -> Table | None:
    """Build one row per imaging method that shares test folds with the covariate model.

    `results` must be comparable. Return None if there is no such row or the target is not binary.
    """
    if not results[0].metadata.cohort.is_binary:
        return None
    table = Table("", build_header(COLUMN_NAMES), text_column_count=2)
    included, all_gains = list[ConfigurationResults](), list[Estimate]()
    for cohort_name, group in group_by_cohort(results).items():
        pairs = [pair for result in group if (pair := _combine_with_covariates(result, group))]
        gains = estimate_differences(pairs, "auc")
        for index, ((combined, baseline), gain) in enumerate(zip(pairs, gains, strict=True)):
            if index == 0:
                table.section_starts.add(len(table.rows))
            cohort_cell = Cell("" if index else cohort_name)
            table.rows.append([cohort_cell, *_build_cells(combined, baseline, gain)])
            included.append(combined)
        all_gains += gains
    if not table.rows:
        return None
    covariates = describe_covariates(included) or "the covariates"
    opening = CAPTION.format(covariates=covariates, tests=describe_tests(all_gains) or "not tested")
    table.caption, table.context = opening, describe_context(included)
    table.title = format_table_title("Added value of imaging", included)
    titles = {format_title(result) for result in included if result.metadata.method.uses_covariates}
    if titles:
        table.notes.append(
            "These methods also use the covariates, which therefore count twice: "
            f"{', '.join(sorted(titles))}."
        )
    return table


def _combine_with_covariates(
    result: ConfigurationResults, cohort_results: Sequence[ConfigurationResults]
) -> tuple[ConfigurationResults, ConfigurationResults] | None:
    """Return the covariate model combined with `result`, and alone, on their shared test folds."""
    if result.identity.method in NON_IMAGING_METHODS:
        return None
    candidates = [
        candidate
        for candidate in cohort_results
        if candidate.identity.method == COVARIATE_METHOD
        and candidate.metadata.variant.trained_on == result.metadata.variant.trained_on
        and _pair_predictions(result, candidate)
    ]
    if not candidates:
        return None
    baseline = max(candidates, key=lambda candidate: len(_pair_predictions(result, candidate)))
    fit_pairs = _pair_predictions(result, baseline)
    return (
        replace(result, fits=[_sum_log_odds(*pair) for pair in fit_pairs]),
        replace(baseline, fits=[baseline_fit for _, baseline_fit in fit_pairs]),
    )


def _pair_predictions(
    result: ConfigurationResults, baseline: ConfigurationResults
) -> list[tuple[StoredFit, StoredFit]]:
    """Pair fits by test fold. Published fits have no predictions and are skipped."""
    baseline_fits = {fit.test_fold: fit for fit in baseline.fits if fit.probabilities}
    return [
        (fit, baseline_fits[fit.test_fold])
        for fit in result.fits
        if fit.probabilities and fit.test_fold in baseline_fits
    ]


def _sum_log_odds(fit: StoredFit, baseline_fit: StoredFit) -> StoredFit:
    """Return `fit` with the log-odds of `baseline_fit` added.

    Only its AUC is valid: the prior odds count twice, which shifts all log-odds by a constant.
    """
    log_odds = _compute_log_odds(fit) + _compute_log_odds(baseline_fit)
    return replace(fit, probabilities=(1 / (1 + np.exp(-log_odds))).tolist())


def _compute_log_odds(fit: StoredFit) -> Array:
    probabilities = np.clip(np.array(fit.probabilities), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.asarray(np.log(probabilities / (1 - probabilities)))


def _build_cells(
    combined: ConfigurationResults, baseline: ConfigurationResults, gain: Estimate
) -> list[Cell]:
    aucs = [summarize_scores(result, "auc").mean for result in (baseline, combined)]
    interval = "" if isnan(gain.low) else f"[{gain.low:+.1f}, {gain.high:+.1f}]"
    return [
        Cell(format_title(combined)),
        *(MISSING_CELL if isnan(auc) else Cell(f"{auc:.1f}") for auc in aucs),
        MISSING_CELL if isnan(gain.mean) else Cell(f"{gain.mean:+.1f}", suffix=interval),
        Cell(format_p_value(gain.p_value)),
        Cell(str(len(combined.fits))),
    ]
