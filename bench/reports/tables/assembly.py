"""Selection and rendering of the tables that `bench table` prints."""

from collections.abc import Sequence

from bench.core.errors import BenchError, validate_choice
from bench.core.options import ensure_list, format_option
from bench.evaluation.protocols.registry import get_protocol_class
from bench.evaluation.studies.base import Study
from bench.reports import frames
from bench.reports.captions import collect_warnings
from bench.reports.groups import group_by_cohort, group_comparable, validate_method_name
from bench.reports.markup import Table, render_csv, render_latex_tables, render_markdown
from bench.reports.options import TableOptions
from bench.reports.paper import get_reported_score
from bench.reports.tables.added_value import build_added_value_table
from bench.reports.tables.atlases import build_atlas_table
from bench.reports.tables.grids import (
    build_label_fraction_table,
    build_settings_table,
    build_site_tables,
)
from bench.reports.tables.inference import (
    build_class_pair_table,
    build_permutation_table,
    build_verdict_table,
)
from bench.reports.tables.pooled import build_mean_rank_table
from bench.reports.tables.scores import build_score_table
from bench.reports.tables.transfer_gain import build_transfer_gain_table
from bench.reports.tables.untrained_controls import build_untrained_control_table
from bench.reports.verdicts import Verdicts, compute_verdicts
from bench.storage.store import ConfigurationResults


def build_tables(
    results: Sequence[ConfigurationResults], study: Study, options: TableOptions
) -> list[Table]:
    """Build the tables of each group of comparable `results`, in the layout of `study`."""
    requested_metrics, layout = _resolve_metrics(results, options), study.table_layout
    if options.vs_paper and (options.by_site or layout not in ("scores", "by-cohort")):
        raise _make_vs_paper_error()
    against, tables = validate_method_name(results, options.against), []
    for group in group_comparable(results, layout == "by-labels" and not options.by_site):
        metric_names = [name for name in requested_metrics if name in group[0].scoring.metrics]
        if options.by_site:
            tables += build_site_tables(group, metric_names)
            tables[-1].notes += collect_warnings(group)
        elif layout == "by-labels":
            tables.append(build_label_fraction_table(group, study, metric_names))
        elif layout == "grid":
            tables.append(build_settings_table(group, study, metric_names))
        elif layout == "twins":
            metric_names = metric_names or [group[0].scoring.primary_metric]
            tables += [build_untrained_control_table(group, study, name) for name in metric_names]
        else:
            for subset in group_by_cohort(group).values() if layout == "by-cohort" else [group]:
                verdicts = compute_verdicts(subset)
                score_table = build_score_table(
                    subset, verdicts, metric_names, options.vs_paper, study.caption
                )
                tables += [score_table, *build_inference_tables(subset, verdicts)]
            if get_protocol_class(group[0].metadata.protocol).unit_of_inference == "site":
                tables += build_site_tables(group)
        if layout == "scores" and not options.by_site:
            rank_table = build_mean_rank_table(group, against, options.shared_ids)
            tables += [rank_table] if rank_table else []
        tables += build_supplementary_tables(group, options.shared_ids)
    return tables + _build_added_value_tables(results) if options.added_value else tables


def _build_added_value_tables(results: Sequence[ConfigurationResults]) -> list[Table]:
    tables = list(filter(None, map(build_added_value_table, group_comparable(results))))
    if not tables:
        raise BenchError(
            f"{format_option('added_value', True)} requires a binary target, and results of "
            "confounds and of an imaging method on the same folds."
        )
    return tables


def build_inference_tables(
    results: Sequence[ConfigurationResults], verdicts: Verdicts
) -> list[Table]:
    """Build the tables of confidence intervals that follow the score table of `results`."""
    tables = [build_verdict_table(results, verdicts), build_class_pair_table(results)]
    return list(filter(None, tables))


def build_supplementary_tables(
    results: Sequence[ConfigurationResults], shared_ids: str | None = None
) -> list[Table]:
    """Build the atlas, transfer and permutation tables that apply to the comparable `results`."""
    tables = [
        build_atlas_table(results, shared_ids),
        build_transfer_gain_table(results),
        build_permutation_table(results),
    ]
    return list(filter(None, tables))


def render_tables(
    results: Sequence[ConfigurationResults], study: Study, options: TableOptions
) -> str:
    """Render the tables of `results` as Markdown, LaTeX or CSV, according to `options.format`."""
    if options.format == "csv":
        return _render_summary_csv(results, options)
    tables = build_tables(results, study, options)
    if options.format == "latex":
        return render_latex_tables(tables)
    return "\n\n".join(map(render_markdown, tables)) + "\n"


def _render_summary_csv(results: Sequence[ConfigurationResults], options: TableOptions) -> str:
    metric_names = _resolve_metrics(results, options)
    if options.by_site:
        frame = frames.build_site_frame(results)
    else:
        frame = frames.build_summary_frame(results, metric_names, options.shared_ids)
    if metric_names:
        frame = frame[frame["metric"].isin(metric_names)]
    if options.vs_paper:
        if options.by_site:
            raise _make_vs_paper_error()
        keys = zip(frame["dataset"], frame["method"], frame["metric"], strict=True)
        # Programs may read columns by position, so `paper` stays before `test`.
        reported_scores = [get_reported_score(*key) for key in keys]
        frame.insert(frame.columns.get_loc("test"), "paper", reported_scores)
    return render_csv(frame.round(4))


def _make_vs_paper_error() -> BenchError:
    return BenchError(
        f"The FENet paper reports no scores for this table. Omit {format_option('vs_paper', True)}."
    )


def _resolve_metrics(results: Sequence[ConfigurationResults], options: TableOptions) -> list[str]:
    """Validate and expand `options.metrics`. An empty list selects each table's defaults."""
    valid_names = [*frames.list_all_metrics(results), "all"]
    names = [
        validate_choice("metric", name, valid_names) for name in ensure_list(options.metrics or "")
    ]
    standard_names = frames.list_standard_metrics(results)
    diagnostic_names = [name for name in names if name not in ("all", *standard_names)]
    if diagnostic_names and (options.by_site or options.format != "csv"):
        raise BenchError(
            f"{format_option('metrics', diagnostic_names[0])} requires "
            f"{format_option('format', 'csv')}, without {format_option('by_site', True)}. Other "
            "formats show this metric in a separate table."
        )
    return standard_names if "all" in names else names
