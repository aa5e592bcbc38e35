"""Chance lines, confidence intervals and axes of the studies' figures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import make_small_cohort
from report_helpers import ONE_SEED, TWO_FITS

import bench
from bench.evaluation.studies.base import MAIN_STUDY
from bench.reports.plotting.studies import plot_intervals, plot_learning_curves
from bench.storage.store import read_results

RESULTS_DIRECTORY = Path("results/runs")


def get_first_interval(axis):
    return axis.collections[0].get_segments()[0][:, 0]


@pytest.mark.parametrize(
    ("patient_count", "metric_name", "chance_score"),
    [(10, "balanced_acc", 50), (25, "acc", 100 * 30 / 55)],
)
def test_plot_intervals_draws_chance_and_interval(patient_count, metric_name, chance_score):
    cohort = make_small_cohort(subject_count=60)
    cohort = cohort[(cohort.labels == 0) | (np.arange(60) < 2 * patient_count)]
    bench.run("correlation-lr", cohort, **ONE_SEED)
    axis = plot_intervals(read_results(RESULTS_DIRECTORY), MAIN_STUDY).axes[0]
    assert axis.get_lines()[-1].get_xdata()[0] == pytest.approx(chance_score)
    expected = bench.table().set_index("metric").loc[metric_name, ["ci_low", "ci_high"]]
    assert get_first_interval(axis) == pytest.approx(expected.tolist())


@pytest.mark.usefixtures("skip_figure_export")
def test_plot_intervals_draws_interval_of_single_test_set():
    bench.study("transfer", "synthetic", "correlation-lr", **ONE_SEED)
    results = read_results(RESULTS_DIRECTORY, "transfer")
    external = next(result for result in results if result.identity.protocol == "external")
    axis = plot_intervals([external], MAIN_STUDY).axes[1]
    low, high = get_first_interval(axis)
    assert axis.get_xlabel() == "AUC (%) with 95% CI"
    assert high - low > 1


def test_plot_intervals_omits_interval_label_for_single_fold(baseline_results):
    result = baseline_results["tangent-lr"]
    single_fold = replace(result, fits=result.fits[:1])
    assert plot_intervals([single_fold], MAIN_STUDY).axes[1].get_xlabel() == "AUC (%)"


def test_plot_learning_curves_separates_source_only_control():
    cohort = make_small_cohort(subject_count=100)
    bench.run("correlation-lr", cohort[:20], borrow=cohort[20:], **TWO_FITS)
    axis = plot_learning_curves(read_results(RESULTS_DIRECTORY), MAIN_STUDY).axes[0]
    *curves, _chance_line = axis.get_lines()
    assert len({curve.get_marker() for curve in curves}) == len(curves) == 3
    axis.set_xlim(0, 100)
    (count_axis,) = axis.child_axes
    count_axis.apply_aspect()
    assert count_axis.get_xlim() == pytest.approx((0, 10))
