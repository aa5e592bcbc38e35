"""The typer application, and its entry point."""

import io
import os
import sys
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand, TyperGroup

from bench.cli import data, explanation, models, report, results, running
from bench.cli.parameters import add_option_flags
from bench.core.errors import BenchError
from bench.core.logging import get_error_console, print_error, suppress_logging
from bench.core.options import use_flag_spelling
from bench.core.warnings import BenchWarning

if TYPE_CHECKING:
    pass


class MetavarMixin:
    """Omit the type of switches from `--help`, where typer would show `<bool>`."""

    def get_params(self, context: Any) -> list[Any]:
        """Return the command's parameters, including `--help` itself."""
        parameters: list[Any] = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(MetavarMixin, TyperCommand):
    """A command of the command line."""


class CommandGroup(MetavarMixin, TyperGroup):
    """A command that has subcommands."""


TYPER_SETTINGS: dict[str, Any] = {
    "cls": CommandGroup,
    "no_args_is_help": True,
    "rich_markup_mode": "rich",
    "add_completion": False,
    "pretty_exceptions_enable": False,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"fenet-bench {version('fenet-bench')}")
        raise typer.Exit


def apply_global_options(
    context: typer.Context,
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
    quiet: Annotated[bool, Option("--quiet", help="Hide progress messages and bars.")] = False,
) -> None:
    """Apply the options that precede the command's name."""
    context.with_resource(suppress_logging(quiet))


def _make_application(description: str, commands: Mapping[str, Any]) -> typer.Typer:
    application = typer.Typer(help=description, **TYPER_SETTINGS)
    for name, function in commands.items():
        application.command(name, cls=Command)(add_option_flags(function))
    return application


app = _make_application(
    "Benchmark methods that detect psychiatric disorders from resting-state fMRI.",
    {
        "run": running.run,
        "study": running.study,
        "table": results.table,
        "compare": results.compare,
        "export": results.export,
        "report": report.report,
        "methods": running.methods,
        "fit": models.fit,
        "predict": models.predict,
        "explain": explanation.explain,
    },
)
app.add_typer(_make_application("List, fetch and check cohorts.", data.COMMANDS), name="data")
app.callback()(apply_global_options)


def _print_warning(message: Warning | str, *_: object) -> None:
    get_error_console().print(f"Warning: {message}", style="yellow")


def main() -> None:
    """Run the command line, and print expected errors without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected table must keep its ± and ≈
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings(action="always", category=BenchWarning), use_flag_spelling():
            warnings.showwarning = _print_warning  # type: ignore[assignment]
            app()
    except BrokenPipeError:  # `bench export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (BenchError, OSError) as error:
        print_error(str(error))
        sys.exit(1)
    except MemoryError as error:
        print_error(f"Out of memory. {error}")
        sys.exit(1)
