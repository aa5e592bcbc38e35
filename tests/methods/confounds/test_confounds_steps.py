"""Tests of confound correction within a fold: its effect, and the absence of leakage."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import METHODS, make_method, make_small_cohort, predict_probabilities
from sklearn.linear_model import LogisticRegression

import bench
from bench.datasets.cohort import ScanDetails
from bench.datasets.preparation.nuisance import attach_nuisance_columns
from bench.datasets.scans import Scans
from bench.evaluation import fitting
from bench.evaluation.metrics.binary import compute_auc
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.protocols.paper import PaperProtocol
from bench.execution.jobs import compute_pretraining_key
from bench.methods.confounds.steps import add_correction_steps
from bench.models.explanation.importance import compute_explanation
from bench.storage.models import find_serialization_error

ADJUST, HARMONISE, BOTH = (["age", "motion", "site"], ""), ([], "site"), (["age", "sex"], "site")


class TangentLogistic(bench.SklearnMethod):
    def estimator(self):
        return LogisticRegression()


class CorrelationLogistic(TangentLogistic):
    features = "correlation"


class MatrixLogistic(bench.Method):
    """Fast substitute for a network that reads connectivity matrices."""

    reads = "connectivity"

    def fit(self, train, validation=None):
        self.model = LogisticRegression().fit(self.flatten_matrices(train.scans), train.labels)

    def predict_proba(self, scans):
        return self.model.predict_proba(self.flatten_matrices(scans))[:, 1]

    def flatten_matrices(self, scans):
        return scans.connectivity().reshape(len(scans), -1)


def make_corrected_method(name, steps, **settings):
    method = make_method(name, effort=0.03, **settings) if isinstance(name, str) else name()
    assert add_correction_steps(method, *steps) == ""
    return method


@cache
def make_confounded_cohort(confound, true_effect, seed=0):
    """Make a cohort in which motion or site predicts the label and couples the first four ROIs."""
    rng = np.random.default_rng(seed)
    cohort = make_small_cohort(subject_count=400, roi_count=8, timepoint_count=100, effect=0)
    labels, signals = cohort.labels, rng.normal(size=(400, 100, 8))
    if confound == "motion":
        strength = (0.3 + 0.3 * labels + rng.normal(0, 0.15, 400)).clip(0)
        covariates = {"motion": strength}
    else:
        strength = 0.5 * (rng.random(400) < np.where(labels, 0.85, 0.15))
        covariates = {"site": np.where(strength > 0, "a", "b")}
    for rois, variance in ((slice(0, 4), strength), (slice(4, 8), true_effect * labels)):
        signals[..., rois] += np.sqrt(variance)[:, None, None] * rng.normal(size=(400, 100, 1))
    return replace(cohort, scans=Scans.of(signals, tr=2.0, **covariates))


def compute_mean_auc(method, cohort):
    splits = CrossValidation(1.0, 2).get_splits(cohort, 0)
    aucs = [
        compute_auc(cohort.labels[split.test], predict_probabilities(method, cohort, split))
        for split in splits
    ]
    return np.mean(aucs)


@pytest.mark.parametrize(
    ("name", "confound", "steps"),
    [
        ("tangent-lr", "site", HARMONISE),
        ("correlation-lr", "site", (["site"], "")),
        (CorrelationLogistic, "motion", (["motion"], "")),
        (MatrixLogistic, "motion", (["motion"], "")),
        (MatrixLogistic, "site", HARMONISE),
    ],
)
def test_steps_remove_confound_and_preserve_true_effect(name, confound, steps):
    assert (
        compute_mean_auc(make_corrected_method(name, ([], "")), make_confounded_cohort(confound, 0))
        > 0.75
    )
    # The standard deviation of the AUC is 0.05 for one cohort, and 0.025 for the mean of four.
    adjusted = [
        compute_mean_auc(
            make_corrected_method(name, steps), make_confounded_cohort(confound, 0, seed)
        )
        for seed in range(4)
    ]
    assert 0.44 < np.mean(adjusted) < 0.56
    assert (
        compute_mean_auc(make_corrected_method(name, steps), make_confounded_cohort(confound, 0.4))
        > 0.75
    )


def perturb_scan(cohort, index):
    """Replace the signals, age and site of the scan at `index`."""
    is_changed = np.arange(len(cohort)) == index
    scans = cohort.scans
    noise = np.random.default_rng(0).normal(size=scans.signals.shape)
    scans = scans.with_signals(np.where(is_changed[:, None, None], noise, scans.signals))
    site = np.where(is_changed, "North" if scans.site[index] != "North" else "West", scans.site)
    return replace(cohort, scans=replace(scans, age=scans.age + 30 * is_changed, site=site))


@pytest.mark.parametrize("steps", [ADJUST, HARMONISE, BOTH])
@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        *((name, CrossValidation) for name in ("fenet", "fenet-plus", "gcn", TangentLogistic)),
        # These have no pre-training, so only the correction could use test scans.
        *((name, PaperProtocol) for name in ("correlation-lr", MatrixLogistic)),
    ],
)
def test_steps_correct_test_scans_independently(name, protocol, steps):
    cohort, method = make_small_cohort(), make_corrected_method(name, steps)
    method.transductive = protocol.transductive
    split = protocol(0.5).get_splits(cohort, 0)[0]
    before = predict_probabilities(method, cohort, split)
    after = predict_probabilities(method, perturb_scan(cohort, split.test[0]), split)
    assert after[0] != before[0]
    assert after[1:] == pytest.approx(before[1:], abs=1e-7)
    single = predict_probabilities(method, cohort, replace(split, test=split.test[-1:]))
    assert single == pytest.approx(before[-1:], abs=1e-5)


@pytest.mark.parametrize("name", ["correlation-lr", MatrixLogistic])
def test_steps_fit_on_unlabelled_scans_and_ignore_labels(name):
    cohort, indices = make_small_cohort(), np.arange(40)
    labelled = cohort.select_labelled(indices[:20])

    def fit_parameters(scans, train):
        trained = fitting.fit_method(
            fitting.pretrain_method(make_corrected_method(name, BOTH), scans, 0, "cpu"), train
        )
        return np.concatenate([x.flatten() for x in trained.get_state_group("nuisance").values()])

    expected = fit_parameters(cohort.scans, labelled)
    assert np.array_equal(
        expected, fit_parameters(cohort.scans, replace(labelled, labels=np.sort(labelled.labels)))
    )
    assert not np.array_equal(expected, fit_parameters(perturb_scan(cohort, 39).scans, labelled))
    # After pre-training on other subjects, the correction is refitted on the labelled scans.
    assert np.array_equal(
        fit_parameters(cohort.scans[20:], labelled), fit_parameters(labelled.scans, labelled)
    )


@pytest.mark.parametrize(
    ("name", "settings"), [("fenet", {}), ("fenet-plus", {"covariates": True}), ("bnt", {})]
)
def test_steps_are_restored_from_state(name, settings):
    rows = [{"IQ": str(90 + i % 7), "scanner": str(i // 2 % 2)} for i in range(40)]
    cohort = replace(
        make_small_cohort(), details=tuple(ScanDetails(column_values=row) for row in rows)
    )
    cohort = attach_nuisance_columns(cohort, ["IQ", "site", "scanner"])
    method = make_corrected_method(name, (["IQ", "site"], "scanner"), **settings)
    pretrained = fitting.pretrain_method(method, cohort.scans, 0, "cpu")
    trained = fitting.fit_method(pretrained, cohort.select_labelled(np.arange(40)))
    assert len(trained.get_state_group("nuisance.combat")["codes"]) == 2
    assert find_serialization_error(method, trained, cohort.scans) == ""


def test_explanation_uses_corrected_features():
    cohort = make_confounded_cohort("motion", 0.4)
    pretrained = fitting.pretrain_method(
        make_corrected_method("correlation-lr", (["motion"], "")), cohort.scans, 0, "cpu"
    )
    trained = fitting.fit_method(pretrained, cohort.select_labelled(np.arange(400)))
    pattern = np.abs(compute_explanation(trained, cohort)["pattern"])
    first, second = np.triu_indices(8, 1)
    assert pattern[second < 4].max() < pattern[first >= 4].min() / 3


def test_steps_correct_cached_features():
    cohort, labelled = make_small_cohort(), make_small_cohort().select_labelled(np.arange(20))
    method = fitting.pretrain_method(
        make_corrected_method("tangent-lr", BOTH), cohort.scans[:30], 0, "cpu"
    )
    expected = fitting.compute_predictions(fitting.fit_method(method, labelled), cohort.scans[30:])
    method.cache_features(cohort.scans)
    actual = fitting.compute_predictions(fitting.fit_method(method, labelled), cohort.scans[30:])
    assert actual == pytest.approx(expected)


def test_steps_add_late_settings_to_pretraining_key():
    split = CrossValidation().get_splits(make_small_cohort(), 0)[0]

    def compute_keys(steps):
        methods = [
            make_corrected_method("fenet", steps, readout=readout)
            for readout in ("tangent", "mean")
        ]
        return {compute_pretraining_key(method.copy(), split) for method in methods}

    assert len(compute_keys(ADJUST)) == 2
    assert len(compute_keys(([], ""))) == 1


def test_add_correction_steps_returns_reason_for_unsupported_methods():
    skipped = {name for name in METHODS if add_correction_steps(make_method(name), *ADJUST)}
    assert skipped == {"majority", "confounds", "gate", "meanmlp", "bolt", "braingnn"}
    assert "time series" in add_correction_steps(bench.Method(), *HARMONISE)
    assert add_correction_steps(make_method("majority"), [], "") == ""
