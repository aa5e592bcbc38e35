"""Printing to standard output: styled tables on a terminal, and plain text in a file or pipe."""

import sys
from collections.abc import Sequence
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING

from bench.evaluation.studies.base import Study
from bench.reports.options import TableOptions

if TYPE_CHECKING:
    import pandas as pd

    from bench.storage.store import ConfigurationResults


def print_results(
    results: Sequence[ConfigurationResults], study: Study, options: TableOptions
) -> None:
    """Print the tables of `results` in the layout of `study`."""
    from bench.reports.tables.assembly import build_tables, render_tables

    if sys.stdout.isatty() and not options.format:
        from bench.reports.terminal import print_tables

        print_tables(build_tables(results, study, options))
    else:
        sys.stdout.write(render_tables(results, study, options))


def save_requested_figures(
    results: Sequence[ConfigurationResults], results_directory: Path, options: TableOptions
) -> None:
    """Save the forest plots of `options.against`. Without it, matplotlib is not imported."""
    if options.against:
        from bench.reports.forest_files import save_forest_plots

        directory = results_directory / "figures"
        save_forest_plots(results, directory, options.against, options.shared_ids)


def print_frame(frame: pd.DataFrame) -> None:
    """Print `frame` in aligned columns, with rounded numbers."""
    header, rows = list(frame.columns), frame.map(_format_value).to_numpy().tolist()
    if sys.stdout.isatty():
        from bench.reports.terminal import print_grid

        print_grid(header, rows)
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, *rows]:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def print_csv(frame: pd.DataFrame) -> None:
    """Print `frame` as CSV."""
    from bench.reports.markup import render_csv

    sys.stdout.write(render_csv(frame))


def _format_value(value: object) -> str:
    if isinstance(value, float) and isnan(value):
        return ""
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:.3g}"
    return str(value)
