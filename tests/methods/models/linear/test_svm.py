"""The support vector machine against scikit-learn's own kernels."""

import numpy as np
import pytest
from helpers import make_method, make_small_cohort
from scipy.special import logit
from sklearn.svm import SVC, SVR

from bench.datasets.scans import Labelled
from bench.datasets.targets import ContinuousTarget
from bench.methods.models.linear.svm import LinearSVMSolver

COHORT = make_small_cohort(subject_count=90, effect=1.5)
EDGES = np.arctanh(COHORT.scans.connectivity()[:, *np.triu_indices(12, 1)].astype(float))
TRAIN = np.flatnonzero((np.arange(90) < 80) & (np.arange(90) % 6 != 1))  # imbalanced classes
SCALED = EDGES / EDGES[TRAIN].var(0).sum() ** 0.5


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svm_classification_matches_sklearn(kernel, monkeypatch):
    monkeypatch.setattr(LinearSVMSolver, "candidates", [3.0])
    method = make_method("svm", kernel=kernel)
    method.fit(COHORT.select_labelled(TRAIN))
    reference = SVC(C=3, kernel=kernel, gamma=1, class_weight="balanced", tol=1e-6)
    expected = reference.fit(SCALED[TRAIN], COHORT.labels[TRAIN]).decision_function(SCALED)
    logits = logit(method.predict_proba(COHORT.scans))
    assert np.corrcoef(logits, expected)[0, 1] > 1 - 1e-7  # the calibration is affine


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svm_regression_matches_sklearn(kernel, monkeypatch):
    monkeypatch.setattr(LinearSVMSolver, "candidates", [3.0])
    method, labels = make_method("svm", kernel=kernel), 500 + 40 * EDGES[TRAIN, :5].sum(1)
    method.target = ContinuousTarget("score")
    method.fit(Labelled(COHORT.scans[TRAIN], labels, TRAIN))
    reference = SVR(C=3, kernel=kernel, gamma=1, tol=1e-6).fit(SCALED[TRAIN], labels / labels.std())
    expected = reference.predict(SCALED) * labels.std()
    expected += labels.mean() - expected[TRAIN].mean()
    assert method.predict_proba(COHORT.scans) == pytest.approx(expected, abs=0.02)


def test_svm_tangent_features_equal_those_of_tangent_lr():
    svm, reference = make_method("svm", features="tangent"), make_method("tangent-lr")
    for method in (svm, reference):
        method.pretrain(COHORT.scans[TRAIN])
    assert np.array_equal(
        svm.extract_features(COHORT.scans), reference.extract_features(COHORT.scans)
    )
    assert svm.has_pretraining
    assert not make_method("svm").has_pretraining
