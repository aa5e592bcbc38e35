"""Paired differences between cohorts of the same subjects and folds, such as two atlases."""

from collections.abc import Sequence

from bench.reports.captions import format_table_title, format_title
from bench.reports.cohort_pairs import find_cross_cohort_pairs
from bench.reports.comparisons import estimate_differences, format_mean, restrict_to_shared_folds
from bench.reports.inference_text import describe_tests, format_difference, format_p_value
from bench.reports.markup import Cell, Table, build_header
from bench.storage.store import ConfigurationResults

COLUMN_NAMES = ("Method", "Cohort A", "Cohort B", "A", "B", "A − B", "p")


def build_atlas_table(
    results: Sequence[ConfigurationResults], shared_ids: str | None = None
) -> Table | None:
    """Build one row per method and pair of cohorts that have the same subjects and folds.

    `results` must be comparable. If no method was run on both cohorts of a pair, different methods
    are paired. Returns None if there is no such pair.
    """
    scoring = results[0].scoring
    metric_name, metric = scoring.primary_metric, scoring.metrics[scoring.primary_metric]
    same_method, different_methods = find_cross_cohort_pairs(results, shared_ids)
    pairs = same_method or different_methods
    estimates = estimate_differences(pairs, metric_name)
    table = Table(
        f"Cohorts with the same subjects, labels and folds, such as one cohort on two atlases: "
        f"{metric.title} on their shared folds, and the paired difference with "
        f"its 95% confidence interval ({describe_tests(estimates) or 'not tested'}). p is "
        "Holm-adjusted.",
        build_header(COLUMN_NAMES),
        text_column_count=3,
        title=format_table_title("Paired differences between cohorts", results),
    )
    for pair, estimate in zip(pairs, estimates, strict=True):
        if estimate.unit_count:
            texts = [
                " − ".join(dict.fromkeys(map(format_title, pair))),
                *(result.identity.dataset for result in pair),
                *(format_mean(result, metric_name) for result in restrict_to_shared_folds(*pair)),
                format_difference(estimate, metric),
                format_p_value(estimate.p_value),
            ]
            table.rows.append([Cell(text) for text in texts])
    return table if table.rows else None
