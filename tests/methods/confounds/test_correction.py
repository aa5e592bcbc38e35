"""Tests of ComBat, confound regression, and the imputation of uncovered ROIs' edges."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_method
from hypothesis import given
from hypothesis import strategies as st
from neuroCombat import neuroCombat
from sklearn.linear_model import LinearRegression

import bench
from bench.datasets.preparation.nuisance import (
    find_uncorrected_scans,
)
from bench.datasets.scans import Scans
from bench.methods.confounds.combat import apply_combat, fit_combat
from bench.methods.confounds.correction import ConfoundCorrection
from bench.methods.confounds.steps import add_correction_steps, has_imputed_edges

SCAN_COUNT, ROI_COUNT = 90, 6
IS_UNCOVERED = np.arange(SCAN_COUNT) % 3 == 0
IS_LAST_ROI_EDGE = np.triu_indices(ROI_COUNT, 1)[1] == ROI_COUNT - 1
STEPS = [(["age"], ""), ([], "site"), (["age"], "site")]


def make_scans(has_series=True):
    rng = np.random.default_rng(0)
    age, site = rng.uniform(8, 30, SCAN_COUNT), np.arange(SCAN_COUNT) % 2
    shared = rng.normal(size=(SCAN_COUNT, 60, 1)) * (age / 20 + site)[:, None, None]
    signals = rng.normal(size=(SCAN_COUNT, 60, ROI_COUNT)) + shared
    signals[IS_UNCOVERED, :, -1] = 0
    scans = Scans.of(signals, age=age, site=site)
    return scans if has_series else scans.with_matrices(scans.connectivity())


@pytest.mark.parametrize("has_series", [True, False])
@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("name", ["correlation-lr", "tangent-lr"])
def test_steps_set_uncovered_edges_to_the_mean(name, steps, has_series):
    method, scans = make_method(name), make_scans(has_series)
    add_correction_steps(method, *steps)
    method.fold_steps.pretrain(method, scans)
    edges = method.get_corrected_features(scans)[:, IS_LAST_ROI_EDGE]
    assert np.ptp(edges[IS_UNCOVERED], axis=0).max() == 0
    assert edges[0] == pytest.approx(edges[~IS_UNCOVERED].mean(0), abs=0.02)
    if steps[0]:
        correlations = np.corrcoef(scans.age[~IS_UNCOVERED], edges[~IS_UNCOVERED].T)[0, 1:]
        assert np.abs(correlations).max() < 1e-4


def test_connectivity_steps_set_uncovered_edges_to_the_mean():
    method, scans = make_method("brainnetcnn"), make_scans()
    add_correction_steps(method, ["age"], "site")
    method.fold_steps.fit_on_fold(method, scans)
    edges = method.fold_steps.correct_scans(method, scans).connectivity()[:, -1, :-1]
    assert np.ptp(edges[IS_UNCOVERED], axis=0).max() == 0


def test_combat_equalizes_variance_of_observed_entries():
    rng = np.random.default_rng(0)
    site = np.repeat([0, 1], 400)
    features = rng.normal(size=(800, 6)) * (1 + site[:, None])
    uncovered = np.zeros((800, 4), bool)
    uncovered[:200] = True
    scans, method = Scans.of(np.zeros((800, 2, 4)), site=site), bench.Method()
    correction = ConfoundCorrection((), "site")
    correction.fit(method, features, scans, uncovered)
    corrected = correction.transform(method, features, scans, uncovered)
    assert float(corrected[200:400].std() / corrected[400:].std()) == pytest.approx(1, abs=0.05)


def test_has_imputed_edges_requires_steps_edges_and_uncovered_roi():
    method, pooled = make_method("tangent-lr"), make_method("fenet", readout="mean")
    scans = make_scans()
    assert not has_imputed_edges(method, scans)
    add_correction_steps(method, ["age"], "")
    add_correction_steps(pooled, ["age"], "")
    assert has_imputed_edges(method, scans)
    assert not has_imputed_edges(method, scans[~IS_UNCOVERED])
    assert not has_imputed_edges(pooled, scans)


@pytest.mark.parametrize(("adjust", "harmonise"), [(["age"], ""), (["site"], ""), ([], "site")])
def test_find_uncorrected_scans_agrees_with_the_correction(adjust, harmonise):
    rng = np.random.default_rng(0)
    sites = [*"aaabbbc", "A", "b", "c", "d", ""]
    scans = Scans.of(np.zeros((12, 2, 2)), site=sites, age=[*rng.normal(size=11), np.nan])
    features, method = rng.normal(size=(12, 5)), bench.Method()
    correction = ConfoundCorrection(tuple(adjust), harmonise)
    correction.fit(method, features[:7], scans[:7])
    is_unchanged = np.isclose(correction.transform(method, features[7:], scans[7:]), features[7:])
    (mask,) = find_uncorrected_scans(scans[:7], scans[7:], adjust, harmonise).values()
    assert mask.tolist() == is_unchanged.all(1).tolist()
    assert 0 < mask.sum() < 5


def make_blank_scans(scan_count, **covariates):
    return Scans.of(np.zeros((scan_count, 2, 2)), **covariates)


def fit_transform(correction, features, train_scans, test_scans=None, test_features=None):
    method = bench.Method()
    correction.fit(method, features, train_scans)
    if test_scans is None:
        test_scans, test_features = train_scans, features
    return correction.transform(method, test_features, test_scans)


def test_combat_matches_neurocombat():
    rng = np.random.default_rng(0)
    site, age = np.repeat([0, 1, 2], [6, 15, 30]), rng.normal(size=51)
    age += site
    shifts, scales = rng.normal(1, 1, (3, 40)), rng.uniform(0.5, 2, (3, 40))
    features = rng.normal(size=(51, 40)) * scales[site] + shifts[site]
    features += age[:, None] * rng.normal(size=40)
    covariates = pd.DataFrame({"site": site, "age": age})
    expected = neuroCombat(features.T, covariates, "site", continuous_cols=["age"])["data"].T
    inputs = features, np.eye(3)[site], age[:, None]
    actual = apply_combat(*inputs, fit_combat(*inputs))
    assert np.abs(actual - expected).max() < 1e-3
    assert np.abs(actual - features).max() > 1


def test_correction_matches_sklearn_regression_on_held_out_scans():
    rng = np.random.default_rng(0)
    site, age, features = np.arange(40) % 3, rng.normal(20, 5, 40), rng.normal(size=(40, 7))
    scans = make_blank_scans(
        40, site=site, age=age, tr=1.0 + (site == 2)
    )  # TR and site are collinear
    design = np.column_stack([age, site == 1, site == 2])
    explained = LinearRegression().fit(design[:30], features[:30]).predict(design[30:])
    correction = ConfoundCorrection(("age", "site", "tr"), "")
    actual = fit_transform(correction, features[:30], scans[:30], scans[30:], features[30:])
    assert actual == pytest.approx(features[30:] - explained + features[:30].mean(0))


def test_correction_harmonizes_borrowed_cohort_and_fits_slopes_without_it():
    rng = np.random.default_rng(0)
    source, age = np.repeat([0, 1], 50), rng.normal(size=100)
    features = rng.normal(size=(100, 30)) + (5 * source + np.where(source, -age, age))[:, None]
    scans = make_blank_scans(100, site="1", age=age, source=source)
    actual = fit_transform(ConfoundCorrection(("age",), "site"), features, scans)
    assert np.corrcoef(actual[:50, 0], age[:50])[0, 1] == pytest.approx(0, abs=1e-9)
    actual = fit_transform(ConfoundCorrection((), "site"), features, scans)
    assert actual[:50].mean() == pytest.approx(actual[50:].mean(), abs=0.05)


@given(st.lists(st.sampled_from(["a", "b", "c", ""]), min_size=2, max_size=12), st.integers(1, 4))
def test_correction_is_finite_and_skips_unseen_or_missing_values(sites, feature_count):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(len(sites), feature_count)), np.ones(len(sites))])
    ages = np.where(np.arange(len(sites)) % 3, rng.normal(size=len(sites)), np.nan)
    train_scans, unseen_scans = (
        make_blank_scans(len(sites), site=sites, age=ages),
        make_blank_scans(2, site=["z", ""]),
    )
    for correction in (
        ConfoundCorrection(("age", "site"), ""),
        ConfoundCorrection(("age",), "site"),
    ):
        actual = fit_transform(correction, features, train_scans)
        assert np.isfinite(actual).all()
        assert actual[:, -1] == pytest.approx(1)
        unseen_features = fit_transform(
            correction, features, train_scans, unseen_scans, features[:2]
        )
        assert unseen_features == pytest.approx(features[:2])
