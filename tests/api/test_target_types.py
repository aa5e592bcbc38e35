"""Multiclass and regression targets in every command."""

import numpy as np
import pytest
from sklearn import metrics

import bench
from bench import BenchError
from bench.datasets.targets import ContinuousTarget, MulticlassTarget
from bench.evaluation.metrics.registry import get_scoring

THRESHOLDS = {"subtype": ("macro_auc", 85, 62), "score": ("r", 0.6, 0.3)}
QUICK = {"dataset": "synthetic", "seeds": 1, "folds": 2, "labels": 1, "jobs": 1}


def test_multiclass_metrics_match_sklearn():
    random = np.random.default_rng(0)
    labels, probabilities = random.integers(3, size=60), random.dirichlet(np.ones(3), 60)
    scoring = get_scoring(MulticlassTarget("dx", ("a", "b", "c")))
    scores = scoring.compute_scores(labels, probabilities, np.zeros(60, int), 0.5)
    predicted_labels = probabilities.argmax(axis=1)
    expected = {
        "acc": metrics.accuracy_score(labels, predicted_labels),
        "balanced_acc": metrics.balanced_accuracy_score(labels, predicted_labels),
        "macro_f1": metrics.f1_score(labels, predicted_labels, average="macro"),
        "macro_auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
    }
    assert {name: scores[name] / 100 for name in expected} == pytest.approx(expected)


def test_regression_metrics_match_sklearn():
    random = np.random.default_rng(0)
    sites = np.arange(60) % 2
    true = 10 * sites + random.normal(size=60)
    predicted = 10 * sites + random.normal(size=60)
    scores = get_scoring(ContinuousTarget("age")).compute_scores(true, predicted, sites, 0.5)
    assert scores["r"] == pytest.approx(np.corrcoef(true, predicted)[0, 1])
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(true, predicted))
    assert scores["r2"] == pytest.approx(metrics.r2_score(true, predicted))
    assert abs(scores["within_site_r"]) < 0.3 < 0.9 < scores["r"]


@pytest.mark.parametrize("target", THRESHOLDS)
def test_run_detects_effect_but_not_shuffled_labels(target, tmp_path):
    metric, min_score, max_chance_score = THRESHOLDS[target]
    options = {**QUICK, "target": target, "results": tmp_path}
    assert bench.run("tangent-lr", **options)[metric].mean() > min_score
    assert bench.run("tangent-lr", shuffle_labels=True, **options)[metric].mean() < max_chance_score


@pytest.mark.parametrize(
    ("target", "metric", "max_chance_score"), [("age", "r", 0.3), ("sex", "auc", 65)]
)
def test_confounds_method_does_not_read_target(target, metric, max_chance_score, tmp_path):
    fits = bench.run("confounds", target=target, results=tmp_path, **QUICK)
    assert fits[metric].mean() < max_chance_score


@pytest.mark.parametrize("target", THRESHOLDS)
def test_options_and_outputs_accept_target(target, tmp_path):
    options = {**QUICK, "target": target, "results": tmp_path}
    bench.run("majority,confounds,tangent-lr", **options)
    bench.run("tangent-lr", adjust="motion", harmonise="site", **options)
    bench.run("tangent-lr", permutations=2, **options)
    bench.run("tangent-lr", **options | {"protocol": "site", "folds": None})
    bench.run("tangent-lr", only_sites="West", borrow="synthetic", **options)
    bench.run(
        "tangent-lr",
        exclude_sites="West",
        test_on="synthetic[only-sites=West]",
        **options | {"folds": None},
    )
    table = bench.format_table(tmp_path)
    assert all(word in table for word in ("borrow", "adjust", "ermut", "trained"))
    assert "nan" not in table.lower()
    page = bench.report(tmp_path, tmp_path / "report.html").read_text()
    assert "patients" not in page
    assert len(bench.export(tmp_path)) >= 120


@pytest.mark.parametrize("target", THRESHOLDS)
def test_saved_model_predicts_and_explains_target(target, tmp_path):
    cohort = bench.load_cohort("synthetic", target=target)
    assert f"predicts {target}" in repr(bench.fit("tangent-lr", cohort[:80], tmp_path / "model"))
    predicted = bench.predict(tmp_path / "model", "synthetic", target=target)
    metric, min_score, _ = THRESHOLDS[target]
    assert len(predicted) == 120
    assert predicted.attrs["scores"][metric] > min_score
    important = bench.explain(tmp_path / "model", tmp_path / "why")["roi"][:2]
    planted = (0, 4, 9, 15) if target == "score" else (0, 5, 10, 2, 7, 13, 3, 8, 14)
    assert set(important) <= {f"ROI_{roi:02d}" for roi in planted}


def test_binary_method_is_skipped_for_regression(tmp_path):
    class ConstantMethod(bench.Method):
        def fit(self, train, validation=None):
            pass

        def predict_proba(self, scans):
            return np.full(len(scans), 0.5)

    bench.run([ConstantMethod, "majority"], target="score", results=tmp_path, **QUICK)
    assert "cannot predict a continuous" in bench.format_table(tmp_path)


def test_adjust_rejects_target(tmp_path):
    with pytest.raises(BenchError, match="is the target"):
        bench.run("tangent-lr", target="age", adjust="age", results=tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("estimator", "target", "min_score"),
    [(bench.FENetClassifier, "subtype", 0.8), (bench.FENetRegressor, "score", 0.4)],
)
def test_estimators_learn_multiclass_and_regression(estimator, target, min_score):
    cohort = bench.load_cohort("synthetic", target=target)
    x, y = cohort.scans.signals, cohort.labels
    assert estimator(epochs=2).fit(x[:90], y[:90]).score(x[90:], y[90:]) > min_score


def test_run_detects_rare_class(tmp_path):
    random = np.random.default_rng(0)
    classes = np.repeat(["common", "other", "rare"], [150, 120, 30])
    series = random.normal(size=(300, 40, 6))
    series[classes == "rare", :, 0] += 0.25 * series[classes == "rare", :, 1]
    cohort = bench.make_cohort(series, classes, target="dx")
    fits = bench.run("correlation-lr", cohort, seeds=1, jobs=1, results=tmp_path)
    assert fits["recall_rare"].mean() > 55
    assert "most exceeds its prevalence" in bench.format_table(tmp_path)
