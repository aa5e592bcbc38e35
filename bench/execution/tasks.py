"""Tasks: generators that yield jobs, receive their results and store the fits."""

import logging
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.evaluation.configuration import Configuration
from bench.evaluation.fitting import average_by_subject
from bench.evaluation.protocols.base import Split
from bench.evaluation.results import FitResult
from bench.evaluation.variants import Search
from bench.execution.epoch_callbacks import make_epoch_listener
from bench.execution.jobs import Job, JobResult, compute_pretraining_key
from bench.execution.searching import PretrainingCache, run_search
from bench.execution.training_scores import select_training_sample
from bench.methods.callbacks import EpochCallback, EpochListener
from bench.storage import documents, keys, paths
from bench.storage.records import ScanPrediction, StoredFit, StoredTarget

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ElapsedTime:
    """Time that earlier runs spent on a resumed task."""

    seconds: float


# A task yields None while another run holds its lock.
Steps = Generator[Job | ElapsedTime | None, JobResult]


@dataclass(frozen=True, eq=False)
class Task:
    """Group of fits that share one pre-training, or one fit with its search."""

    fits: Sequence[tuple[Configuration, Split]]
    callback: EpochCallback | None = field(default=None, kw_only=True)

    @property
    def configuration(self) -> Configuration:
        """Configuration of the first fit."""
        return self.fits[0][0]

    @property
    def fit_count(self) -> int:
        """Number of fits that the task runs, excluding search trials."""
        return len(self.fits)

    def generate_steps(self, results_directory: Path) -> Steps:
        """Yield the jobs of this task, and store their fits in `results_directory`."""
        listeners = [
            make_epoch_listener(self.callback, configuration, split.seed, split.fold)
            for configuration, split in self.fits
        ]
        if search := self.configuration.variant.search:
            yield from _run_locked_search(*self.fits[0], search, results_directory, listeners[0])
            return
        job = Job.from_cohort(
            self.configuration.cohort,
            [(configuration.method, split) for configuration, split in self.fits],
        )
        samples = [select_training_sample(*fit) for fit in self.fits]
        job_result = yield job.with_training_samples(samples).with_listeners(listeners)
        for (configuration, split), result in zip(self.fits, job_result.fits, strict=True):
            _save_fit(results_directory, configuration, split, result)


def find_missing_tasks(
    configurations: Sequence[Configuration],
    results_directory: Path,
    callback: EpochCallback | None = None,
) -> list[Task]:
    """Return the tasks for the fits that are not stored in `results_directory`.

    They are sorted by seed, so that a complete table with one seed is available early.
    """
    groups: dict[object, list[tuple[Configuration, Split]]] = {}
    for configuration in configurations:
        for split in configuration.iter_splits():
            if not _is_stored(results_directory, configuration, split):
                key = get_task_key(configuration, split)
                groups.setdefault(key, []).append((configuration, split))
    tasks = [Task(fits, callback=callback) for fits in groups.values()]
    return sorted(tasks, key=lambda task: task.fits[0][1].seed)


def get_task_key(configuration: Configuration, split: Split) -> object:
    """Return a hashable key that is equal for fits that can share a pre-training or a model."""
    method, variant = configuration.method, configuration.variant
    if method.has_pretraining and not variant.search:
        code_hash = configuration.method_spec.code_hash
        method_key = (type(method), code_hash, variant.adjust, variant.harmonise)
        return configuration.cohort, method_key, compute_pretraining_key(method, split)
    shares_model = configuration.protocol.source_only and not variant.search
    return configuration, split.seed, None if shares_model else split.fold


