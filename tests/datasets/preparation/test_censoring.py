"""Removal of censored volumes and trailing padding."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated_scans import TIME_BY_ROI, write_npy_manifest

import bench
from bench import BenchError
from bench.core.warnings import ConfoundWarning
from bench.datasets.loading import load_cohort_for_model
from bench.datasets.options import CohortOptions
from bench.datasets.preparation.censoring import drop_censored_volumes

LABELS = np.arange(40) % 2
SERIES = np.random.default_rng(0).normal(100, 1, size=(40, 30, 5)).astype(np.float32)


@given(
    censored_indices=st.lists(st.integers(0, 30), max_size=4),
    fill_value=st.sampled_from([0, np.nan, -1, 100]),
    padding_mode=st.sampled_from(["constant", "edge", "mean"]),
    padding_length=st.sampled_from([0, 2, 9]),
    has_uncovered_roi=st.booleans(),
)
def test_drop_censored_volumes_restores_the_series(
    censored_indices, fill_value, padding_mode, padding_length, has_uncovered_roi
):
    expected = SERIES[0].copy()
    padded = np.pad(expected, ((0, padding_length), (0, 0)), mode=padding_mode)
    censored = np.insert(padded, censored_indices, fill_value, axis=0)
    if has_uncovered_roi:
        expected[:, 0] = censored[:, 0] = np.nan
    np.testing.assert_array_equal(drop_censored_volumes(censored), expected)


def test_censored_volumes_do_not_change_the_fingerprint():
    series = SERIES[:4].copy()
    series[0, :, 0] = np.nan
    censored = np.insert(series[0], [3, 30], np.nan, axis=0)
    cohort = bench.make_cohort([censored, *series[1:]])
    assert cohort.fingerprint == bench.make_cohort(series).fingerprint


def test_censoring_is_reported_as_a_length_confound(capsys):
    series = SERIES.copy()
    series[LABELS == 1, 3:5] = 0
    with pytest.warns(ConfoundWarning, match=r"the scan length predicts the label \(AUC 100"):
        bench.make_cohort(series, LABELS)
    assert "dropped: 40 volumes of 20 scans" in capsys.readouterr().err


def test_load_cohort_for_model_counts_uncensored_volumes():
    series = SERIES[1].copy()
    series[3:5] = 0
    manifest = write_npy_manifest(["scan.npy"], [series], subject=["a"])
    options = CohortOptions(**TIME_BY_ROI)
    with pytest.raises(BenchError, match="needs 30 time points, and a has 28"):
        load_cohort_for_model(manifest, options, 5, 30)
    with pytest.raises(BenchError, match="Cannot read the labels"):
        load_cohort_for_model(manifest, replace(options, positive=1), 5, 20)
