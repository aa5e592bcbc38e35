"""Warnings about covariates that predict the label."""

import numpy as np
import pytest
from simulated_scans import simulate_noise

import bench
from bench.core.warnings import ConfoundWarning
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.datasets.validation.confounds import collect_confound_warnings

LABELS = np.arange(40) % 2
SERIES = simulate_noise(40, timepoint_count=30, roi_count=5)


@pytest.mark.parametrize(
    ("columns", "confound"),
    [
        ({"site": np.where(LABELS, "A", "B")}, "the site"),
        ({"tr": np.where(LABELS, 2, [1, 1, 3, 3] * 10)}, "the TR"),
        ({"motion": np.linspace(0, 0.1, 40) + 0.2 * LABELS}, "head motion"),
    ],
)
def test_confound_warning_names_the_covariate(columns, confound):
    with pytest.warns(ConfoundWarning) as warnings:
        bench.make_cohort(SERIES, LABELS, **columns)
    (warning,) = warnings
    expected = f"In arrays, {confound} predicts the label (AUC 100, p = "
    assert str(warning.message).startswith(expected)


def test_confound_warnings_are_empty_for_the_synthetic_cohort():
    assert collect_confound_warnings(make_synthetic_cohort()) == []


def test_confound_warnings_count_each_subject_once():
    cohort = bench.make_cohort(SERIES, LABELS, subject=LABELS, site=LABELS, runs="separate")
    assert collect_confound_warnings(cohort) == []


def test_confound_warnings_use_lengths_before_truncation():
    series = [scan[: 25 + 5 * label] for scan, label in zip(SERIES, LABELS, strict=True)]
    with pytest.warns(ConfoundWarning, match="scan length"):
        bench.make_cohort(series, LABELS, length=20)
