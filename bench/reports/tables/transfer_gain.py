"""The gain from transfer learning over the target-only and source-only baselines."""

from collections.abc import Sequence

from bench.evaluation.statistics import Estimate
from bench.reports.captions import format_percentage, format_table_title, format_title
from bench.reports.comparisons import estimate_difference, format_mean, restrict_to_shared_folds
from bench.reports.inference_text import describe_tests, format_difference
from bench.reports.markup import MISSING_CELL, Cell, Table, build_header
from bench.storage.store import ConfigurationResults

COLUMN_NAMES = ("Cohort", "Method", "Target only", "Transfer", "Difference")
CONTROL_COLUMN_NAMES = ("Source only", "Transfer − source only")


def build_transfer_gain_table(results: Sequence[ConfigurationResults]) -> Table | None:
    """Build one row per configuration that borrows labels or has a target-only counterpart.

    `results` must be comparable. Return None if there is no such configuration.
    """
    scoring = results[0].scoring
    metric_name, metric = scoring.primary_metric, scoring.metrics[scoring.primary_metric]
    by_identity = {result.identity: result for result in results if result.fits}
    has_several_fractions = len({identity.labels for identity in by_identity}) > 1
    has_borrowing = any(result.metadata.variant.borrow for result in by_identity.values())
    column_names = (*COLUMN_NAMES, *CONTROL_COLUMN_NAMES) if has_borrowing else COLUMN_NAMES
    table = Table(
        "",
        build_header(column_names),
        text_column_count=2,
        title=format_table_title("Transfer learning", results),
    )
    differences: list[Estimate] = []

    def compare_results(
        result: ConfigurationResults, baseline: ConfigurationResults | None
    ) -> list[str]:
        """Format the means of `baseline` and `result` on shared folds, and their difference."""
        if not baseline:
            return [MISSING_CELL.text, format_mean(result, metric_name), MISSING_CELL.text]
        differences.append(estimate_difference(result, baseline, metric_name))
        pair = restrict_to_shared_folds(baseline, result)
        means = [format_mean(item, metric_name) for item in pair]
        return [*means, format_difference(differences[-1], metric)]

    for identity, result in by_identity.items():
        variant, title = result.metadata.variant, format_title(result)
        target_only, source_only = (
            by_identity.get(identity._replace(variant=str(baseline_variant)))
            for baseline_variant in (variant.without_sources, variant.to_source_only())
        )
        if variant.source_only or target_only is result or not (target_only or variant.borrow):
            continue
        cohort_label = identity.dataset
        if has_several_fractions:
            cohort_label += f", {format_percentage(identity.labels)} of labels"
        source_mean, _, source_difference = compare_results(
            result, source_only if variant.borrow else None
        )
        texts = [cohort_label, title, *compare_results(result, target_only)]
        texts += [source_mean, source_difference]
        table.rows.append([Cell(text) for text in texts[: len(column_names)]])
        if variant.borrow and not (target_only and source_only):
            table.notes.append(
                f"{title} on {cohort_label}: a dash is a baseline that is not stored, not "
                "selected, or was skipped."
            )
    table.caption = (
        f"Transfer learning: {metric.title} in {scoring.unit}, on the target cohort alone and with "
        "the source cohorts, and the paired difference with its 95% confidence interval "
        f"({describe_tests(differences) or 'not tested'})."
    )
    if has_borrowing:
        label_summary = "class proportions" if scoring.target.class_names else "mean label"
        table.caption += (
            " Source only is trained on the source cohorts' labels, and reads no individual label "
            "of the target. A method that is linear in connectivity also reads the target's "
            f"{label_summary} and its unlabelled training scans."
        )
    return table if table.rows else None
