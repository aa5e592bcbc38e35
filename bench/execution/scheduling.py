"""Scheduling of a plan's missing fits on a pool."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.files import write_atomic
from bench.core.options import format_option
from bench.core.progress import ProgressBar, format_duration
from bench.core.threads import get_thread_count, limit_library_threads, use_thread_count
from bench.datasets.validation.summary import format_count
from bench.evaluation.configuration import Configuration
from bench.evaluation.fitting import describe_error
from bench.execution import memory
from bench.execution.demographics import make_subject_table
from bench.execution.devices import retain_freed_memory, select_devices
from bench.execution.executors import Pool, ProcessPool, ThreadPool, count_slots
from bench.execution.jobs import Job, JobResult, get_cohort_key
from bench.execution.metadata import make_metadata
from bench.execution.permutations import find_missing_permutations
from bench.execution.tasks import ElapsedTime, Task, find_missing_tasks
from bench.methods.callbacks import EpochCallback
from bench.planning.experiment import Experiment
from bench.planning.options import RunOptions
from bench.planning.plan import Plan
from bench.storage import documents, keys, paths
from bench.storage.records import ConfigurationMetadata
from bench.storage.store import (
    ConfigurationResults,
    attach_subject_tables,
    disambiguate_names,
    read_configuration_results,
)

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.5
# Up to this many fits of linear methods, the time that threads wait for the interpreter lock is
# less than the time to start workers and to fill their separate caches.
MAX_THREADED_FIT_COUNT = 50


def run_plan(
    plan: Plan, experiment: Experiment, isolate: bool, callback: EpochCallback | None = None
) -> list[ConfigurationResults]:
    """Store the metadata of `plan`, run its missing fits, and return the stored results.

    If `isolate` is true, even a single job runs in a worker process, so that a crash does not
    terminate the caller.
    """
    options, results_directory = experiment.options, experiment.options.results_directory
    # Configurations that resolve to the same settings share a directory, and run once.
    configuration_by_directory = {
        results_directory / keys.compute_configuration_key(configuration): configuration
        for configuration in plan
    }
    configurations = list(configuration_by_directory.values())
    tasks = find_missing_tasks(configurations, results_directory, callback)
    methods = [configuration.method for configuration in configurations]
    if not options.scheduler and select_devices(options.device, methods) == ("cpu",):
        memory.check_memory(dict.fromkeys(task.configuration for task in tasks))

    metadata_by_directory = _save_metadata(configuration_by_directory, plan, experiment)
    total_count = sum(metadata.expected_fits for metadata in metadata_by_directory.values())
    stored_count = total_count - _count_fits(tasks)
    logger.info(f"{format_count(total_count, 'fit')}, of which {stored_count} are stored.")
    if permutation_tasks := find_missing_permutations(configurations, results_directory):
        logger.info(f"{_count_fits(permutation_tasks):,} more fits, with permuted labels.")
        tasks += permutation_tasks
    if tasks:
        with (
            limit_library_threads(),
            use_thread_count(options.jobs or get_thread_count()),
            closing(_open_pool(options, tasks, isolate)) as pool,
            ProgressBar("Fits", _count_fits(tasks)) as progress_bar,
        ):
            _Scheduler(tasks, pool, results_directory, progress_bar).run_tasks()

    results = [
        read_configuration_results(directory, metadata, requested_seeds_only=True)
        for directory, metadata in disambiguate_names(metadata_by_directory).items()
    ]
    attach_subject_tables(results, results_directory, ())
    return results


def _save_metadata(
    configurations: Mapping[Path, Configuration], plan: Plan, experiment: Experiment
) -> dict[Path, ConfigurationMetadata]:
    """Save the experiment file, the subject tables and the metadata of each configuration."""
    results_directory, experiment_toml = experiment.options.results_directory, experiment.to_toml()
    write_atomic(paths.get_experiment_path(results_directory, experiment_toml), experiment_toml)
    metadata_by_directory = {
        directory: make_metadata(configuration, plan[configuration], experiment_toml)
        for directory, configuration in configurations.items()
    }
    for table in {make_subject_table(configuration.tested_cohort) for configuration in plan}:
        documents.save_record(paths.get_subject_table_path(results_directory, table.key), table)
    for directory, metadata in metadata_by_directory.items():
        documents.save_record(paths.get_metadata_path(directory, experiment.study.name), metadata)
        if metadata.skipped:
            logger.info(f"Skipping {configurations[directory]}: it {metadata.skipped}.")
    return metadata_by_directory


def _count_fits(tasks: Sequence[Task]) -> int:
    return sum(task.fit_count for task in tasks)


def _open_pool(options: RunOptions, tasks: Sequence[Task], isolate: bool) -> Pool:
    task_cohorts = (task.configuration.cohort for task in tasks)
    cohorts = {get_cohort_key(cohort): cohort.scans for cohort in task_cohorts}
    if options.scheduler:
        try:
            from bench.execution.cluster import DaskPool
        except ImportError:
            raise BenchError(
                f'{format_option("scheduler")} requires Dask: pip install ".[dask]" in a clone.'
            ) from None
        return DaskPool(cohorts, options.scheduler, options.device)
    methods = [task.configuration.method for task in tasks]
    devices = select_devices(options.device, methods)
    slot_count = min(count_slots(options.jobs, devices, cohorts.values()), len(tasks))
    retain_freed_memory()
    if devices != ("cpu",):
        return ThreadPool(cohorts, slot_count, devices)
    if slot_count == 1 and not isolate:
        return Pool(cohorts)
    needs_workers = (
        isolate
        or any(method.may_use_gpu for method in methods)
        or any(task.configuration.variant.search for task in tasks)
        or _count_fits(tasks) > MAX_THREADED_FIT_COUNT
    )
    return (
        ProcessPool(cohorts, slot_count)
        if needs_workers
        else ThreadPool(cohorts, slot_count, devices)
    )


class _Scheduler:
    """Event loop that keeps all slots of a pool busy. Started tasks precede pending ones."""

    def __init__(
        self, tasks: Sequence[Task], pool: Pool, results_directory: Path, progress_bar: ProgressBar
    ) -> None:
        self.pool, self.progress_bar, self.eta = pool, progress_bar, _EtaEstimator(tasks)
        self.steps = {task: task.generate_steps(results_directory) for task in tasks}
        self.pending = deque(tasks)
        self.running: dict[Future[JobResult], tuple[Task, Job]] = {}

    def run_tasks(self) -> None:
        try:
            while self.pending or self.running:
                slot_count = self.pool.slot_count
                self._start_tasks(slot_count)
                self._collect_results()
                self.progress_bar.advance(0, self.eta.format_remaining_time(slot_count))
        except KeyboardInterrupt:
            logger.info("Interrupted. Finished fits are stored; repeat the run to resume.")
            raise
        finally:
            for steps in self.steps.values():
                steps.close()  # releases the lock of a search

    def _start_tasks(self, slot_count: int) -> None:
        for _ in range(len(self.pending)):
            if len(self.running) >= slot_count:
                return
            self._advance_task(self.pending.popleft(), None)
        if self.pending and not self.running:  # another run has locked all remaining tasks
            time.sleep(POLL_INTERVAL_SECONDS)

    def _collect_results(self) -> None:
        for future in wait(self.running, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
            task, job = self.running.pop(future)
            try:
                result = future.result()
            except Exception as error:  # the worker process terminated
                message = (
                    "its worker was lost: the method crashed, or memory ran out and fewer parallel "
                    f"jobs are needed. {describe_error(error)[:200]}"
                )
                result = JobResult(job.make_failed_results(message), is_worker_lost=True)
            self.eta.add_seconds(task, result.seconds)
            self._advance_task(task, result)

    def _advance_task(self, task: Task, result: JobResult | None) -> None:
        steps = self.steps[task]
        try:
            step = next(steps) if result is None else steps.send(result)
        except StopIteration:
            self.eta.finish_task(task)
            self.progress_bar.completed_count += task.fit_count
            return
        if step is None:
            self.pending.append(task)
        elif isinstance(step, ElapsedTime):
            # Otherwise a resumed task would bias the mean duration of its configuration downward.
            self.eta.add_seconds(task, step.seconds)
            self._advance_task(task, None)
        else:
            self.running[self.pool.submit(step)] = task, step


class _EtaEstimator:
    """Estimator of the remaining time, from the mean task duration of each configuration."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.remaining_counts = Counter(task.configuration for task in tasks)
        self.elapsed_seconds: defaultdict[Task, float] = defaultdict(float)  # unfinished tasks
        self.durations: defaultdict[Configuration, list[float]] = defaultdict(list)

    def add_seconds(self, task: Task, seconds: float) -> None:
        self.elapsed_seconds[task] += seconds

    def finish_task(self, task: Task) -> None:
        self.remaining_counts[task.configuration] -= 1
        if seconds := self.elapsed_seconds.pop(task, 0.0):  # zero if another run executed the task
            self.durations[task.configuration].append(seconds)

    def format_remaining_time(self, slot_count: int) -> str:
        if not self.durations:
            return ""
        means = {
            configuration: sum(durations) / len(durations)
            for configuration, durations in self.durations.items()
        }
        default_mean = sum(means.values()) / len(means)
        seconds = sum(
            count * means.get(configuration, default_mean)
            for configuration, count in self.remaining_counts.items()
        )
        for task, elapsed in self.elapsed_seconds.items():  # a search may have run for hours
            seconds -= min(elapsed, means.get(task.configuration, default_mean))
        return f"about {format_duration(seconds / slot_count)} left"
