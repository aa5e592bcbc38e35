"""Parameter types that commands share, and the conversion of options to flags."""

import inspect
import re
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bench.core.options import get_flag
from bench.core.signatures import expand_options
from bench.datasets.options import CohortOptions
from bench.evaluation.studies.registry import STUDIES
from bench.planning.options import RunOptions

if TYPE_CHECKING:
    pass

OPTION_NAMES = {item.name for cls in (CohortOptions, RunOptions) for item in fields(cls)}
DATASETS_HELP = "Comma-separated built-in cohorts, manifests or derivatives directories."
Dataset = Annotated[str, Option(help="A built-in cohort, a manifest or a derivatives directory.")]
Results = Annotated[Path, Option(help="The results directory.")]
StudyName = Annotated[str, Option(help=f"main, {', '.join(STUDIES)}.")]
StoredModel = Annotated[Path, Argument(help="A model directory that `bench fit` wrote.")]
CustomMethod = Annotated[str | None, Option(help="FILE.py:Class, for a model of your own method.")]
PerScan = Annotated[bool, Option("--per-scan", help="One row per scan, not per subject.")]


def add_option_flags(function: Callable[..., None]) -> Callable[..., None]:
    """Add to a command one flag per field of its options parameters."""
    return expand_options(function, _make_flag_parameter)


def _make_flag_parameter(field: Field[Any]) -> inspect.Parameter:
    annotation: Any = field.type
    if field.default == ():  # repeatable
        annotation = list[str]
    elif annotation not in (
        bool,
        int,
        float,
        int | None,
        float | None,
    ):  # Python takes lists there too
        annotation = str | None
    flag = Option(
        field.default,
        get_flag(field.name),
        help=re.sub(r"`([a-z_]+)`", _spell_flag, field.metadata["help"]),
        rich_help_panel=field.metadata["panel"],
        metavar="NAME=VALUE" if field.default == () else None,
        show_default=bool(field.default),
    )
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=annotation
    )


def _spell_flag(match: re.Match[str]) -> str:
    """Replace an option's Python name in a help text with its flag."""
    return get_flag(match[1]) if match[1] in OPTION_NAMES else match[0]
