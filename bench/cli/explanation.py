"""The command that explains a model."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import bench
from bench.cli.parameters import CustomMethod, StoredModel
from bench.datasets.options import CohortOptions
from bench.reports import printing

logger = logging.getLogger(__name__)


def explain(
    model: StoredModel,
    out: Annotated[Path, Option(help="The output directory.")],
    method: CustomMethod = None,
    dataset: Annotated[
        str | None, Option(help="The training cohort, to test networks that `fit` did not know.")
    ] = None,
    *,
    options: CohortOptions,
) -> None:
    """Write what a model relies on, and test the pairs of networks."""
    rois = bench.explain(model, out, method=method, dataset=dataset, **options.provided_options)
    printing.print_frame(rois.head(10))
    logger.info(f"Saved tables and figures in {out}")
