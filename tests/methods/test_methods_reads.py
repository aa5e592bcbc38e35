"""Tests that each method uses exactly the input that its `reads` declares."""

import pickle

import numpy as np
import pytest
from helpers import METHODS, make_method, make_small_cohort

from bench import BenchError
from bench.datasets.scans import COVARIATE_DEFAULTS, Labelled, Scans
from bench.methods.probe.base import BaseProbeMethod

COHORT = make_small_cohort()
COVARIATES = {name: getattr(COHORT.scans, name) for name in COVARIATE_DEFAULTS}
SIGNALS = COHORT.scans.signals.copy()
SIGNALS[::5, :, 3] = 7  # a constant ROI
FULL_SCANS = Scans.from_series(
    [scan[: 36 + 4 * (i % 4)] for i, scan in enumerate(SIGNALS)], 36, 12, **COVARIATES
)
MATRICES = FULL_SCANS.with_matrices(FULL_SCANS.connectivity())
QUICK_SETTINGS = {"epochs": 1, "tuning_epochs": 1, "precision": "float32"}


def make_quick_method(name, without_series=False):
    method = make_method(name)
    method.configure(
        {key: value for key, value in QUICK_SETTINGS.items() if key in method.settings}
    )
    return method.configure(method.reduced.get("series", {}) if without_series else {})


def fit_method(method, scans):
    method.pretrain(scans[:30])
    method.fit(Labelled(scans[:30], COHORT.labels[:30], np.arange(30)))
    return method


@pytest.mark.parametrize("name", METHODS)
def test_method_reads_past_common_length_only_if_declared(name):
    method = fit_method(make_quick_method(name), FULL_SCANS)
    full, truncated = (
        method.predict_proba(FULL_SCANS[30:]),
        method.predict_proba(FULL_SCANS.truncate(36)[30:]),
    )
    assert np.array_equal(full, truncated) == (method.reads in ("signals", "nothing"))
    assert method.predict_proba(FULL_SCANS[32:33]) == pytest.approx(full[2], abs=1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_method_predicts_equally_from_matrices_and_series(name):
    method = make_quick_method(name, without_series=True)
    assert method.estimate_memory(40, 12, 0) >= 0
    assert (method.reads in ("signals", "series")) == (name in ("gate", "meanmlp", "bolt"))
    if method.reads in ("signals", "series"):
        with pytest.raises(BenchError, match="matrices"):
            fit_method(method, MATRICES)
        return
    series, matrices = (
        fit_method(method.copy(), s).predict_proba(s[30:]) for s in (FULL_SCANS, MATRICES)
    )
    assert matrices == pytest.approx(series, abs=1e-3)


@pytest.mark.parametrize("name", ["tangent-lr", "fenet-plus", "braingnn"])
def test_method_accepts_rounded_and_rejects_indefinite_matrices(name):
    low_rank, method = (
        FULL_SCANS.truncate(8).connectivity(),
        make_quick_method(name, without_series=True),
    )
    rounded = FULL_SCANS.with_matrices(low_rank.round(2))
    assert np.isfinite(fit_method(method.copy(), rounded).predict_proba(rounded)).all()
    with pytest.raises(BenchError, match="not positive semi-definite"):
        fit_method(method, FULL_SCANS.with_matrices(low_rank * (abs(low_rank) > 0.4)))


@pytest.mark.parametrize("name", ["tangent-lr", "fenet-plus", "fenet", "confounds"])
def test_cache_features_avoids_recomputation_and_preserves_predictions(name, monkeypatch):
    method = fit_method(make_quick_method(name), FULL_SCANS)
    expected = method.predict_proba(FULL_SCANS[30:])
    method.cache_features(FULL_SCANS)
    assert method.copy().feature_cache is method.feature_cache
    restored = pickle.loads(pickle.dumps(method))
    # The base class's implementation raises an error.
    monkeypatch.setattr(type(method), "extract_features", BaseProbeMethod.extract_features)
    restored.fit(Labelled(FULL_SCANS[:30], COHORT.labels[:30], np.arange(30)))
    assert restored.predict_proba(FULL_SCANS[30:]) == pytest.approx(expected, abs=1e-5)


def test_feature_cache_misses_for_other_scans_or_settings():
    method = fit_method(make_quick_method("fenet"), FULL_SCANS)
    method.cache_features(FULL_SCANS)
    assert method.copy(readout="mean").get_corrected_features(FULL_SCANS).shape == (40, 36)
    changed_age = Scans.from_series(FULL_SCANS.series, 36, 12, **COVARIATES | {"age": 99})
    is_longer = [len(series) > 36 for series in FULL_SCANS.series]
    for other, expected in ((FULL_SCANS.truncate(36), is_longer), (changed_age, [True] * 40)):
        features = method.feature_cache.get_features(other, lambda scans: np.nan)
        assert np.isnan(features).all(1).tolist() == expected
