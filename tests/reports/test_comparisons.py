"""Confidence intervals and paired differences."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort
from report_helpers import ONE_SEED, replace_predictions, simulate_results
from simulation import publish_row

import bench
from bench.reports.comparisons import estimate_difference, estimate_mean


@pytest.mark.parametrize("is_published", [False, True])
def test_estimate_mean_gives_perfect_scores_nonzero_interval(is_published):
    result = replace_predictions(simulate_results(0.0)[0], lambda labels: labels * 1.0)
    if is_published:
        result = publish_row(result)
    estimate = estimate_mean(result, "auc")
    assert 90 < estimate.low < 96
    assert estimate.high == 100
    assert estimate_difference(result, 50.0, "auc").p_value > 0
    assert estimate_difference(result, result, "auc").p_value == 1


def test_estimate_mean_clips_interval_to_metric_range():
    bench.run("tangent-lr,majority", make_small_cohort(effect=1.5), **ONE_SEED)
    table = bench.table()
    assert table["ci_high"].max() == 100
    assert table["ci_low"].min() == 0
    assert (table["ci_low"] <= table["mean"] + 1e-9).all()


def test_compare_pairs_folds_and_uses_subjects_as_units(baseline_directory, baseline_results):
    aucs = {name: result.scores["auc"] for name, result in baseline_results.items()}
    comparisons = bench.compare(baseline_directory, against="confounds").set_index("method")
    row = comparisons.loc["tangent-lr"]
    assert row["difference"] == pytest.approx((aucs["tangent-lr"] - aucs["confounds"]).mean())
    assert (row["units"], row["test"]) == (120, "subjects")


def test_compare_skips_configurations_with_different_folds():
    cohort = make_small_cohort()
    bench.run("tangent-lr", cohort, folds=2, **ONE_SEED)
    bench.run("correlation-lr", cohort, folds=3, **ONE_SEED)
    bench.run("confounds", cohort, folds=2, shuffle_labels=True, **ONE_SEED)
    assert bench.compare().empty
    table = bench.format_table()
    assert "? too few fits to compare AUC" in table
    assert "≈" not in table
    assert "Labels were shuffled" in table


def test_compare_uses_sites_as_units_under_site_protocol():
    cohort = make_small_cohort(subject_count=120, roi_count=16, effect=0.9)
    is_moved = (np.arange(120) < 20) & (cohort.labels == 0)
    sites = np.where(is_moved, "Controls only", cohort.scans.site)
    cohort = replace(cohort, scans=replace(cohort.scans, site=sites))
    scores = bench.run("correlation-lr,tangent-lr", cohort, protocol="site", seeds=2, **SERIAL)
    assert len(scores) == 2 * 2 * 4
    assert bench.compare()["units"].tolist() == [3]
    assert "sites with one class have no AUC: Controls only" in bench.format_table()
    by_site = bench.site_table().query("method == 'tangent-lr' and metric == 'auc'")["mean"]
    by_fold = scores.query("method == 'tangent-lr'").groupby("fold")["auc"].mean()
    np.testing.assert_allclose(by_site, by_fold)
