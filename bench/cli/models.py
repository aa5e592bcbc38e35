"""The commands that train a model and predict with it."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import bench
from bench.cli.parameters import CustomMethod, Dataset, PerScan, StoredModel
from bench.core.options import get_changed_options
from bench.datasets.options import CohortOptions
from bench.planning.options import (
    FIT_OPTIONS,
    FIT_SOURCE_OPTIONS,
    RunOptions,
    SourceOptions,
)
from bench.reports import printing

logger = logging.getLogger(__name__)


def fit(
    method: Annotated[str, Option(help="A name or FILE.py:Class.")],
    dataset: Dataset,
    out: Annotated[Path, Option(help="The directory to save the model in.")],
    seed: Annotated[int, Option(help="Random seed for weight initialization and training.")] = 0,
    pretrain_only: Annotated[
        bool, Option("--pretrain-only", help="Store an encoder for --start-from. Reads no labels.")
    ] = False,
    skip_cross_validation: Annotated[
        bool,
        Option(
            "--skip-cross-validation",
            help="Omit the five further fits for the card's scores and the prediction sets.",
        ),
    ] = False,
    *,
    options: Annotated[RunOptions, FIT_OPTIONS],
    source_options: Annotated[SourceOptions, FIT_SOURCE_OPTIONS],
    cohort_options: CohortOptions,
) -> None:
    """Train on a whole cohort, save the model, and print its card."""
    provided_options = (
        get_changed_options(options)
        | get_changed_options(source_options)
        | cohort_options.provided_options
    )
    model = bench.fit(
        method,
        dataset,
        out,
        seed=seed,
        pretrain_only=pretrain_only,
        skip_cross_validation=skip_cross_validation,
        **provided_options,
    )
    if model.card:
        print(model.card)
    logger.info(f"Saved {out}")


def predict(
    model: StoredModel,
    dataset: Dataset,
    method: CustomMethod = None,
    per_scan: PerScan = False,
    *,
    options: CohortOptions,
) -> None:
    """Predict the target for new scans, as CSV. For research, not diagnosis."""
    printing.print_csv(bench.predict(model, dataset, method, per_scan=per_scan, **vars(options)))
