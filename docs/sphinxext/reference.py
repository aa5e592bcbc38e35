"""Generators of the reference pages for the Python API, the command line and the methods."""

import inspect
import re
from collections import defaultdict
from typing import Any

import typer

import bench
from bench.cli import application

# The members that users call or override. All others are internal to the harness.
PUBLIC_MEMBERS = {
    "Cohort": ["count_people", "people", "covariates"],
    "EncoderMethod": ["encoder", "loss"],
    "FENetClassifier": ["fit", "predict_proba", "predict", "transform", "embed"],
    "FENetRegressor": ["predict"],
    "GeometricMethod": ["model"],
    "Method": ["pretrain", "fit", "predict_proba", "needs", "state", "depends_on_tr"],
    "Model": ["save"],
    "Scans": ["of", "lengths", "connectivity"],
    "SklearnMethod": ["estimator"],
}
# Each public name belongs to the first section with a prefix of its module.
API_SECTIONS = {
    "Cohorts": ("bench.api.cohorts", "bench.datasets"),
    "Running experiments": ("bench.api.running",),
    "Results": ("bench.api.results", "bench.api.report"),
    "Trained models": ("bench.api.models", "bench.api.explanation", "bench.storage"),
    "scikit-learn estimators": ("bench.api.estimator",),
    "Methods": ("bench.api.methods", "bench.methods"),
    "Errors and warnings": ("bench.core",),
    "Other": ("",),
}


def _format_autodoc_directive(name: str) -> str:
    if not inspect.isclass(getattr(bench, name)):
        return f".. autofunction:: bench.{name}\n"
    directive = f".. autoclass:: bench.{name}\n"
    if members := PUBLIC_MEMBERS.get(name):
        directive += f"   :members: {', '.join(members)}\n"
    return directive


def generate_api_reference() -> str:
    """Return autodoc directives for every name in `bench.__all__`, grouped by topic."""
    directives = defaultdict(list)
    for name in sorted(bench.__all__, key=lambda name: (name[0].isupper(), name)):
        module = getattr(bench, name).__module__
        title = next(title for title, prefix in API_SECTIONS.items() if module.startswith(prefix))
        directives[title].append(_format_autodoc_directive(name))
    return "\n".join(
        f"## {title}\n\n```{{eval-rst}}\n{'\n'.join(directives[title])}```\n"
        for title in API_SECTIONS
        if directives[title]
    )


def _escape_markdown(text: str) -> str:
    return re.sub(r"([*_|<\\\[])", r"\\\1", " ".join(text.split()))


def _describe_command(command: Any, path: str) -> list[str]:
    """Return the Markdown blocks of a Typer command and its subcommands, a table per help panel."""
    context = typer.Context(command)
    usage = " ".join([path, *command.collect_usage_pieces(context)])
    blocks = [f"## {path}", inspect.cleandoc(command.help or ""), f"```text\n{usage}\n```"]
    panels = defaultdict(list)
    for parameter in command.params:
        if record := parameter.get_help_record(context):
            panel = parameter.rich_help_panel or f"{parameter.param_type_name.capitalize()}s"
            spelling, description = record[0].replace("|", r"\|"), _escape_markdown(record[1])
            panels[panel].append(f"| `{spelling}` | {description} |")
    for panel, rows in panels.items():
        blocks.append("\n".join([f"| {panel} | Description |", "|---|---|", *rows]))
    for name, subcommand in getattr(command, "commands", {}).items():
        blocks += _describe_command(subcommand, f"{path} {name}")
    return blocks


def generate_cli_reference() -> str:
    """Return the usage and the options of every command."""
    return "\n\n".join(_describe_command(typer.main.get_command(application.app), "bench")) + "\n"


def generate_method_reference() -> str:
    """Return the output of `bench methods` for every built-in method."""
    return bench.describe_methods("all,ablation,study")
