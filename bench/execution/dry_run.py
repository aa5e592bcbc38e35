"""Dry run: counts of the missing fits, and an estimate of their runtime."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.core.arrays import Array
from bench.core.progress import format_duration
from bench.core.threads import limit_library_threads
from bench.datasets.targets import Target
from bench.datasets.validation.summary import format_count
from bench.evaluation.configuration import Configuration
from bench.evaluation.halving import compute_max_search_cost, get_epoch_fractions
from bench.evaluation.protocols.base import EMPTY_INDICES, INNER_FOLD_COUNT, Split
from bench.execution import memory
from bench.execution.devices import select_devices
from bench.execution.executors import count_slots
from bench.execution.jobs import Job, execute_job
from bench.execution.permutations import find_missing_permutations
from bench.execution.tasks import find_missing_tasks
from bench.planning.options import RunOptions
from bench.storage.keys import compute_configuration_key

logger = logging.getLogger(__name__)

SAMPLE_SCAN_COUNT = 64
SHORT_EPOCH_FRACTION, LONG_EPOCH_FRACTION = 0.01, 0.1
COLUMNS = ["dataset", "method", "variant", "fits", "stored", "seconds"]


def estimate_run(plan: Iterable[Configuration], options: RunOptions) -> pd.DataFrame:
    """Estimate the runtime of `plan` by timing a few epochs on a few scans. Nothing is stored.

    Returns
    -------
    DataFrame
        One row per configuration, with `COLUMNS`. `attrs["summary"]` describes the totals.
    """
    configurations = list({compute_configuration_key(item): item for item in plan}.values())
    tasks = find_missing_tasks(configurations, options.results_directory)
    methods = [configuration.method for configuration in configurations]
    devices = ("cpu",) if options.scheduler else select_devices(options.device, methods)
    if not options.scheduler and devices == ("cpu",):
        memory.check_memory(dict.fromkeys(task.configuration for task in tasks))
    permutation_tasks = find_missing_permutations(configurations, options.results_directory)
    all_tasks = tasks + permutation_tasks
    missing_counts = Counter(configuration for task in tasks for configuration, _ in task.fits)

    timings: dict[object, tuple[float, float]] = {}
    rows = []
    for configuration in configurations:
        # Configurations that differ only in other settings have similar runtimes.
        timing_key = (
            configuration.cohort,
            configuration.method_spec.name,
            configuration.protocol.label_fraction,
            configuration.method.settings.get("epochs"),
        )
        task_count = sum(task.configuration is configuration for task in all_tasks)
        refit_count = sum(
            task.fit_count for task in permutation_tasks if task.configuration is configuration
        )
        seconds: float = 0
        if task_count:
            split = configuration.get_splits(0)[0]
            if timing_key not in timings:
                timings[timing_key] = _estimate_task_seconds(configuration, split, devices[0])
            task_seconds, refit_seconds = timings[timing_key]
            seconds = task_count * task_seconds + refit_count * refit_seconds
            seconds = round(seconds * _compute_fold_cost(configuration, split), 1)
        fit_count = sum(1 for _ in configuration.iter_splits())
        fit_count += configuration.permutation_count * fit_count // configuration.seed_count
        stored_count = fit_count - refit_count - missing_counts[configuration]
        names = (configuration.tested_cohort.name, configuration.method_spec.name)
        rows.append((*names, str(configuration.variant), fit_count, stored_count, seconds))
    table = pd.DataFrame(rows, columns=COLUMNS)

    slot_count = len(devices)  # fits that share a GPU slow each other down, so a GPU is one slot
    if devices == ("cpu",):
        cohorts = (configuration.cohort for configuration in configurations)
        slot_count = count_slots(options.jobs, devices, [cohort.scans for cohort in set(cohorts)])
    duration = format_duration(table["seconds"].sum() / max(1, min(slot_count, len(all_tasks))))
    table.attrs["summary"] = (
        f"{format_count(table['fits'].sum(), 'fit')}, of which {table['stored'].sum()} are stored. "
        f"The rest take about {duration} on this machine."
    )
    return table


def _estimate_task_seconds(
    configuration: Configuration, split: Split, device: str
) -> tuple[float, float]:
    """Estimate the duration of one task, and of one further fit that reuses its pre-training.

    A subsample of the scans is timed at two small epoch fractions, and extrapolated linearly.
    """
    cohort, method = configuration.cohort, configuration.method
    pretrain = split.pretrain if method.has_pretraining else EMPTY_INDICES
    training_count = len(np.union1d(pretrain, np.append(split.labelled, split.borrowed)))
    stride = max(1, training_count // SAMPLE_SCAN_COUNT)
    sample = _subsample_split(split, stride, cohort.target)

    def measure_seconds(epoch_fraction: float) -> Array:
        shortened = method.copy()
        shortened.effort = epoch_fraction
        job = Job.from_cohort(cohort, [(shortened, sample)])
        if configuration.permutation_count:
            job = replace(job, cache_indices=np.append(job.fits[0].train.indices, sample.test))
        with limit_library_threads():
            result = execute_job(job, cohort.scans, device)
        if result.fits[0].error:
            logger.info(f"{configuration} fails: {result.fits[0].error}")
        return np.array([result.seconds, result.fits[0].fit_seconds])

    measure_seconds(SHORT_EPOCH_FRACTION)  # warm-up: imports libraries and caches the graphs
    seconds = measure_seconds(SHORT_EPOCH_FRACTION)
    if method.is_neural:
        increase = (measure_seconds(LONG_EPOCH_FRACTION) - seconds).clip(0)
        slope = increase / (LONG_EPOCH_FRACTION - SHORT_EPOCH_FRACTION)
        seconds += slope * (method.effort - SHORT_EPOCH_FRACTION)
    task_seconds, refit_seconds = (seconds * stride).tolist()
    return task_seconds, refit_seconds


def _subsample_split(split: Split, stride: int, target: Target) -> Split:
    """Keep every `stride`-th scan of each role. The labelled scans are stratified."""
    strata = target.compute_strata(split.labels[split.labelled], np.arange(len(split.labelled)))
    samples = [split.labelled[strata == stratum][::stride] for stratum in np.unique(strata)]
    return replace(
        split,
        pretrain=split.pretrain[::stride],
        labelled=np.sort(np.concatenate(samples)),
        validation=EMPTY_INDICES,
        test=split.test[::stride],
        borrowed=split.borrowed[::stride],
    )


def _compute_fold_cost(configuration: Configuration, split: Split) -> float:
    """Compute the cost of one fold including its search, in multiples of a single fit."""
    search, method = configuration.variant.search, configuration.method
    if not search:
        return 1
    trial_count = search.trials or math.prod(map(len, search.space.values()))
    search_cost = compute_max_search_cost(trial_count, get_epoch_fractions(search, method))
    if method.has_pretraining:
        return search_cost  # the final fit reuses the pre-training of the best trial
    return 1 + search_cost * (1 if len(split.validation) else INNER_FOLD_COUNT - 1)
