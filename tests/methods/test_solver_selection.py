"""Selection and calibration inside the training fold, for `svm` and `cpm`."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_method, make_small_cohort
from sklearn.metrics import r2_score

from bench.datasets.scans import Labelled
from bench.datasets.targets import ContinuousTarget
from bench.methods.models.linear.svm import LinearSVMSolver

COHORT = make_small_cohort(subject_count=90, effect=1.5)
parametrize_name = pytest.mark.parametrize("name", ["svm", "cpm"])


def fit_and_predict(method, train, validation=None):
    method.fit(train, validation)
    return method.predict_proba(COHORT.scans[70:])


@pytest.mark.parametrize("target", [COHORT.target, ContinuousTarget("score")])
@parametrize_name
def test_fit_is_invariant_to_repeated_scans(name, target):
    """Copies would change the result if they had more weight, or crossed the inner folds."""
    method = make_method(name)
    method.target = target
    once, repeated = (
        fit_and_predict(method, Labelled(COHORT.scans[rows], COHORT.labels[rows], rows, rows))
        for rows in (np.arange(70), np.r_[0:70, 0:20, 0:9])
    )
    assert repeated == pytest.approx(once, abs=5e-3)


@parametrize_name
def test_fit_calibrates_on_validation_set(name):
    train, validation = (COHORT.select_labelled(rows) for rows in (np.r_[:60], np.r_[60:90]))
    flipped = replace(validation, labels=1 - validation.labels)
    confident, flat = (fit_and_predict(make_method(name), train, v) for v in (validation, flipped))
    assert confident.std() > 5 * flat.std()


def test_fit_selects_candidate_with_best_held_out_score(monkeypatch):
    method, train = make_method("svm"), COHORT.select_labelled(np.arange(70))
    method.target = ContinuousTarget("score")
    predictions = []
    for candidates in ([1e-4, 1.0, 1e-3], [1.0], [1e-4]):
        monkeypatch.setattr(LinearSVMSolver, "candidates", candidates)
        predictions.append(fit_and_predict(method, train))
    assert predictions[0] == pytest.approx(predictions[1])
    assert predictions[0] != pytest.approx(predictions[2], abs=0.1)


@parametrize_name
def test_fit_uses_borrowed_labels_without_their_offset(name):
    method, source = make_method(name), (np.arange(70) >= 6).astype(int)
    method.target = ContinuousTarget("score")
    scans = replace(COHORT.scans[:70], source=source)
    train = Labelled(scans, COHORT.labels[:70] + 300.0 * source, np.arange(70))
    assert r2_score(COHORT.labels[70:], fit_and_predict(method, train)) > 0.4


@parametrize_name
def test_fit_accepts_one_subject_per_class(name):
    probabilities = fit_and_predict(make_method(name), COHORT.select_labelled(np.arange(2)))
    assert probabilities == pytest.approx(0.5, abs=0.05)
