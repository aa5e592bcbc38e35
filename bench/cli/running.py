"""The commands that evaluate methods, and the one that describes them."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import bench
from bench.cli.parameters import DATASETS_HELP
from bench.core.errors import BenchError, validate_choice
from bench.core.logging import print_error
from bench.datasets.options import CohortOptions
from bench.evaluation.studies.base import MAIN_STUDY
from bench.evaluation.studies.registry import STUDIES, get_study
from bench.planning.options import (
    RUN_SOURCE_OPTIONS,
    RunOptions,
    SourceOptions,
)
from bench.reports import printing
from bench.reports.options import TableOptions

if TYPE_CHECKING:
    from bench.planning.experiment import Experiment

USAGE_EXIT_CODE = 2


def run(
    context: typer.Context,
    experiment: Annotated[
        Path | None, Argument(help="A TOML file of runs and studies. Flags override its keys.")
    ] = None,
    methods: Annotated[
        str | None,
        Option(help="Comma-separated method names, groups such as all, or FILE.py:Class."),
    ] = None,
    dataset: Annotated[str | None, Option(help=DATASETS_HELP)] = None,
    *,
    options: RunOptions,
    source_options: Annotated[SourceOptions, RUN_SOURCE_OPTIONS],
    cohort_options: CohortOptions,
) -> None:
    """Evaluate methods on cohorts. Stored fits are not repeated."""
    if not experiment and not (methods and dataset):
        missing = "--dataset" if methods else "--methods"
        print_error(f"Missing option '{missing}'. Pass it, or an experiment file.")
        raise typer.Exit(USAGE_EXIT_CODE)

    from bench.planning.experiment import Experiment, read_experiments

    if experiment:
        _execute_experiments(read_experiments(experiment, _get_provided_flags(context)))
    else:
        _execute_experiments(
            [Experiment(methods, dataset, MAIN_STUDY, options, cohort_options, source_options)]
        )


def _get_provided_flags(context: typer.Context) -> dict[str, Any]:
    """Return the parameters on the command line, even those that have their default value."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    provided = {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}
    return {name: context.params[name] for name in provided - {"experiment", "quiet"}}


def study(
    study_name: Annotated[str, Argument(help=", ".join(STUDIES), metavar="NAME")],
    dataset: Annotated[str, Option(help=DATASETS_HELP)],
    methods: Annotated[
        str | None, Option(help="Methods to use in place of the study's defaults.")
    ] = None,
    *,
    options: RunOptions,
    cohort_options: CohortOptions,
    source_options: SourceOptions,
) -> None:
    """Run one of the paper's experiments, and save its figure."""
    from bench.planning.experiment import Experiment

    selected_study = get_study(validate_choice("study", study_name, STUDIES))
    _execute_experiments(
        [Experiment(methods, dataset, selected_study, options, cohort_options, source_options)]
    )


def _execute_experiments(experiments: list[Experiment]) -> None:
    from bench.execution.runner import plan_experiments

    gc.freeze()  # scanning the libraries' objects, mostly at exit, is a sixth of a small run
    failure_count = 0
    for index, planned in enumerate(plan_experiments(experiments)):
        if index:
            print()
        if planned.is_dry_run:
            estimate = planned.estimate_cost()
            printing.print_frame(estimate)
            print(estimate.attrs["summary"])
        else:
            results = planned.execute()
            printing.print_results(results, planned.experiment.study, TableOptions())
            failure_count += sum(len(result.failures) for result in results)
    if failure_count:
        raise BenchError(
            f"{failure_count} fit{'s' * (failure_count > 1)} failed. Run the same command to "
            "retry them."
        )


def methods(
    name: Annotated[str | None, Argument(help="A method, a group or FILE.py:Class.")] = None,
    check: Annotated[bool, Option("--check", help="Run the contract test on it.")] = False,
) -> None:
    """List the methods, or describe one."""
    if check:
        print("\n".join(f"ok  {clause}" for clause in bench.check_method(name or "")))
    elif name:
        sys.stdout.write(bench.describe_methods(name))
    else:
        printing.print_frame(bench.list_methods())
