"""Hyperparameter search as a sequence of jobs: the trials, then a refit with the best settings."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bench.core.arrays import Array
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.base import Split
from bench.evaluation.results import FitResult
from bench.evaluation.variants import Search
from bench.execution.jobs import Job, JobResult, PretrainedMethod, compute_pretraining_key
from bench.execution.training_scores import select_training_sample
from bench.methods.base import Method
from bench.methods.callbacks import EpochListener

if TYPE_CHECKING:
    import optuna


class PretrainingCache:
    """Job factory of one configuration that reuses the pre-training of earlier jobs."""

    def __init__(self, configuration: Configuration, cache_indices: Array | None = None) -> None:
        self.configuration, self.cache_indices = configuration, cache_indices
        self.listener: EpochListener | None = None  # of the job with `score_training`
        self.pretrained: dict[str, PretrainedMethod | None] = {}

    def run_job(
        self, method: Method, splits: Sequence[Split], score_training: bool = False
    ) -> Generator[Job, JobResult, JobResult]:
        """Yield one job that fits `method` on each of `splits`, and return its result."""
        key = compute_pretraining_key(method, splits[0])
        job = Job.from_cohort(self.configuration.cohort, [(method, split) for split in splits])
        if score_training:
            samples = [select_training_sample(self.configuration, split) for split in splits]
            job = job.with_training_samples(samples).with_listeners([self.listener] * len(splits))
        result = yield replace(
            job,
            pretrained=self.pretrained.get(key),
            return_pretrained=True,
            cache_indices=self.cache_indices,
        )
        self.pretrained[key] = result.pretrained
        return result


def run_search(
    cache: PretrainingCache,
    split: Split,
    search: Search,
    study: optuna.Study,
    score_training: bool = False,
) -> Generator[Job, JobResult, JobResult]:
    """Run the trials that `study` lacks, and then fit `split` with the best settings."""
    from bench.evaluation.search import AllTrialsFailedError, FoldSearch  # Optuna imports slowly

    method = cache.configuration.method
    fold_search = FoldSearch(cache.configuration, search, split, study)
    for trial in fold_search.iter_trials():
        result = yield from cache.run_job(trial.configure_method(method), fold_search.inner_splits)
        if result.is_worker_lost:  # the trial stays unrecorded, so the next run retries it
            return replace(result, fits=result.fits[:1])
        fold_search.record_trial(trial, result.fits, result.seconds)
    try:
        search_result = fold_search.get_result()
    except AllTrialsFailedError as error:
        return JobResult([FitResult(error=str(error), settings=method.settings)])
    result = yield from cache.run_job(method.copy(**search_result.chosen), [split], score_training)
    return replace(result, fits=[replace(result.fits[0], search=search_result)])
