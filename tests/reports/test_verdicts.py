"""Significance tests against chance, the highest score and confounding."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import SERIAL
from report_helpers import ONE_SEED, make_large_cohort, parse_markdown_row, simulate_results
from simulation import publish_row, select_seeds

import bench
from bench.reports import verdicts as verdicts_module
from bench.reports.verdicts import compute_verdicts
from bench.storage import documents
from bench.storage.records import StoredFit


class ConstantMethod(bench.Method):
    def fit(self, train, validation=None):
        pass

    def predict_proba(self, scans):
        return np.full(len(scans), 0.5)


def make_confounded_cohort(has_true_signal):
    """Return a cohort in which age predicts the label and modulates one connection."""
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    age = 30 + 5 * (rng.normal(size=200) + 1.5 * labels)
    signals = rng.normal(size=(200, 80, 6))
    signals[..., 0] += (age[:, None] - 33) / 10 * signals[..., 1]
    signals[..., 2] += has_true_signal * 0.4 * labels[:, None] * signals[..., 3]
    return bench.make_cohort(signals, labels, age=age)


def test_verdicts_separate_methods_in_quick_run_on_synthetic():
    bench.run("fenet-plus,confounds,a-gcl", "synthetic", quick=True, seeds=1, **SERIAL)
    comparisons = bench.compare(against="fenet-plus")
    assert set(comparisons["test"]) == {"subjects"}
    assert (comparisons["p_holm"] < 0.05 / 190).all()  # Bonferroni for all pairs of 20 methods
    assert "≈" not in bench.format_table()


def test_compute_verdicts_is_inconclusive_with_too_few_fits():
    (best,) = simulate_results(1.5)
    weaker = replace(best, fits=[replace(best.fits[0], probabilities=[0.5] * 24), *best.fits[1:]])
    incomplete = replace(weaker, fits=weaker.fits[:5])
    verdicts = compute_verdicts([best, weaker, incomplete])
    assert (verdicts[weaker].is_tied, verdicts[weaker].is_inconclusive) == (True, False)
    assert (verdicts[incomplete].is_tied, verdicts[incomplete].is_inconclusive) == (False, True)
    published = [publish_row(result) for result in select_seeds([best, weaker], 1)]
    assert compute_verdicts(published)[published[1]].is_inconclusive


def test_compute_verdicts_reports_no_tie_if_fold_interval_excludes_zero():
    results = [publish_row(result) for result in simulate_results(*np.linspace(2, 0, 18))]
    verdicts = compute_verdicts(results).values()
    nonsignificant = [verdict for verdict in verdicts if verdict.difference.p_value >= 0.05]
    assert {verdict.is_tied for verdict in nonsignificant} == {True, False}
    assert all(verdict.is_tied == (verdict.difference.high >= 0) for verdict in nonsignificant)


def test_compute_verdicts_tests_each_cohort_separately():
    strong, weak = simulate_results(2.0, 0.5)
    other_cohort = replace(weak.metadata.cohort, name="other")
    weak = replace(weak, metadata=replace(weak.metadata, cohort=other_cohort))
    assert [verdict.is_highest for verdict in compute_verdicts([strong, weak]).values()] == [1, 1]


def test_format_table_computes_verdicts_once(baseline_directory, monkeypatch):
    calls, compare = [], verdicts_module.compare_with_highest

    def record_call(results):
        calls.append(results)
        return compare(results)

    monkeypatch.setattr(verdicts_module, "compare_with_highest", record_call)
    bench.format_table(baseline_directory)
    assert len(calls) == 1


@pytest.mark.parametrize("has_true_signal", [False, True])
def test_verdicts_detect_confounding_without_confounds_results(has_true_signal):
    bench.run("correlation-lr", make_confounded_cohort(has_true_signal), seeds=1, **SERIAL)
    lower_bounds = bench.table().set_index("metric")["ci_low"]
    assert lower_bounds["auc"] > 65
    assert (lower_bounds["matched_auc"] > 50) == has_true_signal
    table = bench.format_table()
    assert ("‡" in table) == (not has_true_signal)
    assert "compares subjects of similar age;" in table


def test_verdicts_flag_method_that_only_outperforms_below_chance_confounds():
    bench.run([ConstantMethod, "confounds", "tangent-lr"], make_large_cohort(), **ONE_SEED)
    # In a matched cohort, covariate effects in the training fold are reversed in the test fold.
    for path in Path("results/runs").glob("*confounds*/*.gz"):
        fit = documents.load_record(path, StoredFit)
        anticorrelated = [
            0.5 - 0.1 * label + 0.2 * (index % 3 == 0) for index, label in enumerate(fit.labels)
        ]
        documents.save_record(path, replace(fit, probabilities=anticorrelated))
    comparison = bench.compare(against="confounds").set_index("method").loc["ConstantMethod"]
    assert comparison["p_holm"] < 0.05 < comparison["difference"]
    table = bench.format_table()
    assert "‡" in parse_markdown_row(table, "ConstantMethod")["synthetic AUC"]
    assert "‡" not in parse_markdown_row(table, "Tangent LR")["synthetic AUC"]
    assert "ConstantMethod on synthetic: 5 fits gave constant predictions" in table
