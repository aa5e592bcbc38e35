"""Prediction sets and intervals, calibrated on out-of-fold predictions.

The nonconformity score of a class is the log-odds against it, and each class has its own threshold
(Mondrian conformal prediction). For a continuous target, the score is the absolute error.
"""

import math
from itertools import compress

import numpy as np
from scipy.special import expit

from bench.core.arrays import Array
from bench.datasets.targets import Target
from bench.evaluation.statistics import ROUNDING_ERROR
from bench.storage.model_records import Calibration

COVERAGE = 0.9
MIN_CALIBRATION_SUBJECTS = round(COVERAGE / (1 - COVERAGE))  # for a finite threshold
MIN_PROBABILITY = 1e-16  # keeps the log-odds finite


def compute_conformal_quantile(scores: Array, subject_ids: Array, level: float) -> float | None:
    """Return the value that a new subject's score stays within, with the probability `level`.

    For n subjects with one score each, it is the score of rank ⌈`level` (n + 1)⌉, or None if that
    exceeds n. Several scores of one subject share a total weight of 1.
    """
    _, subject_indices, counts = np.unique(subject_ids, return_inverse=True, return_counts=True)
    order = np.argsort(scores)
    ranks = np.cumsum(1 / counts[subject_indices][order])
    index = np.searchsorted(ranks, level * (len(counts) + 1) - ROUNDING_ERROR)
    return float(scores[order[index]]) if index < len(scores) else None


def compute_class_scores(predictions: Array) -> Array:
    """Return the nonconformity score of each class, rows × classes."""
    if predictions.ndim == 1:
        predictions = np.column_stack([1 - predictions, predictions])
    # A sum over the other classes is accurate where 1 - p would round to 0.
    complements = predictions @ (1 - np.eye(predictions.shape[1]))
    return np.asarray(np.log(complements.clip(MIN_PROBABILITY) / predictions.clip(MIN_PROBABILITY)))


def rescale_scores(scores: Array, fold_scores: Array, model_scores: Array) -> Array:
    """Map the class `scores` of a fold's model to the scale of the final model.

    `fold_scores` and `model_scores` are those of each model on its own training subjects.
    """
    z_scores = (scores - fold_scores.mean(axis=0)) / fold_scores.std(axis=0).clip(ROUNDING_ERROR)
    # With more features than subjects, the noise of a new subject's z-score grows with the square
    # root of the training size. Allow for that on the side that widens the sets.
    z_scores = np.maximum(z_scores, z_scores * math.sqrt(len(model_scores) / len(fold_scores)))
    return np.asarray(z_scores * model_scores.std(axis=0) + model_scores.mean(axis=0))


def calibrate_sets(scores: Array, labels: Array, subject_ids: Array) -> Calibration:
    """Compute each class's threshold from out-of-fold `scores`, subjects or sessions × classes."""
    max_scores = [
        compute_conformal_quantile(column[labels == label], subject_ids[labels == label], COVERAGE)
        for label, column in enumerate(scores.T)
    ]
    return Calibration(COVERAGE, max_scores)


def calibrate_intervals(errors: Array, subject_ids: Array) -> Calibration:
    """Compute the half-width of the intervals from out-of-fold `errors`."""
    return Calibration(
        COVERAGE, [compute_conformal_quantile(np.abs(errors), subject_ids, COVERAGE)]
    )


def make_unbounded_calibration(target: Target) -> Calibration:
    """Return the calibration that excludes nothing, for a cohort too small to cross-validate."""
    return Calibration(COVERAGE, [None] * target.outputs)


def build_conformal_columns(
    calibration: Calibration, target: Target, predictions: Array
) -> dict[str, Array]:
    """Return the column `prediction_set` or, for a continuous target, `lower` and `upper`."""
    max_scores = np.array(
        [math.inf if score is None else score for score in calibration.max_scores]
    )
    if not target.class_names:
        return {"lower": predictions - max_scores, "upper": predictions + max_scores}
    is_included = compute_class_scores(predictions) <= max_scores + ROUNDING_ERROR
    labels = [label.replace("|", r"\|") for label in _get_output_labels(target)]
    return {"prediction_set": np.array(["|".join(compress(labels, row)) for row in is_included])}


def describe_calibration(calibration: Calibration, target: Target) -> str:
    """State the rule of `build_conformal_columns`, with its thresholds."""
    level = f"{calibration.coverage:.0%}"
    if not target.class_names:
        (max_error,) = calibration.max_scores
        width = "unbounded" if max_error is None else f"the prediction ± {max_error:.3g}"
        return f"The {level} interval is {width}."
    rules = [
        f"{label} always"
        if score is None
        else f"{label} if P({label}) ≥ {_format_probability(score)}"
        for label, score in zip(_get_output_labels(target), calibration.max_scores, strict=True)
    ]
    return (
        f"The {level} prediction set includes {'; '.join(rules)}. Several labels mean that the "
        "model cannot decide, and none that the prediction is unusual for every class."
    )


def describe_unbounded_outputs(calibration: Calibration, target: Target) -> str:
    """Name the classes that are in every set, or an unbounded interval; "" if there are none."""
    if None not in calibration.max_scores:
        return ""
    requirement = (
        f"{calibration.coverage:.0%} coverage needs at least {MIN_CALIBRATION_SUBJECTS} "
        "cross-validated subjects"
    )
    if not target.class_names:
        return f"The intervals are unbounded: {requirement}."
    names = compress(target.class_names, (score is None for score in calibration.max_scores))
    return f"Every prediction set includes {' and '.join(names)}: {requirement} of a class."


def _format_probability(score: float) -> str:
    """Format the probability of a class whose nonconformity is `score`."""
    probability, complement = expit([-score, score])
    return f"1 - {complement:.2g}" if complement < 0.001 else f"{probability:.3g}"


def _get_output_labels(target: Target) -> tuple[str, ...]:
    """Return the classes as the column `prediction` spells them."""
    return target.class_names if target.column else ("0", "1")
