"""The commands that read stored results."""

from typing import Annotated

from typer import Option

import bench
from bench.cli.parameters import PerScan, Results, StudyName
from bench.core.errors import BenchError
from bench.evaluation.studies.registry import get_study
from bench.reports import printing
from bench.reports.options import SHARED_IDS_HELP, TableOptions
from bench.storage.paths import DEFAULT_RESULTS_DIRECTORY
from bench.storage.selection import SelectionOptions


def table(
    results: Results = DEFAULT_RESULTS_DIRECTORY,
    study: StudyName = "main",
    *,
    options: TableOptions,
    selection: SelectionOptions,
) -> None:
    """Print stored results as the paper's tables."""
    from bench.storage.store import read_results

    stored = read_results(results, study, selection)
    printing.print_results(stored, get_study(study), options)
    printing.save_requested_figures(stored, results, options)


def compare(
    results: Results = DEFAULT_RESULTS_DIRECTORY,
    study: StudyName = "main",
    metric: Annotated[
        str | None, Option(help="The metric. By default AUC, macro AUC or Pearson's r.")
    ] = None,
    against: Annotated[
        str | None, Option(help="A reference method. By default all pairs are compared.")
    ] = None,
    pooled: Annotated[
        bool, Option("--pooled", help="Pool each difference over cohorts that share no subjects.")
    ] = False,
    shared_ids: Annotated[str | None, Option(help=SHARED_IDS_HELP)] = None,
    *,
    selection: SelectionOptions,
) -> None:
    """Print paired differences with confidence intervals and adjusted p-values, as CSV."""
    frame = bench.compare(
        results,
        metric,
        against,
        pooled=pooled,
        shared_ids=shared_ids,
        study=study,
        **vars(selection),
    )
    decimals = {"difference": 2, "ci_low": 2, "ci_high": 2, "p_holm": 6}
    printing.print_csv(frame.round(decimals | {"tau2": 6, "i2": 3, "p_heterogeneity": 6}))


def export(
    results: Results = DEFAULT_RESULTS_DIRECTORY,
    study: Annotated[str | None, Option(help="Only this study, or main.")] = None,
    scores: Annotated[bool, Option("--scores", help="Print each fit's scores instead.")] = False,
    settings: Annotated[
        bool, Option("--settings", help="Print the selected hyperparameters instead.")
    ] = False,
    per_scan: PerScan = False,
    *,
    selection: SelectionOptions,
) -> None:
    """Print every out-of-sample prediction, as CSV."""
    if scores + settings + per_scan > 1:
        raise BenchError("Pass only one of --scores, --settings and --per-scan.")
    if scores:
        frame = bench.scores(results, study, **vars(selection)).round(3)
    elif settings:
        frame = bench.chosen_settings(results, study, **vars(selection)).round({"inner_auc": 3})
    else:
        frame = bench.export(results, study, per_scan=per_scan, **vars(selection))
    printing.print_csv(frame)
