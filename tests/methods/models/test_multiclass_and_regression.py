"""Multiclass classification and regression with every method."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import IMAGING, make_method, make_small_cohort
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.svm import SVR, LinearSVC
from torch import nn

import bench
from bench.datasets.scans import Labelled
from bench.datasets.targets import TARGET_TYPES, ContinuousTarget, MulticlassTarget
from bench.evaluation import fitting
from bench.methods.probe.base import BaseProbeMethod

MULTICLASS, CONTINUOUS = MulticlassTarget("group", ("a", "b", "c")), ContinuousTarget("score")
parametrize_target = pytest.mark.parametrize(
    "target", [MULTICLASS, CONTINUOUS], ids=["multiclass", "continuous"]
)
TRAIN, VALIDATION, TEST = np.arange(72), np.arange(72, 90), np.arange(90, 150)
# Sufficient to learn the simulated effect in few steps.
FAST_SETTINGS = {
    "epochs": 12,
    "batch_size": 18,
    "rate": 2e-3,
    "tuning_epochs": 40,
    "tuning_rate": 1e-3,
    "width": 32,
    "heads": 1,
    "crop": 20,
    "walk_length": 2,
    "precision": "float32",
    "tuning_graph": "identity",
    "pooling": "concat",
}


@cache
def simulate_effect(target):
    """Add a common signal to some ROIs. A class sets the ROIs, and a score sets the amplitude."""
    scans, rng = make_small_cohort(subject_count=150, effect=0).scans, np.random.default_rng(0)
    signals, common_signal = scans.signals.copy(), rng.normal(size=(150, scans.points, 1))
    if target is MULTICLASS:
        labels = rng.permutation(150) % 3
        roi_mask = np.arange(12) % 4 <= labels[:, None]
        signals += 3 * common_signal * roi_mask[:, None]
    else:
        amplitude = rng.uniform(0, 3, 150)
        labels = 500 + 40 * amplitude
        signals[..., ::2] += amplitude[:, None, None] * common_signal
    return scans.with_signals(signals), labels


def fit_and_predict(method, target, scans=None, labels=None, use_validation=False):
    if scans is None:
        scans, labels = simulate_effect(target)
    assert target.type_name in method.targets
    method.target = target
    train, validation = (
        Labelled(scans[indices], labels[indices], indices) for indices in (TRAIN, VALIDATION)
    )
    pretrained = fitting.pretrain_method(method, train.scans, 0, "cpu")
    fitted = fitting.fit_method(pretrained, train, validation if use_validation else None)
    predictions = fitted.predict_proba(scans[TEST])
    assert predictions.shape == (len(TEST), *target.prediction_shape)
    assert target.describe_invalid_predictions(predictions) == ""
    return predictions


def is_above_chance(method, target, **options):
    """Return whether the score is well above chance: an AUC of 0.5 ± 0.06, or an R² of 0."""
    predictions = fit_and_predict(method, target, **options)
    labels = simulate_effect(target)[1][TEST]
    if target is MULTICLASS:
        return roc_auc_score(labels, predictions, multi_class="ovr") > 0.7
    return r2_score(labels, predictions) > 0.1


def make_fast_method(name):
    method, settings = make_method(name), FAST_SETTINGS
    if isinstance(method, BaseProbeMethod) or name == "gate":
        settings = settings | {"epochs": 1}  # pre-training does not depend on the target
    elif name in ("alter", "bolt"):  # their steps are slow
        settings = settings | {"epochs": 6, "rate": 1e-2 if name == "bolt" else 2e-3}
    return method.configure({key: settings[key] for key in settings.keys() & method.settings})


@parametrize_target
@pytest.mark.parametrize("name", IMAGING)
def test_imaging_method_detects_simulated_effect(name, target):
    assert is_above_chance(make_fast_method(name), target)


@parametrize_target
@pytest.mark.parametrize("name", ["braingb", "tangent-lr"])
def test_fit_with_validation_set_supports_target(name, target):
    assert is_above_chance(make_fast_method(name), target, use_validation=True)


@parametrize_target
def test_transfer_learning_supports_target(target):
    scans, labels = simulate_effect(target)
    source = np.isin(np.arange(150), TRAIN[9:]).astype(int)
    if target is CONTINUOUS:
        labels = labels + 300 * source  # only within-cohort differences are learnt
    scans = replace(scans, source=source)
    assert is_above_chance(make_method("fenet-plus"), target, scans=scans, labels=labels)


@parametrize_target
@pytest.mark.parametrize("name", ["confounds", "gate", "fenet-plus"])
def test_fit_accepts_missing_covariates(name, target):
    scans, labels = simulate_effect(target)
    scans = replace(scans, age=np.full(150, np.nan), sex=np.full(150, ""))
    method = make_method(name, covariates=True) if name == "fenet-plus" else make_fast_method(name)
    assert is_above_chance(method, target, scans=scans, labels=labels) == (name != "confounds")


def test_majority_predicts_from_training_labels_only():
    class_fractions = np.bincount(simulate_effect(MULTICLASS)[1][TRAIN]) / len(TRAIN)
    assert (fit_and_predict(make_method("majority"), MULTICLASS) == class_fractions).all()
    mean = simulate_effect(CONTINUOUS)[1][TRAIN].mean()
    assert fit_and_predict(make_method("majority"), CONTINUOUS) == pytest.approx(mean)


def test_network_regression_is_equivariant_to_label_scale():
    scans, labels = simulate_effect(CONTINUOUS)
    rescaled = fit_and_predict(make_fast_method("meanmlp"), CONTINUOUS, scans, labels / 1000 - 7)
    expected = fit_and_predict(make_fast_method("meanmlp"), CONTINUOUS)
    assert (rescaled + 7) * 1000 == pytest.approx(expected)


def wrap_estimator(estimator):
    return type("Wrapper", (bench.SklearnMethod,), {"estimator": lambda self: estimator})()


class FlattenedLinear(nn.Linear):
    def forward(self, graphs):
        return super().forward(graphs.x.view(graphs.num_graphs, -1))


class MultiOutputMethod(bench.GeometricMethod):
    epochs, rate = 8, 1e-2

    def model(self, features, outputs):
        return FlattenedLinear(features**2, outputs)


def test_adapters_declare_supported_targets():
    assert bench.Method().targets == bench.GeometricMethod().targets == {"two classes"}
    assert wrap_estimator(LinearSVC()).targets == {"two classes", "classes"}
    assert wrap_estimator(SVR()).targets == {"numbers"}
    assert MultiOutputMethod().targets == bench.EncoderMethod().targets == set(TARGET_TYPES)


def test_geometric_method_accepts_unresolvable_annotations():
    class Annotated(bench.GeometricMethod):
        def model(self, features, outputs) -> NotImported: ...  # noqa: F821

    assert Annotated().targets == set(TARGET_TYPES)


@pytest.mark.parametrize(
    ("method", "target"),
    [
        (wrap_estimator(LogisticRegression()), MULTICLASS),
        (wrap_estimator(LinearSVC()), MULTICLASS),
        (wrap_estimator(SVR()), CONTINUOUS),
        (MultiOutputMethod(), MULTICLASS),
        (MultiOutputMethod(), CONTINUOUS),
    ],
)
def test_adapter_detects_simulated_effect(method, target):
    assert is_above_chance(method, target)


def test_sklearn_method_assigns_zero_probability_to_unseen_class():
    scans, labels = simulate_effect(MULTICLASS)
    method = wrap_estimator(LinearSVC())
    predictions = fit_and_predict(method, MULTICLASS, scans, np.where(labels, 2, 0))
    assert not predictions[:, 1].any()
    assert (predictions.argmax(1)[labels[TEST] == 2] == 2).all()
