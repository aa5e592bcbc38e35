"""Tables with one column per label fraction, hyperparameter value or site."""

from collections.abc import Callable, Sequence
from functools import partial
from math import isnan, nan

from bench.evaluation.studies.base import Study
from bench.reports.captions import (
    collect_warnings,
    describe_context,
    format_percentage,
    format_table_title,
    format_title,
)
from bench.reports.comparisons import format_mean
from bench.reports.groups import group_by, group_by_cohort
from bench.reports.markup import MISSING_CELL, Cell, Table, build_header
from bench.reports.sites import compute_site_scores
from bench.storage.store import ConfigurationResults

SETTING_SYMBOLS = {"gamma": "γ", "beta": "β"}

type LabelFormatter = Callable[[ConfigurationResults], str]


def get_headline_metrics(results: Sequence[ConfigurationResults]) -> list[str]:
    """Return the names of the two metrics that compact tables and figures show."""
    is_imbalanced = any(result.metadata.cohort.is_imbalanced for result in results)
    return results[0].scoring.get_headline_metrics(is_imbalanced)


def build_label_fraction_table(
    results: Sequence[ConfigurationResults], study: Study, metric_names: Sequence[str]
) -> Table:
    """Build a table with one row per method and one column per label fraction."""

    def format_column(result: ConfigurationResults) -> str:
        return format_percentage(result.metadata.label_share)

    ordered = sorted(results, key=lambda result: result.metadata.label_share)
    return _build_grid(ordered, study, metric_names, "Method", format_title, format_column)


def build_settings_table(
    results: Sequence[ConfigurationResults], study: Study, metric_names: Sequence[str]
) -> Table:
    """Build a table with the two `study.varied_settings` along its rows and columns."""
    row_setting, column_setting = study.varied_settings

    def format_row(result: ConfigurationResults) -> str:
        return f"{format_title(result)}, {_format_setting(row_setting, result)}"

    format_column = partial(_format_setting, column_setting)
    return _build_grid(results, study, metric_names, "Setting", format_row, format_column)


def _format_setting(name: str, result: ConfigurationResults) -> str:
    return f"{SETTING_SYMBOLS.get(name, name)} = {result.metadata.method.settings[name]:.0e}"


def _build_grid(
    results: Sequence[ConfigurationResults],
    study: Study,
    metric_names: Sequence[str],
    row_header: str,
    format_row: LabelFormatter,
    format_column: LabelFormatter,
) -> Table:
    metric_names, scoring = metric_names or get_headline_metrics(results), results[0].scoring
    titles = ("Accuracy" if name == "acc" else scoring.metrics[name].title for name in metric_names)
    opening = study.caption.format(metrics=" / ".join(titles), unit=scoring.unit)
    column_names = list(dict.fromkeys(map(format_column, results)))
    table = Table(
        opening,
        build_header(["Cohort", row_header, *column_names, "Fits"]),
        text_column_count=2,
        notes=collect_warnings(results),
        title=format_table_title(f"The {study.name} study", results),
        context=describe_context(results),
    )
    for cohort_name, cohort_results in group_by_cohort(results).items():
        table.section_starts.add(len(table.rows))
        for row_name, row_results in group_by(cohort_results, format_row).items():
            fitted = [result for result in row_results if result.fits]
            texts = {
                format_column(result): " / ".join(map(partial(format_mean, result), metric_names))
                for result in fitted
            }
            min_fit_count = min((len(result.fits) for result in fitted), default=0)
            cells = [Cell(texts[name]) if name in texts else MISSING_CELL for name in column_names]
            table.rows.append([Cell(cohort_name), Cell(row_name), *cells, Cell(str(min_fit_count))])
    return table


def build_site_tables(
    results: Sequence[ConfigurationResults], metric_names: Sequence[str] = ()
) -> list[Table]:
    """Build one table per cohort and metric, with one column per site."""
    tables = []
    for cohort_results in group_by_cohort(results).values():
        scores = {result: compute_site_scores(result) for result in cohort_results if result.fits}
        sites = sorted({site for by_site in scores.values() for site in by_site})
        scoring = cohort_results[0].scoring
        for metric_name in metric_names or [scoring.primary_metric]:
            metric = scoring.metrics[metric_name]
            unit = " in percent" if metric.is_percentage else ""
            opening = (
                f"{metric.title}{unit} at each site, averaged over seeds. Subjects are "
                "compared only within their test fold."
            )
            if metric_name == "auc":
                opening += " The AUC is undefined for a site with one class."
            table = Table(
                opening,
                build_header(["Method", *sites]),
                title=format_table_title(f"{metric.title} by site", cohort_results),
                context=describe_context(cohort_results),
            )
            for result, by_site in scores.items():
                values = [by_site[site][metric_name] if site in by_site else nan for site in sites]
                cells = [
                    MISSING_CELL if isnan(value) else Cell(metric.format_value(value))
                    for value in values
                ]
                table.rows.append([Cell(format_title(result)), *cells])
            tables.append(table)
    return tables
