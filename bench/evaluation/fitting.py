"""Pre-training, fitting and prediction, shared by `run`, `fit` and the scikit-learn estimators.

Each training step operates on a copy, so folds can share one pre-training without sharing state.
"""

import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import Threshold
from bench.methods.base import Method, SettingValue
from bench.methods.features.sources import PRIMARY_SOURCE
from bench.methods.global_generators import preserve_global_generators

# Exceptions that fail one fit without aborting the run. User code may call `sys.exit`.
METHOD_ERRORS = (Exception, SystemExit)
CLASS_WEIGHTS_KEY = "own_class_weights"  # key in `Method.state` of the prior correction


def pretrain_method[AnyMethod: Method](
    untrained: AnyMethod, scans: Scans, seed: int, device: str
) -> AnyMethod:
    """Return a copy of `untrained` that is pre-trained on the unlabelled `scans`.

    `scans` is empty if the method starts from a stored encoder. Pre-training is then skipped.
    """
    method = untrained.copy()
    method.seed, method.device = seed, device
    if method.has_pretraining and len(scans):
        with _seed_global_generators(method):
            method.fold_steps.pretrain(method, scans)
    return method


def fit_method[AnyMethod: Method](
    pretrained: AnyMethod,
    train: Labelled,
    validation: Labelled | None = None,
    settings: Mapping[str, SettingValue] | None = None,
) -> AnyMethod:
    """Return a copy of `pretrained` that is fitted to `train`.

    Parameters
    ----------
    pretrained : Method
        The result of `pretrain_method`.
    train : Labelled
        The labelled training scans.
    validation : Labelled, optional
        The validation set, if the protocol has one.
    settings : mapping, optional
        Settings of this fit. Only `late` settings may differ from those of `pretrained`.
    """
    method = pretrained.copy(**(settings or {}))
    with _seed_global_generators(method):
        method.fold_steps.fit(method, train, validation)
    if method.target.class_names and (ratios := _compute_prior_ratios(method, train)) is not None:
        method.state[CLASS_WEIGHTS_KEY] = ratios
    return method


def _compute_prior_ratios(method: Method, train: Labelled) -> Array | None:
    """Divide the class priors of the primary cohort's subjects by those that `method` fitted."""
    is_primary = train.scans.source == PRIMARY_SOURCE
    expected_weights = train.weights * is_primary
    fitted_weights = train.weights if method.applies_weights else np.ones(len(is_primary))
    if method.tells_cohorts_apart:
        fitted_weights = fitted_weights * is_primary
    expected_priors, fitted_priors = (
        np.bincount(train.labels, weights, method.target.outputs) / weights.sum()
        for weights in (expected_weights, fitted_weights)
    )
    if np.allclose(expected_priors, fitted_priors, rtol=0, atol=1e-12):
        return None
    return np.asarray(expected_priors / np.where(fitted_priors > 0, fitted_priors, 1))


def compute_predictions(method: Method, scans: Scans) -> Array:
    """Predict `scans` with the fitted `method`, validate the output and correct the class priors.

    Returns
    -------
    ndarray of shape (scans,) or (scans, classes)
        The probability of the positive class, the probability of each class, or the predicted
        value, for a binary, multiclass or continuous target respectively.
    """
    with _seed_global_generators(method):
        predictions = np.asarray(method.fold_steps.predict_proba(method, scans), dtype=float)
    expected_shape = (len(scans), *method.target.prediction_shape)
    if predictions.shape != expected_shape:
        per_scan = f"{expected_shape[1]} numbers" if expected_shape[1:] else "one number"
        raise BenchError(
            f"predict_proba must return {per_scan} for each scan: expected shape "
            f"{expected_shape}, got {predictions.shape}"
        )
    if description := method.target.describe_invalid_predictions(predictions):
        raise BenchError(f"predict_proba returned {description}")
    if CLASS_WEIGHTS_KEY in method.state:
        return _correct_priors(predictions, np.asarray(method.state[CLASS_WEIGHTS_KEY]))
    return predictions


def _correct_priors(probabilities: Array, prior_ratios: Array) -> Array:
    """Adjust `probabilities` for a change of class priors, by Bayes' rule."""
    if probabilities.ndim == 1:
        both_classes = np.column_stack([1 - probabilities, probabilities])
        return _correct_priors(both_classes, prior_ratios)[:, 1]
    weighted = probabilities * prior_ratios
    return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))


def compute_decision_threshold(method: Method, labels: Array, subject_ids: Array) -> Threshold:
    """Compute the decision threshold from the `labels` and `subject_ids` of the training scans."""
    if method.fixed_threshold is not None:
        return method.fixed_threshold
    return method.target.compute_threshold(labels, subject_ids)


@contextmanager
def wrap_errors(name: str) -> Iterator[None]:
    """Re-raise a method's exception as a one-line `BenchError` that starts with `name`."""
    try:
        yield
    except METHOD_ERRORS as error:
        raise BenchError(f"{name} failed: {describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    """Format `error` on one line, with the innermost traceback location in user code."""
    package_directories = (Path(__file__).parents[1], Path(Method.copy.__code__.co_filename).parent)
    library_paths = (
        "site-packages",
        "<",
        sysconfig.get_path("stdlib"),
        *map(str, package_directories),
    )
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        # Code that was pickled for a worker keeps its file name only in its globals.
        filename = frame.f_globals.get("__file__") or frame.f_code.co_filename
        if not any(path in filename for path in library_paths):
            location = f" ({Path(filename).name}, line {line_number})"
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}{location}"


def _seed_global_generators(method: Method) -> AbstractContextManager[None]:
    """Lock, seed and afterwards restore the global generators, which user code may draw from."""
    return (
        nullcontext() if method.built_in else preserve_global_generators(method.device, method.seed)
    )


def average_by_subject(subject_ids: Array, values: Array) -> tuple[Array, Array]:
    """Average `values` over the scans of each subject, in order of first occurrence.

    Parameters
    ----------
    subject_ids : ndarray of shape (scans,)
    values : ndarray of shape (scans, ...)

    Returns
    -------
    first_indices : ndarray of shape (subjects,)
        The index of each subject's first scan.
    means : ndarray of shape (subjects, ...)
    """
    _, first_indices, subject_indices = np.unique(
        subject_ids, return_index=True, return_inverse=True
    )
    totals = np.zeros((len(first_indices), *values.shape[1:]))
    np.add.at(totals, subject_indices, values)
    means = (totals.T / np.bincount(subject_indices)).T.astype(values.dtype)
    order = np.argsort(first_indices)
    return first_indices[order], means[order]
