"""Results over several cohorts that share no subjects: pooled differences and mean ranks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.core.options import format_option
from bench.evaluation.meta_analysis import Heterogeneity, pool_effects
from bench.evaluation.metrics.base import Metric
from bench.evaluation.statistics import ROUNDING_ERROR, Estimate, adjust_holm
from bench.reports.captions import format_title
from bench.reports.cohort_overlap import Overlap, StoredCohort, assess_overlap, list_stored_cohorts
from bench.reports.comparisons import estimate_difference, replace_p_values, summarize_scores
from bench.storage.store import ConfigurationResults, RowKey

DEFAULT_BASELINE_METHOD = "tangent-lr"
POOLED_LABEL = "pooled"


class CohortSelection(NamedTuple):
    """Cohorts that share no subjects, sorted by name, and a note on each omitted cohort."""

    cohorts: list[StoredCohort]
    notes: list[str]


@dataclass(frozen=True)
class PooledDifference:
    """Difference between two rows of a table, pooled over `cohort_names`."""

    row: RowKey
    baseline_row: RowKey
    estimate: Estimate  # with a Holm-adjusted p-value
    heterogeneity: Heterogeneity
    cohort_names: list[str]


class ForestData(NamedTuple):
    """The arguments of `plot_difference_forest`."""

    frame: pd.DataFrame
    metric: Metric
    baseline_title: str


def select_disjoint_cohorts(
    results: Sequence[ConfigurationResults], shared_ids: str | None = None
) -> CohortSelection:
    """Select cohorts of the comparable `results` so that no subject counts twice.

    Among cohorts that share subjects, prefer the one with the most rows that a disjoint cohort also
    has, then the one with the most subjects, then the first by name. No score enters the choice.
    """
    cohorts = list_stored_cohorts(results)
    overlaps: dict[StoredCohort, dict[StoredCohort, Overlap]] = {cohort: {} for cohort in cohorts}
    for first, second in combinations(cohorts, 2):
        overlap = assess_overlap(first, second, shared_ids)
        overlaps[first][second] = overlaps[second][first] = overlap

    def get_priority(cohort: StoredCohort) -> tuple[int, int]:
        others = (other for other, value in overlaps[cohort].items() if value is Overlap.DISJOINT)
        other_rows = {row for other in others for row in other.results_by_row}
        return len(cohort.results_by_row.keys() & other_rows), cohort.summary.people

    selected, notes = list[StoredCohort](), []
    for cohort in sorted(cohorts, key=get_priority, reverse=True):  # stable, so ties are by name
        conflicts = [other for other in selected if overlaps[cohort][other] is not Overlap.DISJOINT]
        if conflicts:
            notes.append(_describe_omission(cohort, conflicts[0], overlaps[cohort][conflicts[0]]))
        else:
            selected.append(cohort)
    return CohortSelection([cohort for cohort in cohorts if cohort in selected], notes)


def _describe_omission(omitted: StoredCohort, selected: StoredCohort, overlap: Overlap) -> str:
    if overlap is Overlap.SHARED:
        return f"{omitted.name} is not pooled, since it shares subjects with {selected.name}."
    return (
        f"{omitted.name} is not pooled, since it shares subject IDs with {selected.name} and no "
        "label or covariate shows that the subjects differ. If each cohort numbers its own "
        f"subjects, pass {format_option('shared_ids', 'different')}."
    )


def select_baseline_row(rows: Iterable[RowKey], method_name: str) -> RowKey | None:
    """Return the one of `rows` with `method_name` whose variant string is shortest, if any."""
    candidates = (row for row in rows if row.method == method_name)
    return min(candidates, key=lambda row: len(row.variant), default=None)


def select_baseline_method(
    results: Sequence[ConfigurationResults], shared_ids: str | None = None
) -> str:
    """Return `DEFAULT_BASELINE_METHOD` if it has fits, or else the best mean rank or score."""
    if any(item.fits and item.identity.method == DEFAULT_BASELINE_METHOD for item in results):
        return DEFAULT_BASELINE_METHOD
    metric_name = results[0].scoring.primary_metric
    ranks = compute_ranks(select_disjoint_cohorts(results, shared_ids).cohorts, metric_name)
    if not ranks.empty:
        return str(ranks.index[ranks.mean(axis=1).argmin()].method)
    scores = pd.Series(
        [summarize_scores(result, metric_name).mean for result in results],
        [result.identity.method for result in results],
    )
    return str(scores.groupby(level=0).mean().fillna(-np.inf).idxmax())


def list_rows(cohorts: Sequence[StoredCohort]) -> dict[RowKey, ConfigurationResults]:
    """Return one configuration for each row of any of `cohorts`, in the order of the methods."""
    results = [result for cohort in cohorts for result in cohort.results_by_row.values()]
    results.sort(key=lambda result: (result.metadata.method.position, result.row_key))
    return {result.row_key: result for result in results}


def estimate_by_cohort(
    cohorts: Sequence[StoredCohort], row: RowKey, baseline_row: RowKey, metric_name: str
) -> dict[str, Estimate]:
    """Estimate `row` minus `baseline_row` in each of `cohorts` where they share a test fold."""
    estimates = {
        cohort.name: estimate_difference(results[row], results[baseline_row], metric_name)
        for cohort in cohorts
        if (results := cohort.results_by_row).keys() >= {row, baseline_row}
    }
    return {name: estimate for name, estimate in estimates.items() if estimate.unit_count}


def pool_differences(
    cohorts: Sequence[StoredCohort], metric_name: str, against: str | None = None
) -> list[PooledDifference]:
    """Pool each pair of rows over those of the disjoint `cohorts` that give it a standard error.

    Parameters
    ----------
    cohorts : sequence of StoredCohort
        From `select_disjoint_cohorts`.
    metric_name : str
    against : str, optional
        The method that all other rows are compared with. By default all pairs are pooled.

    Returns
    -------
    list of PooledDifference
        One for each pair with at least two cohorts. They are one family of tests.
    """
    rows = list_rows(cohorts)
    pairs = list(combinations(rows, 2))
    if against:
        baseline_row = select_baseline_row(rows, against)
        pairs = [(row, baseline_row) for row in rows if baseline_row and row != baseline_row]
    pooled = []
    for pair in pairs:
        estimates = {
            name: (estimate.mean, estimate.standard_error)
            for name, estimate in estimate_by_cohort(cohorts, *pair, metric_name).items()
            if not isnan(estimate.standard_error)
        }
        if len(estimates) > 1:
            estimate, heterogeneity = pool_effects(*np.transpose([*estimates.values()]))
            metric = rows[pair[0]].scoring.all_metrics[metric_name]
            max_difference = metric.max_value - metric.min_value
            estimate = estimate.clip_interval(-max_difference, max_difference)
            pooled.append(PooledDifference(*pair, estimate, heterogeneity, list(estimates)))
    p_values = adjust_holm(np.array([item.estimate.p_value for item in pooled]))
    adjusted = replace_p_values([item.estimate for item in pooled], p_values)
    return [replace(item, estimate=new) for item, new in zip(pooled, adjusted, strict=True)]


def compute_ranks(cohorts: Sequence[StoredCohort], metric_name: str) -> pd.DataFrame:
    """Rank the rows by their mean score within each of the disjoint `cohorts`.

    Ranks are comparable only among the same rows, so only rows with a score in every cohort are
    ranked. Cohorts are added in descending order of their row count, and one that would leave fewer
    than two rows is omitted.

    Returns
    -------
    DataFrame
        One row per `RowKey` and one column per cohort name. 1 is the best, and ties get their mean
        rank. It is empty if fewer than two cohorts remain.
    """
    scores_by_cohort = {
        cohort.name: {
            row: result.scoring.all_metrics[metric_name].sign * mean
            for row, result in cohort.results_by_row.items()
            if not isnan(mean := summarize_scores(result, metric_name).mean)
        }
        for cohort in cohorts
    }
    rows = list(list_rows(cohorts))
    names: list[str] = []
    for name, scores in sorted(scores_by_cohort.items(), key=lambda item: -len(item[1])):
        if len(common_rows := [row for row in rows if row in scores]) > 1:
            rows, names = common_rows, sorted([*names, name])
    if len(names) < 2:
        return pd.DataFrame()
    frame = pd.DataFrame(
        {name: [scores_by_cohort[name][row] for row in rows] for name in names},
        pd.Index(rows, tupleize_cols=False),
    )
    return (frame / ROUNDING_ERROR).round().rank(ascending=False)


def build_forest_data(
    results: Sequence[ConfigurationResults],
    against: str | None = None,
    shared_ids: str | None = None,
) -> ForestData | None:
    """Collect each row's difference from `against` in the primary metric, per cohort and pooled.

    `results` must be comparable. `against` defaults to `select_baseline_method`. Returns None if no
    row shares a test fold with that method.
    """
    cohorts, scoring = select_disjoint_cohorts(results, shared_ids).cohorts, results[0].scoring
    against, rows = against or select_baseline_method(results, shared_ids), list_rows(cohorts)
    if not (baseline_row := select_baseline_row(rows, against)):
        return None
    metric_name = scoring.primary_metric
    pooled = {item.row: item.estimate for item in pool_differences(cohorts, metric_name, against)}
    records = []
    for row, result in rows.items():
        if row != baseline_row:
            by_cohort = estimate_by_cohort(cohorts, row, baseline_row, metric_name)
            estimates = [(name, estimate, False) for name, estimate in by_cohort.items()]
            estimates += [(POOLED_LABEL, pooled[row], True)] if row in pooled else []
            records += [
                (format_title(result), name, estimate.mean, estimate.low, estimate.high, is_pooled)
                for name, estimate, is_pooled in estimates
            ]
    columns = ["title", "dataset", "difference", "ci_low", "ci_high", "is_pooled"]
    frame = pd.DataFrame(records, columns=columns)
    title = format_title(rows[baseline_row])
    return ForestData(frame, scoring.metrics[metric_name], title) if records else None
