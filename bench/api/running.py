"""Running methods and studies."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import pandas as pd

from bench.api.cohorts import Dataset
from bench.api.methods import Methods
from bench.api.public import publish_options
from bench.core.errors import validate_choice
from bench.core.signatures import Only
from bench.datasets.options import CohortOptions
from bench.evaluation.studies.base import MAIN_STUDY
from bench.evaluation.studies.registry import STUDIES, get_study
from bench.execution.runner import plan_experiments
from bench.planning.experiment import Experiment, is_experiment_file, read_experiments
from bench.planning.options import RUN_SOURCE_OPTIONS, RunOptions, SourceOptions
from bench.reports import frames

Datasets: TypeAlias = Dataset | Sequence[Dataset]
STUDY_COHORT_OPTIONS = Only(*(item.name for item in fields(CohortOptions) if item.name != "name"))


@publish_options
def run(
    methods: Methods | Path,
    dataset: Datasets | None = None,
    *,
    options: RunOptions,
    source_options: Annotated[SourceOptions, RUN_SOURCE_OPTIONS],
    cohort_options: CohortOptions,
    provided_options: dict[str, Any],
) -> pd.DataFrame:
    """Evaluate methods on cohorts. Fits are stored, and a stored fit is never repeated.

    Parameters
    ----------
    methods : str, Method, or a list of them
        Names, groups such as `all`, `FILE.py:Class`, classes or instances. Or the path of an
        experiment's TOML file, whose keys are overridden by the options passed here.
    dataset : str, Path, DataFrame, Cohort, or a list of them
        Built-in cohorts' names, manifests, or loaded cohorts.
    {options}

    Returns
    -------
    DataFrame
        One row per fit, with its scores in percent and its duration in seconds. A failed fit has
        its reason in `error`. With `dry_run`, one row per planned configuration.
    """
    experiment = Experiment(methods, dataset, MAIN_STUDY, options, cohort_options, source_options)
    experiments = [experiment]
    if is_experiment_file(methods):
        overrides = provided_options | ({} if dataset is None else {"dataset": dataset})
        experiments = read_experiments(Path(str(methods)), overrides)
    tables = [
        planned.estimate_cost() if planned.is_dry_run else frames.build_fit_frame(planned.execute())
        for planned in plan_experiments(experiments)
    ]
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)


@publish_options
def study(
    name: str,
    dataset: Datasets,
    methods: Methods | None = None,
    *,
    cohort_name: str | Sequence[str] | None = None,
    options: RunOptions,
    cohort_options: Annotated[CohortOptions, STUDY_COHORT_OPTIONS],
    source_options: SourceOptions,
) -> pd.DataFrame:
    """Run a study's missing fits, and save its figures in `figures/` of the results directory.

    Parameters
    ----------
    name : str
        One of the studies that `bench study --help` lists.
    dataset : str, Path, DataFrame, Cohort, or a list of them
        Built-in cohorts' names, manifests, or loaded cohorts.
    methods : str, Method, or a list of them, optional
        Methods to use in place of the study's defaults.
    cohort_name : str, or a list of them, optional
        What `name` is for `run`: each dataset's name in tables and reports.
    {options}

    Returns
    -------
    DataFrame
        The result of `table` for the study. With `dry_run`, one row per planned configuration.
    """
    selected_study = get_study(validate_choice("study", name, STUDIES))
    cohort_options = replace(cohort_options, name=cohort_name)
    experiment = Experiment(
        methods, dataset, selected_study, options, cohort_options, source_options
    )
    (planned,) = plan_experiments([experiment])
    return (
        planned.estimate_cost()
        if planned.is_dry_run
        else frames.build_summary_frame(planned.execute())
    )