def _run_locked_search(
    configuration: Configuration,
    split: Split,
    search: Search,
    results_directory: Path,
    listener: EpochListener | None,
) -> Steps:
    from bench.evaluation.search import sum_trial_seconds  # Optuna imports slowly
    from bench.storage.journals import SearchJournal

    search_key = keys.compute_search_key(configuration, search)
    path = paths.get_journal_path(results_directory, search_key, split.seed, split.fold)
    journal = SearchJournal(path)
    while not journal.try_acquire_lock():
        yield None
    try:
        # The previous holder of the lock may have stored the fit.
        if not _is_stored(results_directory, configuration, split):
            study = journal.open_study(f"{configuration}, {path.stem}")
            yield ElapsedTime(sum_trial_seconds(study))
            cache = PretrainingCache(configuration)
            cache.listener = listener
            job_result = yield from run_search(cache, split, search, study, score_training=True)
            (result,) = job_result.fits
            if not (result.search or job_result.is_worker_lost):  # all trials failed
                journal.archive_file(".failed")
            # Save before releasing the lock, or a waiting run would repeat the fit.
            _save_fit(results_directory, configuration, split, result)
    except OSError as error:
        raise BenchError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        journal.lock.release()


def _get_fit_path(results_directory: Path, configuration: Configuration, split: Split) -> Path:
    directory = results_directory / keys.compute_configuration_key(configuration)
    return paths.get_fit_path(directory, split.seed, split.fold)


def _is_stored(results_directory: Path, configuration: Configuration, split: Split) -> bool:
    path = _get_fit_path(results_directory, configuration, split)
    if not path.exists():
        return False
    try:
        fit = documents.load_record(path, StoredFit)
    except documents.CorruptRecordError as error:
        logger.info(f"{error} It will be fitted again.")
        return False
    return (
        not fit.error
        and fit.split == split.key
        and fit.threshold == configuration.compute_threshold(split)
    )


def make_stored_fit(configuration: Configuration, split: Split, result: FitResult) -> StoredFit:
    """Combine `result` with its test labels, averaging over the scans of each observation."""
    cohort, test = configuration.cohort, split.test
    observation_ids = cohort.observations[test]
    first_indices, predictions = average_by_subject(
        observation_ids, np.array(result.probabilities or [0.0] * len(test))
    )
    first_scans = test[first_indices]
    labels = average_by_subject(observation_ids, split.labels[test])[1].tolist()
    subject_ids = cohort.subjects[first_scans].tolist()
    site_names, site_indices = np.unique(cohort.scans.site[first_scans], return_inverse=True)
    scan_names = defaultdict(list)
    for observation_id, scan_index in zip(observation_ids.tolist(), test, strict=True):
        scan_names[observation_id].append(cohort.scan_names[scan_index])
    scan_predictions = []
    if len(first_scans) < len(test) and result.probabilities:
        index_by_id = {observation_id: index for index, observation_id in enumerate(scan_names)}
        columns = observation_ids.tolist(), cohort.scan_names[test].tolist(), result.probabilities
        scan_predictions = [
            ScanPrediction(index_by_id[observation_id], scan_name, prediction)
            for observation_id, scan_name, prediction in zip(*columns, strict=True)
        ]
    if not result.error:
        result = replace(result, probabilities=predictions.tolist())
    is_per_session = configuration.tested_cohort.has_changing_target
    return StoredFit(
        seed=split.seed,
        fold=split.fold,
        split=split.key,
        test_fold=compute_hash(split.seed, subject_ids, labels),
        training_size=len(set(cohort.people[split.train].tolist())),
        labelled_size=len(set(cohort.people[split.labelled].tolist())),
        threshold=configuration.compute_threshold(split),
        subjects=subject_ids,
        sessions=cohort.sessions[first_scans].tolist() if is_per_session else [],
        scans=["; ".join(names) for names in scan_names.values()],
        per_scan=scan_predictions,
        target=StoredTarget.from_target(cohort.target),
        labels=labels,
        site_names=site_names.tolist(),
        sites=site_indices.tolist(),
        **vars(result),
    )


def _save_fit(
    results_directory: Path, configuration: Configuration, split: Split, result: FitResult
) -> None:
    path = _get_fit_path(results_directory, configuration, split)
    documents.save_record(path, make_stored_fit(configuration, split, result))
    if result.error:
        logger.info(f"{configuration}, seed {split.seed}, fold {split.fold} failed: {result.error}")
