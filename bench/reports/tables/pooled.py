"""The table over cohorts: each row's mean rank, and its pooled difference from a baseline."""

from collections.abc import Sequence

from bench.evaluation.metrics.base import Metric
from bench.reports.captions import format_table_title, format_title
from bench.reports.inference_text import format_difference, format_p_value, join_names
from bench.reports.markup import MISSING_CELL, Cell, Table, build_header
from bench.reports.pooling import (
    PooledDifference,
    compute_ranks,
    list_rows,
    pool_differences,
    select_disjoint_cohorts,
)
from bench.storage.store import ConfigurationResults

POOLED_COLUMN_NAMES = ("Pooled difference", "p", "τ²", "I²", "Cohorts")


def build_mean_rank_table(
    results: Sequence[ConfigurationResults],
    against: str | None = None,
    shared_ids: str | None = None,
) -> Table | None:
    """Tabulate each row's mean rank in the primary metric, from the best to the worst.

    Parameters
    ----------
    results : sequence of ConfigurationResults
        Comparable results.
    against : str, optional
        A method. Each row's pooled difference from it is added.
    shared_ids : {"same", "different"}, optional
        See `assess_overlap`.

    Returns
    -------
    Table or None
        None unless two cohorts that share no subjects have two rows in common.
    """
    cohorts, notes = select_disjoint_cohorts(results, shared_ids)
    scoring = results[0].scoring
    metric = scoring.metrics[scoring.primary_metric]
    ranks = compute_ranks(cohorts, scoring.primary_metric)
    if ranks.empty:
        return None
    mean_ranks = dict(ranks.mean(axis=1).sort_values(kind="stable").items())
    pooled = pool_differences(cohorts, scoring.primary_metric, against) if against else []
    pooled_by_row, results_by_row = {item.row: item for item in pooled}, list_rows(cohorts)
    table = Table(
        f"Mean rank by {metric.title} among {len(ranks)} rows, over {join_names(list(ranks))}, "
        "which share no subjects. 1 is the best, and ties get their mean rank. Ranks ignore the "
        "size and the uncertainty of the differences.",
        build_header(["Method", "Mean rank", *(POOLED_COLUMN_NAMES if pooled else ())]),
        notes=notes,
        title=format_table_title("Mean ranks", results),
    )
    rows = sorted(results_by_row, key=lambda row: mean_ranks.get(row, len(ranks) + 1))
    for row in (row for row in rows if row in mean_ranks or row in pooled_by_row):
        rank_cell = Cell(f"{mean_ranks[row]:.2f}") if row in mean_ranks else MISSING_CELL
        pooled_cells = _build_pooled_cells(pooled_by_row.get(row), metric) if pooled else []
        table.rows.append([Cell(format_title(results_by_row[row])), rank_cell, *pooled_cells])
    if pooled:
        table.caption += (
            f" The difference from {format_title(results_by_row[pooled[0].baseline_row])} is "
            "pooled by a random-effects model, with its 95% confidence interval (t-test over "
            "cohorts). p is Holm-adjusted. τ² is the variance between cohorts, and I² its share "
            "of the total."
        )
    if len(ranks) < len(results_by_row):
        table.notes.append("Only rows with a score in each of these cohorts are ranked.")
    if unranked_names := [cohort.name for cohort in cohorts if cohort.name not in ranks]:
        table.notes.append(f"Too few of these rows to rank: {', '.join(unranked_names)}.")
    return table


def _build_pooled_cells(pooled: PooledDifference | None, metric: Metric) -> list[Cell]:
    if not pooled:
        return [MISSING_CELL] * len(POOLED_COLUMN_NAMES)
    texts = [
        format_difference(pooled.estimate, metric),
        format_p_value(pooled.estimate.p_value),
        f"{pooled.heterogeneity.tau2:.{metric.decimals + 1}f}",
        f"{pooled.heterogeneity.i2:.0%}",
        str(len(pooled.cohort_names)),
    ]
    return [Cell(text) for text in texts]
