"""Jobs: one pre-training and the fits that share it. A job contains no test labels."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Self

import cloudpickle
import numpy as np

from bench.core.arrays import Array
from bench.core.hashing import compute_hash
from bench.core.threads import limit_library_threads
from bench.datasets.cohort import Cohort
from bench.datasets.scans import Labelled, Scans
from bench.evaluation import fitting
from bench.evaluation.protocols.base import Split
from bench.evaluation.results import FitResult
from bench.execution.devices import (
    get_method_processor,
    get_package_versions,
)
from bench.execution.training_scores import compute_training_score
from bench.methods.base import Method, SettingValue
from bench.methods.callbacks import EpochListener, use_epoch_listener
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.transfer import Borrowing


@dataclass(frozen=True)
class LabelledIndices:
    """Scan indices into a cohort, with the labels and groups that a fit may use."""

    indices: Array
    labels: Array
    groups: Array
    subject_indices: Array

    @classmethod
    def from_split(cls, cohort: Cohort, split: Split, indices: Array) -> Self:
        """Select the labels of `indices` from `split`, and renumber their groups and subjects."""
        _, groups = np.unique(cohort.groups[indices], return_inverse=True)
        _, subject_indices = np.unique(cohort.people[indices], return_inverse=True)
        return cls(indices, split.labels[indices], groups, subject_indices)

    def select_scans(self, scans: Scans) -> Labelled:
        """Return the labelled subset of `scans`, which holds all scans of the cohort."""
        return Labelled(
            scans[self.indices], self.labels.copy(), self.groups.copy(), self.subject_indices.copy()
        )


@dataclass(frozen=True)
class FitSpec:
    """Settings, training data and test indices of one fit."""

    settings: dict[str, SettingValue]
    train: LabelledIndices
    validation: LabelledIndices
    test: Array
    borrowing: Borrowing | None = None
    training_sample: Array | None = None  # indices into `train`; None omits the training score
    listener: EpochListener | None = None

    def compute_training_key(self) -> str:
        """Hash all inputs of the fitted model other than the pre-training."""
        arrays = (*vars(self.train).values(), *vars(self.validation).values())
        sources = self.borrowing and (self.borrowing.content_hash, self.borrowing.source_only)
        return compute_hash(self.settings, sources, *(array.tobytes() for array in arrays))


@dataclass(frozen=True)
class PretrainedMethod:
    """Serialized pre-trained method, with the duration of its pre-training."""

    pickled: bytes  # passed between the processes of one run, and never stored
    seconds: float


@dataclass(frozen=True)
class Job:
    """Unit of work that is sent to a worker.

    Attributes
    ----------
    cohort_key : str
        The result of `get_cohort_key`. The scans themselves are sent once per worker.
    pretrain : ndarray of int
        The indices of the pre-training scans.
    pretrained : PretrainedMethod or None
        The pre-training of an earlier job, if it can be reused.
    cache_indices : ndarray of int or None
        The scans whose features are computed once for all fits.
    """

    cohort_key: str
    method: Method
    seed: int
    pretrain: Array
    fits: list[FitSpec]
    pretrained: PretrainedMethod | None = None
    return_pretrained: bool = False
    cache_indices: Array | None = None

    @classmethod
    def from_cohort(cls, cohort: Cohort, fits: Sequence[tuple[Method, Split]]) -> Self:
        """Create a job for `fits`, which must all have the same `compute_pretraining_key`."""
        fit_specs = [
            FitSpec(
                settings=method.settings,
                train=LabelledIndices.from_split(
                    cohort, split, np.append(split.labelled, split.borrowed)
                ),
                validation=LabelledIndices.from_split(cohort, split, split.validation),
                test=split.test,
                borrowing=method.borrowing if isinstance(method, BaseProbeMethod) else None,
            )
            for method, split in fits
        ]
        method, split = fits[0]
        job = cls(get_cohort_key(cohort), method, split.seed, split.pretrain, fit_specs)
        sources = [model for spec in fit_specs if spec.borrowing for model in spec.borrowing.models]
        for model in sources:
            with limit_library_threads():
                model.get()  # trained once in this process, and not in each worker
        if len(fit_specs) == 1 or not sources:
            return job
        # A borrowing configuration and its controls differ only after the features.
        indices = [(spec.train.indices, spec.validation.indices, spec.test) for spec in fit_specs]
        return replace(job, cache_indices=np.unique(np.concatenate([*chain(*indices)])))

    def with_training_samples(self, samples: Sequence[Array | None]) -> Self:
        """Return a copy in which each of `fits` has the corresponding `training_sample`."""
        pairs = zip(self.fits, samples, strict=True)
        return replace(self, fits=[replace(spec, training_sample=sample) for spec, sample in pairs])

    def with_listeners(self, listeners: Sequence[EpochListener | None]) -> Self:
        """Return a copy in which each of `fits` has the corresponding `listener`."""
        pairs = zip(self.fits, listeners, strict=True)
        return replace(self, fits=[replace(spec, listener=listener) for spec, listener in pairs])

    def make_failed_results(self, error: str) -> list[FitResult]:
        """Return a result with `error` for each fit."""
        return [FitResult(error=error, settings=fit_spec.settings) for fit_spec in self.fits]


@dataclass(frozen=True)
class JobResult:
    """Results of the fits of one job."""

    fits: list[FitResult]
    seconds: float = 0.0
    pretrained: PretrainedMethod | None = None
    is_worker_lost: bool = False  # a crash of the worker is not attributed to the settings


def get_cohort_key(cohort: Cohort) -> str:
    """Return a key of `cohort` that is unique within a run.

    The fingerprint is not unique, because it omits data that only some methods read.
    """
    return hex(id(cohort))


def compute_pretraining_key(method: Method, split: Split) -> str:
    """Compute a hash that is equal for fits of one method and cohort that share a pre-training."""
    pretraining_settings = {
        name: value for name, value in method.settings.items() if not method.parameters[name].late
    }
    return compute_hash(
        pretraining_settings,
        method.effort,
        method.transductive,
        split.seed,
        split.pretrain.tobytes(),
    )


def execute_job(job: Job, scans: Scans, device: str = "cpu") -> JobResult:
    """Execute `job` on `scans`, which holds all scans of its cohort.

    An exception in the method is returned as `FitResult.error`, so that other methods continue.
    """
    start_time, pretrained = time.perf_counter(), None
    try:
        with _use_device(device), use_epoch_listener(job.fits[0].listener):
            if job.pretrained:
                method, seconds = cloudpickle.loads(job.pretrained.pickled), job.pretrained.seconds
                method.device = device
            else:
                method = fitting.pretrain_method(job.method, scans[job.pretrain], job.seed, device)
                seconds = time.perf_counter() - start_time
                if job.cache_indices is not None:
                    method.cache_features(scans[job.cache_indices])
            if job.return_pretrained and (method.has_pretraining or job.cache_indices is not None):
                pretrained = job.pretrained or PretrainedMethod(cloudpickle.dumps(method), seconds)
            fits = [
                replace(fit, pretrain_seconds=seconds) for fit in _run_fits(method, job.fits, scans)
            ]
    except fitting.METHOD_ERRORS as error:
        fits = job.make_failed_results(fitting.describe_error(error))
    return JobResult(fits, time.perf_counter() - start_time, pretrained)


def _use_device(device: str) -> AbstractContextManager[None]:
    if device == "cpu":
        return nullcontext()
    from bench.methods.nn.cuda_graphs import use_thread_stream  # imports torch

    return use_thread_stream(device)


def _run_fits(
    pretrained: Method, fit_specs: Sequence[FitSpec], scans: Scans
) -> Iterator[FitResult]:
    """Fit and predict. Consecutive `fit_specs` that differ only in `test` share one model."""
    for _, group in groupby(fit_specs, FitSpec.compute_training_key):
        first, *remaining = group
        start_time = time.perf_counter()
        validation = first.validation.select_scans(scans) if len(first.validation.indices) else None
        if isinstance(pretrained, BaseProbeMethod):
            pretrained.borrowing = first.borrowing
        try:
            with use_epoch_listener(first.listener):
                method = _fit_method(pretrained, first, first.train.select_scans(scans), validation)
        except fitting.METHOD_ERRORS as error:
            failure = FitResult(error=fitting.describe_error(error), settings=first.settings)
            yield from [failure] * (1 + len(remaining))
            continue
        seconds = time.perf_counter() - start_time
        results = [
            _predict_fold(method.copy() if remaining else method, fit_spec, scans, seconds)
            for fit_spec in (first, *remaining)
        ]
        # After the test predictions, so that it cannot change their state or random draws.
        if (sample := first.training_sample) is not None:
            train = first.train
            score = compute_training_score(
                method, scans[train.indices[sample]], train.labels[sample]
            )
            results = [replace(result, training_score=score) for result in results]
        yield from results


def _fit_method(
    pretrained: Method, fit_spec: FitSpec, train: Labelled, validation: Labelled | None
) -> Method:
    if (
        isinstance(pretrained, BaseProbeMethod)
        and pretrained.built_in
        and pretrained.feature_cache is None
        and fit_spec.training_sample is not None  # the training score reads the features again
    ):
        pretrained = pretrained.copy(**fit_spec.settings)
        pretrained.cache_features(train.scans)
    return fitting.fit_method(pretrained, train, validation, fit_spec.settings)


def _predict_fold(
    method: Method, fit_spec: FitSpec, scans: Scans, training_seconds: float
) -> FitResult:
    start_time = time.perf_counter()
    try:
        predictions = fitting.compute_predictions(method, scans[fit_spec.test])
    except fitting.METHOD_ERRORS as error:
        return FitResult(error=fitting.describe_error(error), settings=fit_spec.settings)
    return FitResult(
        probabilities=predictions.tolist(),
        settings=fit_spec.settings,
        curves={
            stage: [float(f"{loss:.5g}") for loss in losses]
            for stage, losses in method.curves.items()
        },
        fit_seconds=training_seconds + time.perf_counter() - start_time,
        device=get_method_processor(method),
        precision=method.training_precision,
        versions=get_package_versions(),
    )
