"""Permutation test: refits of the first seed, with labels permuted within folds and sites.

Every step that reads labels is repeated, including a search. Pre-training and features are reused.

Only one seed is used. Seeds share the true labels but have different folds, so they cannot share a
permutation. A mean over seeds would then have too little null variance, and too small a p-value.
"""

import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path
from statistics import fmean
from typing import override

import numpy as np
from filelock import FileLock

from bench.evaluation.configuration import Configuration
from bench.evaluation.metrics.registry import get_scoring
from bench.evaluation.protocols.base import Split
from bench.execution.jobs import Job, JobResult
from bench.execution.searching import PretrainingCache, run_search
from bench.execution.tasks import Steps, Task, get_task_key, make_stored_fit
from bench.storage import documents, keys, paths
from bench.storage.records import NullScores

logger = logging.getLogger(__name__)

TARGET_JOB_SECONDS = 15  # approximate amount of work that an interruption discards
MAX_FITS_PER_JOB = 500


@dataclass(frozen=True, eq=False)
class PermutationTask(Task):
    """Missing permutations of the folds of one configuration that share a pre-training."""

    stored_scores: Sequence[NullScores] = ()  # one per entry of `fits`

    @property
    @override
    def fit_count(self) -> int:
        permutation_count = self.configuration.permutation_count
        return sum(permutation_count - len(null_scores) for null_scores in self.stored_scores)

    @override
    def generate_steps(self, results_directory: Path) -> Steps:
        configuration = self.configuration
        permutation_count, search = configuration.permutation_count, configuration.variant.search
        # A search changes the settings, which invalidates cached features.
        cache_indices = None if search else np.arange(len(configuration.cohort))
        cache, batch_size = PretrainingCache(configuration, cache_indices), 1
        for (_, split), null_scores in zip(self.fits, self.stored_scores, strict=True):
            while (start := len(null_scores)) < permutation_count:
                indices = range(start, min(start + batch_size, permutation_count))
                splits = [configuration.permute_split(split, index) for index in indices]
                result = yield from _fit_permutations(cache, splits)
                if result.is_worker_lost:
                    logger.info(
                        f"{configuration}: permutations of fold {split.fold} stopped: "
                        f"{result.fits[0].error}"
                    )
                    return
                null_scores = _append_scores(null_scores, configuration, splits, result)
                null_scores = _save_null_scores(
                    results_directory, configuration, split, null_scores
                )
                if not search:
                    fit_seconds = max(1e-3, fmean(fit.fit_seconds for fit in result.fits))
                    batch_size = int(np.clip(TARGET_JOB_SECONDS / fit_seconds, 1, MAX_FITS_PER_JOB))


def find_missing_permutations(
    configurations: Sequence[Configuration], results_directory: Path
) -> list[Task]:
    """Return the tasks for the permutations that are not stored in `results_directory`."""
    groups: dict[object, list[tuple[tuple[Configuration, Split], NullScores]]] = {}
    for configuration in configurations:
        if not configuration.permutation_count or configuration.skip_reason:
            continue
        for split in configuration.get_splits(0):
            null_scores = _load_null_scores(results_directory, configuration, split)
            if len(null_scores) < configuration.permutation_count:
                key = (configuration, get_task_key(configuration, split))
                groups.setdefault(key, []).append(((configuration, split), null_scores))
    return [
        PermutationTask([fit for fit, _ in group], [null_scores for _, null_scores in group])
        for group in groups.values()
    ]


def _fit_permutations(
    cache: PretrainingCache, splits: list[Split]
) -> Generator[Job, JobResult, JobResult]:
    if search := cache.configuration.variant.search:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        (split,), study = splits, optuna.create_study(direction="maximize")
        return (yield from run_search(cache, split, search, study))
    return (yield from cache.run_job(cache.configuration.method, splits))


def _append_scores(
    null_scores: NullScores, configuration: Configuration, splits: list[Split], result: JobResult
) -> NullScores:
    fit_scores = [
        dict.fromkeys(get_scoring(configuration.cohort.target).metrics, nan)
        if fit.error
        else make_stored_fit(configuration, split, fit).compute_scores()
        for split, fit in zip(splits, result.fits, strict=True)
    ]
    extended_scores = {
        name: [*null_scores.scores.get(name, []), *(scores[name] for scores in fit_scores)]
        for name in fit_scores[0]
    }
    return replace(null_scores, scores=extended_scores)


def _get_path(results_directory: Path, configuration: Configuration, split: Split) -> Path:
    directory = results_directory / keys.compute_configuration_key(configuration)
    return paths.get_null_scores_path(directory, split.fold)


def _save_null_scores(
    results_directory: Path, configuration: Configuration, split: Split, null_scores: NullScores
) -> NullScores:
    """Save `null_scores` unless a concurrent run has stored more, and return the longer record."""
    path = _get_path(results_directory, configuration, split)
    with FileLock(path.with_suffix(".lock")):
        stored_scores = _load_null_scores(results_directory, configuration, split)
        if len(stored_scores) >= len(null_scores):
            return stored_scores
        documents.save_record(path, null_scores)
    return null_scores


def _load_null_scores(
    results_directory: Path, configuration: Configuration, split: Split
) -> NullScores:
    """Load the null scores of `split`. A missing, corrupt or stale file gives an empty record."""
    path = _get_path(results_directory, configuration, split)
    if path.exists():
        try:
            null_scores = documents.load_record(path, NullScores)
        except documents.CorruptRecordError as error:
            logger.info(f"{error} Its permutations will be recomputed.")
        else:
            if null_scores.split == split.key:
                return null_scores.rename_metrics(get_scoring(configuration.cohort.target).metrics)
    return NullScores(fold=split.fold, split=split.key, scores={})
