"""Cross-validation of a model's configuration, for its card and its prediction sets.

The folds, fits and intervals are those of `bench run --labels 1`, for one seed.
"""

import logging
import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.core.progress import format_duration, track_progress
from bench.core.warnings import emit_warning
from bench.datasets.cohort import Cohort
from bench.evaluation.configuration import Configuration
from bench.evaluation.fitting import average_by_subject, compute_predictions
from bench.evaluation.metrics.registry import get_scoring
from bench.evaluation.protocols.base import DEFAULT_FOLD_COUNT, MIN_LABELLED_PER_CLASS, Split
from bench.evaluation.results import FitResult, Prediction
from bench.execution.demographics import make_subject_table
from bench.execution.devices import select_devices
from bench.execution.executors import ThreadPool, count_slots
from bench.execution.jobs import Job, execute_job, get_cohort_key
from bench.execution.metadata import make_metadata
from bench.execution.tasks import make_stored_fit
from bench.methods.base import Method
from bench.methods.probe.base import BaseProbeMethod
from bench.models import conformal
from bench.reports.comparisons import estimate_mean
from bench.storage.model_records import Calibration, CardScore
from bench.storage.records import StudyPosition
from bench.storage.store import ConfigurationResults

logger = logging.getLogger(__name__)

MIN_LOGGED_SECONDS = 5


@dataclass(frozen=True)
class Validation:
    """The result of cross-validation. `description` gives the protocol, or why there is none."""

    description: str
    scores: dict[str, CardScore] = field(default_factory=dict)
    calibration: Calibration | None = None


@dataclass(frozen=True)
class _Fold:
    split: Split
    result: FitResult
    training_predictions: list[Prediction]  # of `split.labelled`, if the scores need rescaling


SKIPPED_VALIDATION = Validation("skipped when the model was fitted")


def has_trained_network(method: Method) -> bool:
    """Return whether fitting `method` trains a neural network."""
    return method.is_neural and method.has_epochs


def log_validation_cost(configuration: Configuration) -> None:
    """State the cost of cross-validating a trained network, before any training starts."""
    if has_trained_network(configuration.method):
        logger.info(
            f"The card's scores and the prediction sets need {DEFAULT_FOLD_COUNT} further fits, "
            f"which take up to {DEFAULT_FOLD_COUNT - 1} times as long as the model itself. "
            f"{format_option('skip_cross_validation', True)} omits them."
        )


def validate_model(
    configuration: Configuration, trained: Method, device_name: str, training_seconds: float
) -> Validation:
    """Cross-validate `configuration` with all labels. A failed fit gives a warning.

    `trained` is the final model's method, and `training_seconds` the duration of its fit.
    """
    cohort = configuration.cohort
    configuration = _select_fold_count(configuration)
    try:
        splits = configuration.get_splits(trained.seed)
    except BenchError:
        return Validation(
            "not possible with so few subjects",
            calibration=conformal.make_unbounded_calibration(cohort.target),
        )
    device, slot_count = select_devices(device_name, [trained])[0], 1
    if trained.built_in and device == "cpu":  # a user's method holds the global generators
        slot_count = count_slots(None, [device], [cohort.scans])
    round_count = math.ceil(len(splits) / slot_count) if trained.is_neural else len(splits)
    if (seconds := round_count * (1 - 1 / len(splits)) * training_seconds) >= MIN_LOGGED_SECONDS:
        logger.info(f"Cross-validating: {len(splits)} fits, about {format_duration(seconds)}.")
    jobs, folds = [_make_job(configuration, split) for split in splits], []
    with closing(_iter_results(jobs, cohort, device, slot_count)) as results:
        for result, split in zip(
            track_progress(results, "Cross-validating", len(jobs)), splits, strict=True
        ):
            if result.error:
                emit_warning(
                    f"Cross-validation failed in fold {split.fold}, so the model has no scores and "
                    f"no prediction sets or intervals: {result.error}"
                )
                return Validation("failed when the model was fitted")  # an error may contain paths
            predictions, size = result.probabilities, len(split.test)
            test_result = replace(result, probabilities=predictions[:size])
            folds.append(_Fold(split, test_result, predictions[size:]))
    return Validation(
        f"{len(splits)} folds, seed {trained.seed}; mean [95% confidence interval], in "
        f"{get_scoring(cohort.target).unit}",
        _estimate_scores(configuration, folds),
        _calibrate(configuration, trained, folds),
    )


