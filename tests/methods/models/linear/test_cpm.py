"""Connectome-based predictive modelling against SciPy's test and scikit-learn's regression."""

import numpy as np
import pytest
from helpers import make_method, make_small_cohort
from scipy.stats import pearsonr
from sklearn.linear_model import LinearRegression

from bench.datasets.scans import Labelled
from bench.datasets.targets import ContinuousTarget

SCANS = make_small_cohort(subject_count=90).scans
EDGES = np.arctanh(SCANS.connectivity()[:, *np.triu_indices(12, 1)].astype(float))
LABELS = 500 + 40 * (EDGES[:60, :3].sum(1) - EDGES[:60, -2:].sum(1))


def fit_and_predict(labels, **settings):
    method = make_method("cpm", **settings)
    method.target = ContinuousTarget("score")
    method.fit(Labelled(SCANS[:60], labels, np.arange(60)))
    return method.predict_proba(SCANS[60:])


@pytest.mark.parametrize("p_threshold", [0.01, 0.2])
def test_cpm_matches_reference_protocol(p_threshold):
    r, p = pearsonr(EDGES[:60], LABELS[:, None])
    networks = (p < p_threshold) & np.array([r > 0, r < 0])
    assert networks.any(axis=1).all()
    sums = EDGES @ networks.T
    expected = LinearRegression().fit(sums[:60], LABELS).predict(sums[60:])
    assert fit_and_predict(LABELS, p_threshold=p_threshold) == pytest.approx(expected, abs=1e-3)


def test_cpm_without_selected_edges_predicts_mean():
    assert fit_and_predict(LABELS, p_threshold=0) == pytest.approx(LABELS.mean())


def test_cpm_is_equivariant_to_label_scale():
    assert fit_and_predict(LABELS * 1e-9) * 1e9 == pytest.approx(fit_and_predict(LABELS))
