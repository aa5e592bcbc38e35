"""Training a model on a whole cohort, and using it."""

from pathlib import Path
from typing import Annotated

import pandas as pd

from bench.api.cohorts import Dataset
from bench.api.methods import OneMethod
from bench.api.public import publish_options
from bench.core.errors import BenchError
from bench.core.options import check_range, format_option
from bench.core.threads import limit_library_threads
from bench.datasets import loading
from bench.datasets.limits import MIN_PREDICTION_TIMEPOINTS
from bench.datasets.options import CohortOptions
from bench.execution.epoch_callbacks import make_epoch_listener, resolve_callback
from bench.methods.callbacks import use_epoch_listener
from bench.methods.probe.base import BaseEstimatorMethod
from bench.methods.registry import resolve_method
from bench.models.prediction import predict_cohort
from bench.models.training import plan_model, train_encoder, train_model
from bench.planning.options import FIT_OPTIONS, FIT_SOURCE_OPTIONS, RunOptions, SourceOptions
from bench.planning.sources import load_cohorts
from bench.storage.models import Model, check_method_name, read_model


@publish_options
def fit(
    method: OneMethod,
    dataset: Dataset,
    out: Path | str | None = None,
    *,
    seed: int = 0,
    pretrain_only: bool = False,
    skip_cross_validation: bool = False,
    options: Annotated[RunOptions, FIT_OPTIONS],
    source_options: Annotated[SourceOptions, FIT_SOURCE_OPTIONS],
    cohort_options: CohortOptions,
) -> Model:
    """Train a model on all scans and labels of a cohort.

    Parameters
    ----------
    method : str or Method
        A name, `FILE.py:Class`, a class or an instance.
    dataset : str, Path, DataFrame or Cohort
        A built-in cohort's name, a manifest, or a loaded cohort.
    out : str or Path, optional
        The directory to save the model in.
    seed : int
        Random seed for weight initialization and training.
    pretrain_only : bool
        Read no labels, and store an encoder without a classifier, for `start_from`.
    skip_cross_validation : bool
        Omit the five further fits. The model then has no scores in its card, and gives no
        prediction sets or intervals.
    {options}

    Returns
    -------
    Model
        Its `card` describes the cohort, the cross-validated scores and the limits.
    """
    check_range("seed", seed, 0, 2**31)
    method_spec = resolve_method(method)
    if out and isinstance(method_spec.method, BaseEstimatorMethod):
        raise BenchError(
            f"{method_spec.name} cannot be saved: a scikit-learn estimator needs a pickle."
        )
    if pretrain_only and (source_options.borrow is not None or source_options.start_from):
        raise BenchError(
            f"{format_option('pretrain_only')} cannot be combined with {format_option('borrow')} "
            f"or {format_option('start_from')}."
        )
    if pretrain_only and skip_cross_validation:
        raise BenchError(
            f"{format_option('skip_cross_validation')} has no effect with "
            f"{format_option('pretrain_only')}, which never cross-validates."
        )
    (cohort,), sources = load_cohorts([dataset], cohort_options, source_options, not pretrain_only)
    with limit_library_threads():
        configuration = plan_model(method_spec, cohort, sources, options)
        callback = resolve_callback(options.on_epoch, [configuration])
        with use_epoch_listener(make_epoch_listener(callback, configuration, seed, None)):
            if pretrain_only:
                model = train_encoder(configuration, seed, options.device)
            else:
                model = train_model(configuration, seed, options.device, skip_cross_validation)
    if out:
        model.save(out)
    return model


@publish_options
def load_model(folder: Path | str, method: OneMethod | None = None) -> Model:
    """Load a stored model. No code from its directory is executed.

    Parameters
    ----------
    folder : str or Path
        The directory that `fit` wrote.
    method : str or Method, optional
        For a model of your own method: its `FILE.py:Class`, or the class.
    {options}

    Returns
    -------
    Model
    """
    return read_model(Path(folder), method)


@publish_options
def predict(
    model: Model | Path | str,
    dataset: Dataset,
    method: OneMethod | None = None,
    *,
    per_scan: bool = False,
    options: CohortOptions,
) -> pd.DataFrame:
    """Predict the target for new scans. This is for research, not for diagnosis.

    Parameters
    ----------
    model : Model, str or Path
        A model, or its directory.
    dataset : str, Path, DataFrame or Cohort
        The scans. They need no labels. Scans that do not match the model are refused.
    method : str or Method, optional
        For a stored model of your own method: its `FILE.py:Class`, or the class.
    per_scan : bool
        Return one row per scan, named in the added column `scan`. The scores do not change.
    {options}

    Returns
    -------
    DataFrame
        One row per subject: the `subject`, the `probability` of being a patient, and the
        `prediction`, which is 1 above the model's threshold. A multiclass target has one
        probability per class, and regression has none. If the target changes between sessions, in
        either cohort, there is one row per `session`. `prediction_set` has the labels of a 90%
        prediction set, joined by "|"; regression has `lower` and `upper` instead. `atypical` marks
        a scan that is unlike the training scans. If the dataset has labels, `attrs["scores"]`
        holds each metric in percent.
    """
    model = resolve_model(model, method)
    fixed_length = model.points if model.method.reads == "signals" else None
    min_length = min(MIN_PREDICTION_TIMEPOINTS, model.points or MIN_PREDICTION_TIMEPOINTS)
    cohort = loading.load_cohort_for_model(
        dataset, options, model.rois, fixed_length, min_length, model.method.target
    )
    with limit_library_threads():
        return predict_cohort(model, cohort, per_scan)


def resolve_model(model: Model | Path | str, method: OneMethod | None) -> Model:
    """Return `model`, loading it if it is a path, and check that it belongs to `method`."""
    if not isinstance(model, Model):
        return read_model(Path(model), method)
    if method is not None:
        check_method_name(model.name, resolve_method(method).name)
    return model
