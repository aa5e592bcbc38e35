"""The DataFrames of `bench compare`: paired differences within cohorts, and pooled over cohorts."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import combinations

import pandas as pd

from bench.core.errors import BenchError, validate_choice
from bench.core.options import format_option
from bench.core.warnings import emit_warning
from bench.evaluation.statistics import Estimate
from bench.reports.cohort_pairs import ResultPair, find_cross_cohort_pairs
from bench.reports.comparisons import estimate_differences
from bench.reports.frames import IDENTITY_COLUMNS, list_all_metrics
from bench.reports.groups import group_by, group_comparable, validate_method_name
from bench.reports.pooling import pool_differences, select_baseline_row, select_disjoint_cohorts
from bench.storage.store import ConfigurationResults

COMPARISON_COLUMNS = [
    *IDENTITY_COLUMNS,
    *("other", "other_variant", "metric", "difference", "ci_low", "ci_high", "p_holm"),
    *("units", "test", "other_dataset"),
]
POOLED_COLUMNS = [*COMPARISON_COLUMNS, "tau2", "i2", "p_heterogeneity", "cohorts"]


def build_comparison_frame(
    results: Sequence[ConfigurationResults],
    metric: str | None,
    against: str | None,
    shared_ids: str | None = None,
) -> pd.DataFrame:
    """Build one row per pair of configurations that share their subjects and test folds.

    Parameters
    ----------
    results : sequence of ConfigurationResults
        Those with the same cohort, protocol and label fraction are one family of tests. The pairs
        across cohorts follow, in the two families of `CrossCohortPairs`.
    metric : str or None
        The metric's name, or None for each target's primary metric.
    against : str or None
        The method that all other configurations are compared with, or None for all pairs.
    shared_ids : {"same", "different"}, optional
        See `assess_overlap`.

    Returns
    -------
    DataFrame
        The paired differences, with confidence intervals and Holm-adjusted p-values.
    """
    metric, against = _validate_names(results, metric, against)
    rows = []
    for pairs in filter(None, _iter_families(results, against, shared_ids)):
        scoring = pairs[0][0].scoring
        metric_name = metric or scoring.primary_metric
        if metric_name not in scoring.all_metrics:
            continue
        estimates = estimate_differences(pairs, metric_name)
        for (first, second), estimate in zip(pairs, estimates, strict=True):
            if estimate.unit_count:
                names = (*first.identity, *second.row_key, metric_name)
                rows.append((*names, *_list_values(estimate), second.identity.dataset))
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _iter_families(
    results: Sequence[ConfigurationResults], against: str | None, shared_ids: str | None
) -> Iterator[list[ResultPair]]:
    """Yield the pairs of each family of tests. With `against`, the second is a baseline."""
    baselines = set()
    for family in group_by(results, lambda result: result.identity[:3]).values():
        results_by_row = {result.row_key: result for result in family}
        if not against:
            yield list(combinations(family, 2))
        elif baseline_row := select_baseline_row(results_by_row, against):
            baselines.add(baseline := results_by_row[baseline_row])
            yield [(result, baseline) for result in family if result is not baseline]
    for group in group_comparable(results):
        for pairs in find_cross_cohort_pairs(group, shared_ids):
            yield [
                (first, second) if second in baselines or not against else (second, first)
                for first, second in pairs
                if not against or baselines & {first, second}
            ]


def build_pooled_frame(
    results: Sequence[ConfigurationResults],
    metric: str | None,
    against: str | None,
    shared_ids: str | None = None,
) -> pd.DataFrame:
    """Build one row per pair of configurations, pooled over cohorts that share no subjects.

    The parameters are those of `build_comparison_frame`. Comparable results are one family of
    tests. A warning names each cohort that is omitted because it shares subjects.

    Raises
    ------
    BenchError
        If no pair has results on two such cohorts.
    """
    metric, against = _validate_names(results, metric, against)
    rows, notes = [], []
    for group in group_comparable(results):
        scoring, identity = group[0].scoring, group[0].identity
        metric_name = metric or scoring.primary_metric
        if metric_name not in scoring.all_metrics:
            continue
        selection = select_disjoint_cohorts(group, shared_ids)
        notes += selection.notes
        for pooled in pool_differences(selection.cohorts, metric_name, against):
            dataset = " + ".join(pooled.cohort_names)
            names = (dataset, identity.protocol, identity.labels, *pooled.row, *pooled.baseline_row)
            values = (metric_name, *_list_values(pooled.estimate), dataset)
            rows.append((*names, *values, *astuple(pooled.heterogeneity), len(pooled.cohort_names)))
    notes = list(dict.fromkeys(notes))
    if not rows:
        requirement = (
            f"{format_option('pooled', True)} requires two methods with the same protocol, label "
            "fraction and variant on at least two cohorts that share no subjects."
        )
        raise BenchError(" ".join([requirement, *notes]))
    for note in notes:
        emit_warning(note)
    return pd.DataFrame(rows, columns=POOLED_COLUMNS)


def _validate_names(
    results: Sequence[ConfigurationResults], metric: str | None, against: str | None
) -> tuple[str | None, str | None]:
    return (
        metric and validate_choice("metric", metric, list_all_metrics(results)),
        validate_method_name(results, against),
    )


def _list_values(estimate: Estimate) -> list[object]:
    interval = (estimate.mean, estimate.low, estimate.high)
    return [*interval, estimate.p_value, estimate.unit_count, estimate.test]
