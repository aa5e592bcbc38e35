"""`bench report`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import bench
from bench.cli.parameters import CustomMethod, Results
from bench.reports.options import SHARED_IDS_HELP
from bench.storage.paths import DEFAULT_RESULTS_DIRECTORY

logger = logging.getLogger(__name__)


def report(
    results: Results = DEFAULT_RESULTS_DIRECTORY,
    out: Annotated[Path, Option(help="The file to write.")] = Path("report.html"),
    against: Annotated[
        str | None,
        Option(
            help="The method with which the others are compared. Default: tangent-lr, or else the "
            "best mean rank."
        ),
    ] = None,
    shared_ids: Annotated[str | None, Option(help=SHARED_IDS_HELP)] = None,
    model: Annotated[
        Path | None, Option(help="A model directory, whose brain figures are included.")
    ] = None,
    method: CustomMethod = None,
) -> None:
    """Write all stored results as one HTML page."""
    path = bench.report(
        results, out, against=against, shared_ids=shared_ids, model=model, method=method
    )
    logger.info(f"Saved {path}")
