"""Tests of the linear probe and its solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget
from bench.methods.probe import solvers, span
from bench.methods.probe.fitting import assign_inner_folds, fit_probe
from bench.methods.probe.heads import make_probe_head
from bench.methods.probe.solvers import PENALTIES, fit_logistic_path

MULTICLASS_TARGET, CONTINUOUS_TARGET = (
    MulticlassTarget("group", ("a", "b", "c")),
    ContinuousTarget("age"),
)


def make_binary_data(scan_count, feature_count, signal, seed=0, prevalence=0.5):
    rng = np.random.default_rng(seed)
    labels = (rng.random(scan_count) < prevalence).astype(int)
    x = rng.normal(size=(scan_count, feature_count)) + signal * labels[:, None] / feature_count**0.5
    return x / feature_count**0.5, labels


def make_multiclass_data(scan_count, feature_count, signal, seed=0, priors=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(priors), scan_count, p=priors)
    centers = rng.normal(size=(len(priors), feature_count)) * signal / feature_count**0.5
    return rng.normal(size=(scan_count, feature_count)) + centers[labels], labels


def scale_features(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0).sum())


@pytest.fixture(params=["full", "deflated"])
def compute_basis(request, monkeypatch):
    """Return a function that computes each type of basis, whatever the size of its input."""
    if request.param == "deflated":
        monkeypatch.setattr(span, "MAX_FULL_RANK", 0)
        monkeypatch.setattr(span, "BREAK_EVEN_RATIO", 0)
        monkeypatch.setattr(span, "LEADING_COMPONENT_COUNT", 4)
        # With few scans, the remainder has a far larger condition number than in a large cohort.
        monkeypatch.setattr(solvers, "MAX_ITERATIONS", 10_000)
        monkeypatch.setattr(solvers, "STEP_TOLERANCES", {"float32": 1e-6})

    def compute(x, weights=None):
        weights = np.ones(len(x)) if weights is None else weights
        basis = span.compute_basis(span.ScaledFeatures(x, False, weights))
        assert basis.is_orthogonal == (request.param == "full")
        return basis

    return compute


@pytest.mark.parametrize("feature_count", [5, 300])
@pytest.mark.parametrize(
    "target", [DEFAULT_TARGET, MULTICLASS_TARGET], ids=lambda target: target.type_name
)
def test_fit_logistic_path_matches_sklearn(feature_count, target, compute_basis):
    x, labels = (
        make_binary_data(60, feature_count, 2)
        if target is DEFAULT_TARGET
        else make_multiclass_data(60, feature_count, 1)
    )
    basis, no_folds = compute_basis(x), np.zeros((0, 60), bool)
    solutions, _ = fit_logistic_path(basis, make_probe_head(target).encode_labels(labels), no_folds)
    for penalty, solution in zip(PENALTIES.tolist(), solutions, strict=True):
        model = LogisticRegression(alpha=60 * penalty, tol=1e-10, max_iter=10_000)
        expected = model.fit(scale_features(x), labels).coef_
        error = np.linalg.norm(basis.to_feature_weights(solution) - expected)
        assert error < 5e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("feature_count", [5, 300])
def test_fit_ridge_path_matches_sklearn(feature_count, compute_basis):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, feature_count))
    x, y = scale_features(x), x[:, 0] + rng.normal(size=20) + 9
    basis, folds = compute_basis(x), np.arange(20) % 4 == np.arange(4)[:, None]
    solutions, scores = solvers.fit_ridge_path(basis, y[None], folds)
    tolerance = 1e-6 if basis.is_orthogonal else 2e-2  # a closed form, or iteration in float32

    def fit_sklearn_ridge(penalty, held_out_indices):
        """Return the coefficients, and the held-out predictions minus the training mean."""
        train = np.setdiff1d(np.arange(20), held_out_indices)
        model = Ridge(20 * penalty).fit(x[train], y[train])
        return model.coef_, (model.predict(x) - y[train].mean())[held_out_indices]

    held_out = np.flatnonzero(folds[1])
    for index in (0, 5, 12):
        penalty = float(PENALTIES[index])
        actual = basis.to_feature_weights(solutions[index])[0]
        np.testing.assert_allclose(actual, fit_sklearn_ridge(penalty, [])[0], atol=tolerance)
        np.testing.assert_allclose(
            scores[index, 0, held_out], fit_sklearn_ridge(penalty, held_out)[1], atol=tolerance
        )


def test_fit_logistic_path_treats_weight_as_repetition(compute_basis):
    x, labels = make_binary_data(40, 30, 2)
    counts = np.arange(40) % 3 + 1

    def fit_weights(x, labels, weights):
        basis = compute_basis(x, weights / weights.mean())
        solutions, _ = fit_logistic_path(basis, 1.0 * labels[None], np.zeros((0, len(x)), bool))
        return basis.to_feature_weights(solutions[6])

    expected = fit_weights(x.repeat(counts, 0), labels.repeat(counts), np.ones(counts.sum()))
    assert fit_weights(x, labels, counts) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("fit_path", [fit_logistic_path, solvers.fit_ridge_path])
def test_fit_path_is_finite_for_degenerate_features(fit_path, value, compute_basis):
    x = value * np.outer(np.arange(20.0), np.ones(10))  # of rank 0 or 1
    folds = np.arange(20) % 4 == np.arange(4)[:, None]
    solutions, scores = fit_path(compute_basis(x), 1.0 * (np.arange(20) > 6)[None], folds)
    assert np.isfinite(solutions).all()
    assert np.isfinite(scores).all()
    assert (np.abs(scores).max() > 1e-9) == bool(value)


@pytest.mark.parametrize("fit_path", [fit_logistic_path, solvers.fit_ridge_path])
def test_deflated_basis_matches_full_basis_with_default_iteration_limit(fit_path, monkeypatch):
    x, labels = make_binary_data(600, 1500, 2)
    features = span.ScaledFeatures(x, False, np.ones(600))
    arguments = 1.0 * labels[None], np.arange(600) % 2 == np.arange(2)[:, None]
    _, expected = fit_path(span.compute_basis(features), *arguments)
    monkeypatch.setattr(span, "MAX_FULL_RANK", 0)
    monkeypatch.setattr(span, "BREAK_EVEN_RATIO", 0)
    _, actual = fit_path(span.compute_basis(features), *arguments)
    assert 0 < (np.abs(actual - expected).max(-1) / expected.std(-1)).max() < 0.05


def make_labelled(labels, source=0):
    scans = Scans.of(np.zeros((len(labels), 1, 1)), source=source)
    return Labelled(scans, labels, np.arange(len(labels)))


def fit_probe_on_arrays(x, labels, validation=None, source=0, group_count=1, **options):
    held_out = validation and ([validation[0]], make_labelled(validation[1]))
    return fit_probe(np.hsplit(x, group_count), make_labelled(labels, source), held_out, **options)


def compute_outputs(fitted, x):
    return x @ fitted["weight"] + fitted["bias"]


@pytest.mark.parametrize("prevalence", [0.5, 0.3])
def test_fit_probe_is_calibrated_under_strong_penalty(prevalence):
    predicted, observed = [], []
    for seed in range(8):
        x, labels = make_binary_data(1150, 1000, 2.4, seed, prevalence)
        fitted = fit_probe_on_arrays(x[:150], labels[:150])
        predicted.append(expit(compute_outputs(fitted, x[150:])))
        observed.append(labels[150:])
    predicted, observed = np.concatenate(predicted), np.concatenate(observed)
    assert predicted.std() > 0.12
    errors = np.bincount((10 * predicted).astype(int), observed - predicted)
    assert np.abs(errors).sum() / len(predicted) < 0.05  # the expected calibration error


def test_fit_probe_is_calibrated_for_multiclass_target():
    predicted, observed = [], []
    for seed in range(6):
        x, labels = make_multiclass_data(1150, 600, 2.2, seed)
        fitted = fit_probe_on_arrays(x[:150], labels[:150], target=MULTICLASS_TARGET)
        predicted.append(softmax(compute_outputs(fitted, x[150:]), axis=1).ravel())
        observed.append(np.eye(3)[labels[150:]].ravel())
    predicted, observed = np.concatenate(predicted), np.concatenate(observed)
    assert predicted.std() > 0.2
    errors = np.bincount((10 * predicted).astype(int), observed - predicted)
    assert np.abs(errors).sum() / len(predicted) < 0.05


@pytest.mark.parametrize("rare_count", [0, 1])
def test_fit_probe_is_calibrated_with_rare_class(rare_count):
    x, labels = make_multiclass_data(240, 200, 0, priors=(0.5, 0.5))  # no signal
    labels[:rare_count] = 2
    fitted = fit_probe_on_arrays(x[:40], labels[:40], target=MULTICLASS_TARGET)
    predicted = softmax(compute_outputs(fitted, x[40:]), axis=1)
    assert predicted[:, 2].mean() < 0.05
    assert predicted[:, 0].std() < 0.15


def test_fit_probe_regresses_redundant_groups_in_any_unit():
    rng = np.random.default_rng(0)
    age = rng.normal(20, 5, 300)
    x = age[:, None] + rng.normal(0, 2, (300, 4))
    years = compute_outputs(
        fit_probe_on_arrays(x[:100], age[:100], group_count=2, target=CONTINUOUS_TARGET), x[100:]
    )
    assert np.abs(years - age[100:]).mean() < 1
    rescaled = compute_outputs(
        fit_probe_on_arrays(x[:100], age[:100] * 1e-6, group_count=2, target=CONTINUOUS_TARGET),
        x[100:],
    )
    np.testing.assert_allclose(rescaled * 1e6, years)


def test_fit_probe_breaks_ties_by_stronger_penalty():
    x, labels = make_binary_data(80, 10, 30)  # every penalty separates the classes
    difference = x[:40][labels[:40] == 1].mean(0) - x[:40][labels[:40] == 0].mean(0)
    for validation in (None, (x[40:], labels[40:])):
        weight = fit_probe_on_arrays(x[:40], labels[:40], validation)["weight"]
        cosine = weight @ difference / np.linalg.norm(weight) / np.linalg.norm(difference)
        assert cosine > 1 - 1e-6  # the infinite-penalty limit


def compute_borrowing_aucs(primary_count, seed, relabel=None):
    """Return the AUC without and with 300 borrowed scans whose mean is shifted."""
    x, labels = make_binary_data(primary_count + 700, 200, 2, seed)
    x[primary_count : primary_count + 300] += 3
    scan_count, source = primary_count + 300, np.repeat([0, 1], [primary_count, 300])
    if relabel:
        labels[primary_count:scan_count] = relabel(labels[primary_count:scan_count])
    fits = (
        fit_probe_on_arrays(x[:primary_count], labels[:primary_count]),
        fit_probe_on_arrays(x[:scan_count], labels[:scan_count], source=source),
    )
    return [
        roc_auc_score(labels[scan_count:], compute_outputs(fitted, x[scan_count:]))
        for fitted in fits
    ]


def test_fit_probe_gains_from_borrowed_labels():
    baseline, with_borrowed = np.mean(
        [compute_borrowing_aucs(12, seed) for seed in range(4)], axis=0
    )
    assert with_borrowed > baseline + 0.1


@pytest.mark.parametrize("relabel", [np.random.default_rng(0).permutation, np.logical_not])
def test_fit_probe_downweights_misleading_borrowed_labels(relabel):
    baseline, with_borrowed = np.mean(
        [compute_borrowing_aucs(120, seed, relabel) for seed in range(4)], axis=0
    )
    assert with_borrowed > baseline - 0.015


@pytest.mark.parametrize("with_validation", [False, True])
def test_fit_probe_uses_primary_prevalence_as_prior(with_validation):
    primary, primary_labels = make_binary_data(700, 100, 1.5, seed=1, prevalence=0.2)
    secondary, secondary_labels = make_binary_data(300, 100, 1.5, seed=2, prevalence=0.7)
    x, labels = (
        np.concatenate([primary[:100], secondary + 1]),
        np.concatenate([primary_labels[:100], secondary_labels]),
    )
    validation = (primary[100:200], primary_labels[100:200]) if with_validation else None
    fitted = fit_probe_on_arrays(x, labels, validation, source=np.repeat([0, 1], [100, 300]))
    predicted = expit(compute_outputs(fitted, primary[200:]))
    assert predicted.mean() == pytest.approx(primary_labels[:100].mean(), abs=0.05)
    assert roc_auc_score(primary_labels[200:], predicted) > 0.75


def test_fit_probe_predicts_prevalence_for_constant_features():
    fitted = fit_probe_on_arrays(np.ones((8, 3)), np.array([0, 0, 0, 0, 0, 0, 1, 1]))
    assert expit(fitted["weight"].sum() + fitted["bias"]) == pytest.approx(0.25)


@pytest.mark.parametrize("by_column", [False, True])
def test_fit_probe_is_independent_of_block_size(by_column, monkeypatch):
    x, labels = make_binary_data(80, 300, 3)
    args = x[:50], labels[:50], (x[50:], labels[50:])
    expected = fit_probe_on_arrays(*args, by_column=by_column)
    monkeypatch.setattr("bench.core.arrays.BLOCK_ENTRIES", 350)
    for name, actual in fit_probe_on_arrays(*args, by_column=by_column).items():
        np.testing.assert_allclose(actual, expected[name], rtol=1e-7, atol=1e-7)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1)), min_size=2, max_size=30))
def test_assign_inner_folds_respects_groups_and_classes(scans):
    groups, labels = np.array(scans).T
    folds = assign_inner_folds(labels, groups, make_probe_head(DEFAULT_TARGET))
    min_class_size = min(len(set(groups[labels == label])) for label in (0, 1))
    assert len(folds) == (min(5, min_class_size) if min_class_size > 1 else 0)
    for held_out in folds:
        assert set(labels[~held_out]) == {0, 1}
        assert set(groups[held_out]).isdisjoint(groups[~held_out])


@given(
    target=st.sampled_from([DEFAULT_TARGET, MULTICLASS_TARGET, CONTINUOUS_TARGET]),
    primary_count=st.integers(2, 9),
    borrowed_count=st.sampled_from([0, 1, 12]),
    feature_count=st.sampled_from([1, 30]),
    scale=st.sampled_from([0, 1]),
)
def test_fit_probe_is_finite_for_minimal_inputs(
    target, primary_count, borrowed_count, feature_count, scale
):
    x = scale * np.random.default_rng(0).normal(
        size=(primary_count + borrowed_count, feature_count)
    )
    labels, source = (
        np.arange(len(x)) % max(2, target.outputs),
        np.repeat([0, 1], [primary_count, borrowed_count]),
    )
    fitted = fit_probe_on_arrays(x, labels, source=source, target=target)
    assert np.isfinite(compute_outputs(fitted, x)).all()