def _needs_rescaling(method: Method) -> bool:
    """Return whether the log-odds of `method` differ in scale between fits.

    The probe estimates its own calibration slope, whose sampling error is large.
    """
    return isinstance(method, BaseProbeMethod) and bool(method.target.class_names)


def _make_job(configuration: Configuration, split: Split) -> Job:
    cohort, method = configuration.cohort, configuration.method
    predicted = np.append(split.test, split.labelled) if _needs_rescaling(method) else split.test
    job = Job.from_cohort(cohort, [(method, replace(split, test=predicted))])
    if _needs_rescaling(method):  # extract the training features once
        job = replace(job, cache_indices=np.append(predicted, split.borrowed))
    return job


def _iter_results(
    jobs: Sequence[Job], cohort: Cohort, device: str, slot_count: int
) -> Generator[FitResult]:
    """Yield the result of each job's only fit, in order."""
    if slot_count == 1:
        yield from (execute_job(job, cohort.scans, device).fits[0] for job in jobs)
        return
    with closing(ThreadPool({get_cohort_key(cohort): cohort.scans}, slot_count, [device])) as pool:
        yield from (future.result().fits[0] for future in list(map(pool.submit, jobs)))


def _calibrate(
    configuration: Configuration, trained: Method, folds: Sequence[_Fold]
) -> Calibration:
    """Calibrate on the out-of-fold prediction of each subject, or of each session."""
    cohort = configuration.cohort

    def average(indices: Array, values: ArrayLike) -> Array:
        return average_by_subject(cohort.observations[indices], np.asarray(values))[1]

    test = np.concatenate([fold.split.test for fold in folds])
    first_indices, labels = average_by_subject(cohort.observations[test], cohort.labels[test])
    subject_ids = cohort.people[test[first_indices]]
    predictions = [average(fold.split.test, fold.result.probabilities) for fold in folds]
    if not cohort.target.class_names:
        return conformal.calibrate_intervals(np.concatenate(predictions) - labels, subject_ids)
    scores = [conformal.compute_class_scores(values) for values in predictions]
    if _needs_rescaling(trained):
        model_predictions = average(test, compute_predictions(trained, cohort.scans[test]))
        model_scores = conformal.compute_class_scores(model_predictions)
        for index, fold in enumerate(folds):
            fold_predictions = average(fold.split.labelled, fold.training_predictions)
            fold_scores = conformal.compute_class_scores(fold_predictions)
            scores[index] = conformal.rescale_scores(scores[index], fold_scores, model_scores)
    return conformal.calibrate_sets(np.concatenate(scores), labels, subject_ids)


def _select_fold_count(configuration: Configuration) -> Configuration:
    """Return `configuration` with all labels, and with fewer folds if a class is small."""
    cohort, protocol = configuration.cohort, configuration.protocol
    indices = protocol.get_labelled_indices(cohort)
    group_count, _ = cohort.target.count_rarest_class(
        cohort.labels[indices], cohort.groups[indices]
    )
    fold_count = int(np.clip(group_count, MIN_LABELLED_PER_CLASS + 1, DEFAULT_FOLD_COUNT))
    protocol = replace(protocol, label_fraction=1.0, fold_count=fold_count)
    return replace(configuration, protocol=protocol, seed_count=1)


def _estimate_scores(configuration: Configuration, folds: Sequence[_Fold]) -> dict[str, CardScore]:
    """Estimate each metric that is defined, rounded as in tables. The primary one comes first."""
    results = ConfigurationResults(
        make_metadata(configuration, StudyPosition()),
        [make_stored_fit(configuration, fold.split, fold.result) for fold in folds],
        failures=[],
        subject_table=make_subject_table(configuration.tested_cohort),
    )
    scoring, scores = results.scoring, {}
    for name in dict.fromkeys([scoring.primary_metric, *scoring.metrics]):
        metric, estimate = scoring.metrics[name], estimate_mean(results, name)
        mean, low, high = (
            float(metric.format_value(value)) if math.isfinite(value) else None
            for value in (estimate.mean, estimate.low, estimate.high)
        )
        if mean is not None:
            scores[name] = CardScore(metric.title, mean, low, high)
    return scores
