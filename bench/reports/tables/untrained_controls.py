"""Trained methods compared with their untrained (randomly initialized) controls."""

from collections.abc import Sequence

from bench.evaluation.statistics import Estimate
from bench.evaluation.studies.base import Study
from bench.reports.captions import (
    collect_warnings,
    describe_context,
    format_table_title,
    format_title,
)
from bench.reports.comparisons import estimate_difference, format_mean, restrict_to_shared_folds
from bench.reports.groups import group_by_cohort
from bench.reports.inference_text import describe_tests, format_difference
from bench.reports.markup import MISSING_CELL, Cell, Table
from bench.storage.store import ConfigurationResults

COLUMN_NAMES = ("Trained", "Untrained", "Difference", "Fits")

type ControlPair = tuple[ConfigurationResults | None, ConfigurationResults | None]


def build_untrained_control_table(
    results: Sequence[ConfigurationResults], study: Study, metric_name: str
) -> Table:
    """Build one row per trained configuration, and per method without trainable weights."""
    pairs_by_cohort = {
        cohort_name: _pair_with_controls(cohort_results)
        for cohort_name, cohort_results in group_by_cohort(results).items()
    }
    scoring = results[0].scoring
    metric = scoring.metrics[metric_name]
    caption = study.caption.format(metrics=metric.title, unit=scoring.unit)
    columns = [(cohort_name, name) for cohort_name in pairs_by_cohort for name in COLUMN_NAMES]
    table = Table(
        caption,
        [("", "Method"), *columns],
        notes=collect_warnings(results),
        title=format_table_title(f"{metric.title} of untrained controls", results),
        context=describe_context(results),
    )
    differences = []
    for title in dict.fromkeys(title for pairs in pairs_by_cohort.values() for title in pairs):
        row = [Cell(title)]
        for pairs in pairs_by_cohort.values():
            trained, untrained = pairs.get(title, (None, None))
            difference = Estimate()
            if trained and untrained:
                difference = estimate_difference(trained, untrained, metric_name)
            differences.append(difference)
            difference_cell = Cell(format_difference(difference, metric))
            row += _build_cells(trained, untrained, difference_cell, metric_name)
        table.rows.append(row)
    if tests := describe_tests(differences):
        table.notes.insert(0, f"Confidence intervals: {tests}, without adjustment.")
    return table


def _pair_with_controls(results: Sequence[ConfigurationResults]) -> dict[str, ControlPair]:
    """Return the (trained, untrained) pair of each row title."""
    trained = [result for result in results if result.metadata.method.settings.get("epochs")]
    untrained = {_get_pairing_key(result): result for result in results if result not in trained}
    trained_keys = set(map(_get_pairing_key, trained))
    pairs: dict[str, ControlPair] = {}
    for result in results:
        if result in trained:
            pairs[format_title(result)] = result, untrained.get(_get_pairing_key(result))
        elif _get_pairing_key(result) not in trained_keys:
            pairs[format_title(result)] = None, result
    return pairs


def _get_pairing_key(result: ConfigurationResults) -> tuple[str, ...]:
    return result.identity.method, *result.metadata.variant.format_tags(exclude={"epochs"})


def _build_cells(
    trained: ConfigurationResults | None,
    untrained: ConfigurationResults | None,
    difference_cell: Cell,
    metric_name: str,
) -> list[Cell]:
    if trained and untrained and trained.fits and untrained.fits:
        trained, untrained = restrict_to_shared_folds(trained, untrained)
    pair = (trained, untrained)
    mean_cells = [
        Cell(format_mean(result, metric_name)) if result and result.fits else MISSING_CELL
        for result in pair
    ]
    fit_counts = " / ".join(dict.fromkeys(str(len(result.fits)) for result in pair if result))
    return [*mean_cells, difference_cell, Cell(fit_counts)]
