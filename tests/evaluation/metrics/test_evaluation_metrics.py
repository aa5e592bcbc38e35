"""Tests of the metrics, their jackknife arrays and the covariate matching."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

import bench
from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget
from bench.evaluation.metrics import binary, multiclass, regression
from bench.evaluation.metrics.base import FoldPredictions, Metric, SeedPredictions, score_each_fold
from bench.evaluation.metrics.binary import compute_auc
from bench.evaluation.metrics.jackknife import compute_influence, safe_divide, sum_terms
from bench.evaluation.metrics.matching import CovariateModel
from bench.evaluation.metrics.registry import get_scoring

MULTICLASS_TARGET, CONTINUOUS_TARGET = (
    MulticlassTarget("group", ("a", "b", "c")),
    ContinuousTarget("score"),
)


@given(st.integers(0, 10**6), st.integers(4, 80), st.sampled_from([0.1, 0.5, 0.75]))
def test_binary_metrics_match_scikit_learn(seed, subject_count, threshold):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 1, rng.integers(2, size=subject_count)]
    probabilities = rng.integers(11, size=subject_count + 2) / 10
    sites = rng.integers(3, size=subject_count + 2)
    sites[:2] = 0
    pairs = [
        (np.sign(probabilities[i] - probabilities[j]) + 1) / 2
        for i in np.flatnonzero(labels)
        for j in np.flatnonzero(1 - labels)
        if sites[i] == sites[j]
    ]
    expected = {
        "acc": metrics.accuracy_score(labels, probabilities > threshold),
        "auc": metrics.roc_auc_score(labels, probabilities),
        "recall": metrics.recall_score(labels, probabilities > threshold),
        "f1": metrics.f1_score(labels, probabilities > threshold),
        "within_site_auc": np.mean(pairs),
        "balanced_acc": metrics.balanced_accuracy_score(labels, probabilities > threshold),
        "specificity": metrics.recall_score(labels, probabilities > threshold, pos_label=0),
        "brier": metrics.brier_score_loss(labels, probabilities),
    }
    assert get_scoring(DEFAULT_TARGET).compute_scores(
        labels, probabilities, sites, threshold
    ) == pytest.approx({name: 100 * value for name, value in expected.items()})


def test_within_site_auc_is_at_chance_for_site_only_predictions():
    sites, labels = np.repeat([0, 1], 10), np.array([0] * 8 + [1] * 2 + [0] * 2 + [1] * 8)
    assert compute_auc(labels, sites / 2) == 0.8
    assert compute_auc(labels, sites / 2, sites) == 0.5
    assert np.isnan(compute_auc(np.zeros(5), np.arange(5.0)))


def draw_fold(rng, target, size):
    sites = rng.integers(3, size=size)
    if isinstance(target, ContinuousTarget):
        return rng.normal(size=size), rng.normal(size=size), sites
    labels = np.arange(size) % target.outputs
    probabilities = rng.integers(1, 6, size=(size, target.outputs)).astype(float)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return labels, probabilities if target.prediction_shape else probabilities[:, 1], sites


def make_seed_predictions(target, *folds):
    return SeedPredictions(
        [FoldPredictions(target, *fold, np.zeros_like(fold[2])) for fold in folds]
    )


@given(
    st.integers(0, 10**6), st.sampled_from([DEFAULT_TARGET, MULTICLASS_TARGET, CONTINUOUS_TARGET])
)
def test_jackknife_array_matches_leave_one_out_scores(seed, target):
    fold, scoring = draw_fold(np.random.default_rng(seed), target, 12), get_scoring(target)
    pooled_names = (scoring.matched_metric, "r2", "ppv", "npv")  # their arrays are linearized
    names = [name for name in scoring.all_metrics if name not in pooled_names]
    rescored = [
        scoring.compute_scores(*(np.delete(column, index, axis=0) for column in fold), names=names)
        for index in range(12)
    ]
    for name in names:
        (values,) = scoring.all_metrics[name].compute_jackknife(make_seed_predictions(target, fold))
        expected = [scores[name] for scores in rescored]
        assert values[1:].tolist() == pytest.approx(expected, nan_ok=True, abs=1e-6)


@given(st.integers(0, 10**6))
def test_compute_influence_matches_delong_variance(seed):
    labels, scores, _ = fold = draw_fold(np.random.default_rng(seed), DEFAULT_TARGET, 31)
    (values,) = (
        get_scoring(DEFAULT_TARGET)
        .metrics["auc"]
        .compute_jackknife(make_seed_predictions(DEFAULT_TARGET, fold))
    )
    concordance = 50 * (1 + np.sign(scores[labels == 1, None] - scores[labels == 0]))
    expected = sum(
        concordance.mean(axis).var(ddof=1) / concordance.shape[1 - axis] for axis in (0, 1)
    )
    assert (compute_influence(values, labels) ** 2).sum() == pytest.approx(expected)


def test_compute_influence_is_nan_for_singleton_stratum():
    influences = compute_influence(np.array([1.0, 2, 3, 4]), np.array([0, 0, 1]))
    assert np.isnan(influences).tolist() == [False, False, True]


@given(st.integers(0, 10**6))
def test_r2_averages_to_pooled_r2(seed):
    rng = np.random.default_rng(seed)
    folds = [draw_fold(rng, CONTINUOUS_TARGET, size) for size in (5, 8, 13)]
    labels, predictions, _ = map(np.concatenate, zip(*folds, strict=True))
    values = (
        get_scoring(CONTINUOUS_TARGET)
        .metrics["r2"]
        .compute_jackknife(make_seed_predictions(CONTINUOUS_TARGET, *folds))
    )
    assert np.mean([fold_values[0] for fold_values in values]) == pytest.approx(
        metrics.r2_score(labels, predictions)
    )


def test_pair_auc_detects_indistinguishable_classes():
    labels = np.arange(30) % 3
    predictions = np.where(labels[:, None] == 0, [0.8, 0.1, 0.1], [0.2, 0.4, 0.4])
    scoring = get_scoring(MULTICLASS_TARGET)
    scores = scoring.compute_scores(labels, predictions, names=["macro_auc", *scoring.pair_metrics])
    assert scores == pytest.approx(
        {"macro_auc": 250 / 3, "auc_a_vs_b": 100, "auc_a_vs_c": 100, "auc_b_vs_c": 50}
    )


def compute_matched_score(target, labels, predictions, **covariates):
    zeros, scoring = np.zeros(len(labels), dtype=int), get_scoring(target)
    model = CovariateModel(covariates, labels, zeros)
    seed = replace(
        make_seed_predictions(target, (labels, predictions, zeros)),
        get_covariate_model=lambda: model,
    )
    return scoring.diagnostic_metrics[scoring.matched_metric].compute_jackknife(seed)[0][0]


def test_matched_auc_equals_auc_without_covariates():
    labels, scores, _ = draw_fold(np.random.default_rng(0), DEFAULT_TARGET, 41)
    assert compute_matched_score(DEFAULT_TARGET, labels, scores) == pytest.approx(
        100 * compute_auc(labels, scores)
    )


@pytest.mark.parametrize(
    "target",
    [DEFAULT_TARGET, MULTICLASS_TARGET, CONTINUOUS_TARGET],
    ids=lambda target: target.type_name,
)
def test_matched_metric_removes_confound_and_retains_signal(target):
    rng, scoring = np.random.default_rng(0), get_scoring(target)
    labels = draw_fold(rng, target, 6000)[0]
    age, signal = labels + rng.normal(size=(2, len(labels)))
    tolerance = 0.03 * scoring.scale

    def to_predictions(values):
        return softmax(np.outer(values, [-1, 0, 1]), axis=1) if target.prediction_shape else values

    assert scoring.compute_scores(labels, to_predictions(age))[scoring.primary_metric] > (
        scoring.chance_level + 5 * tolerance
    )
    confounded = compute_matched_score(target, labels, to_predictions(age), age=age)
    assert confounded == pytest.approx(scoring.chance_level, abs=tolerance)
    independent = compute_matched_score(target, labels, to_predictions(signal), age=age)
    assert independent > scoring.chance_level + 5 * tolerance


def test_matched_auc_is_nan_for_single_class_sites():
    labels = np.arange(80) % 2
    site = np.array(["A", "B"])[labels]
    assert np.isnan(compute_matched_score(DEFAULT_TARGET, labels, labels * 1.0, site=site))


def test_partial_r_equals_within_site_r():
    labels, predictions, sites = draw_fold(np.random.default_rng(0), CONTINUOUS_TARGET, 50)
    expected = get_scoring(CONTINUOUS_TARGET).compute_scores(labels, predictions, sites)[
        "within_site_r"
    ]
    partial_r = compute_matched_score(
        CONTINUOUS_TARGET, labels, predictions, site=sites.astype(str)
    )
    assert partial_r == pytest.approx(expected)


@pytest.mark.parametrize(
    ("module", "labels", "classes"),
    [
        pytest.param(binary, np.arange(40) % 4 == 0, None, id="binary"),
        pytest.param(multiclass, np.arange(40) % 3, "0,1,2", id="multiclass"),
        pytest.param(regression, np.arange(40) / 4, "none", id="regression"),
    ],
)
def test_registered_metric_appears_in_tables(module, labels, classes, monkeypatch, request):
    def compute_mean_label(fold):
        return safe_divide(sum_terms(fold.labels), sum_terms(np.ones(len(fold.labels))))

    metric = Metric("Mean label", score_each_fold(compute_mean_label), 0, np.inf, decimals=2)
    monkeypatch.setitem(module.METRICS, "mean_label", metric)
    get_scoring.cache_clear()  # a `Scoring` caches its metrics
    request.addfinalizer(get_scoring.cache_clear)
    cohort = bench.make_cohort(make_small_cohort().scans.signals, labels * 1, classes=classes)
    bench.run("majority", cohort, seeds=1, folds=2, **SERIAL)
    row = bench.table().set_index("metric").loc["mean_label"]
    assert row["mean"] == pytest.approx(labels.mean(), abs=1e-3)
    text = bench.format_table(metrics="mean_label")
    assert "Mean label" in text
    assert f"{row['mean']:.2f}" in text
