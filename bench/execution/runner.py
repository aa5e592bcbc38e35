"""Entry point of execution: planning of experiments, followed by a run or a dry run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from bench.core.errors import BenchError
from bench.core.options import ensure_list, format_option
from bench.datasets.cohort import Cohort
from bench.evaluation.studies.base import MAIN_STUDY
from bench.execution.dry_run import estimate_run
from bench.execution.epoch_callbacks import check_picklable, resolve_callback
from bench.execution.scheduling import run_plan
from bench.methods.callbacks import EpochCallback
from bench.methods.registry import resolve_methods
from bench.planning.experiment import Experiment
from bench.planning.plan import Plan
from bench.planning.sources import Sources, load_cohorts, plan_with_sources
from bench.planning.transfer import plan_transfer
from bench.storage.store import ConfigurationResults

logger = logging.getLogger(__name__)

type CohortCache = dict[str, tuple[list[Cohort], Sources]]


@dataclass(frozen=True)
class PlannedExperiment:
    """Experiment with validated options, loaded cohorts and planned configurations."""

    experiment: Experiment
    plan: Plan
    callback: EpochCallback | None = None

    @property
    def is_dry_run(self) -> bool:
        """Whether only a cost estimate was requested."""
        return self.experiment.options.dry_run

    def estimate_cost(self) -> pd.DataFrame:
        """Return the fit counts and the estimated runtime of each configuration."""
        return estimate_run(self.plan, self.experiment.options)

    def execute(self) -> list[ConfigurationResults]:
        """Run the missing fits, and save the figures of a study or permutation test."""
        study, options = self.experiment.study, self.experiment.options
        isolate = self._needs_isolation()
        if isolate or options.jobs != 1:
            check_picklable(self.callback)
        results = run_plan(self.plan, self.experiment, isolate, self.callback)
        if study is not MAIN_STUDY or options.permutations:
            from bench.reports.plotting import studies as study_figures

            figure_directory = options.results_directory / "figures"
            figure_paths = study_figures.save_null_figures(results, figure_directory)
            if study is not MAIN_STUDY:
                figure_paths += study_figures.save_study_figures(study, results, figure_directory)
            for path in figure_paths:
                logger.info(f"Saved {path}")
        return results

    def _needs_isolation(self) -> bool:
        """Return whether jobs must run in worker processes, because user code may crash.

        A class that is passed in Python with `jobs=1` stays in the calling process, so that a
        debugger can step into it.
        """
        methods = ensure_list(self.experiment.methods or "")
        has_method_objects = not all(isinstance(method, str) for method in methods)
        if self.experiment.options.jobs == 1 and has_method_objects:
            return False
        return not all(configuration.method.built_in for configuration in self.plan)


def plan_experiments(experiments: Sequence[Experiment]) -> list[PlannedExperiment]:
    """Plan all `experiments` up front, so that invalid options fail before any fit starts."""
    cohort_cache: CohortCache = {}  # the experiments of one file often share their cohorts
    plans = [_make_plan(experiment, cohort_cache) for experiment in experiments]
    configurations = [configuration for plan in plans for configuration in plan]
    return [
        PlannedExperiment(
            experiment, plan, resolve_callback(experiment.options.on_epoch, configurations)
        )
        for experiment, plan in zip(experiments, plans, strict=True)
    ]


def _make_plan(experiment: Experiment, cohort_cache: CohortCache) -> Plan:
    study, options = experiment.study, experiment.options
    if experiment.methods and not study.allows_other_methods:
        raise BenchError(
            f"The {study.name} study runs only {study.methods}. Remove {format_option('methods')}."
        )
    if experiment.source_options.same_diagnosis and not study.is_transfer:
        raise BenchError(f"{format_option('same_diagnosis')} applies only to the transfer study.")
    if experiment.dataset is None:
        raise BenchError(
            f"{format_option('dataset')} is required: a built-in cohort, a manifest or a loaded "
            "cohort."
        )
    method_specs = resolve_methods(experiment.methods or study.methods)
    load_arguments = (experiment.dataset, experiment.cohort_options, experiment.source_options)
    cache_key = repr(load_arguments)
    if cache_key not in cohort_cache:
        cohort_cache[cache_key] = load_cohorts(*load_arguments)
    cohorts, sources = cohort_cache[cache_key]
    if study.is_transfer:
        return plan_transfer(method_specs, cohorts, options, experiment.source_options)
    return plan_with_sources(method_specs, cohorts, sources, options, study)
