"""Truncation of scans whose length is confounded with the label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_scans import simulate_ragged_noise
from sklearn.metrics import roc_auc_score

import bench
from bench.datasets.preparation.lengths import is_length_confounded

pytestmark = pytest.mark.filterwarnings("ignore::bench.core.warnings.ConfoundWarning")


@pytest.mark.parametrize(
    ("control_lengths", "patient_lengths", "sites"),
    [
        pytest.param([90] * 20, [40] * 20, "", id="shift"),
        pytest.param([90, 88, 85], [60, 70, 65], "", id="few subjects"),
        pytest.param([80] * 20, [40, 120] * 10, "", id="spread"),
        pytest.param([40, 80] * 10, [60, 100] * 10, "", id="interleaved"),
        pytest.param([40, 90] * 10, [90, 40] * 10, list("AB") * 20, id="opposite site effects"),
        pytest.param([90] * 10, [40] * 10, ["A"] * 10 + ["B"] * 10, id="single-class sites"),
    ],
)
def test_screening_truncates_confounded_lengths(control_lengths, patient_lengths, sites, capsys):
    labels = [0] * len(control_lengths) + [1] * len(patient_lengths)
    series = simulate_ragged_noise(control_lengths + patient_lengths)
    cohort = bench.make_cohort(series, labels, site=sites)
    assert set(cohort.scans.lengths) == {cohort.scans.points}
    assert not cohort.has_longer_scans
    assert cohort.cut_reason == "length differs between the classes"
    assert cohort.cut_reason in capsys.readouterr().err


def test_screening_truncates_lengths_confounded_with_a_changing_label():
    labels = np.arange(40) % 2
    series = simulate_ragged_noise(20 + 10 * labels)
    cohort = bench.make_cohort(series, labels, subject=np.arange(40) // 2, session=labels)
    assert set(cohort.scans.lengths) == {20}


def test_screening_keeps_lengths_that_differ_only_between_sites(capsys):
    labels, lengths = [0] * 16 + [1] * 20 + [0] * 4, [40] * 20 + [90] * 20
    cohort = bench.make_cohort(simulate_ragged_noise(lengths), labels, site=lengths)
    assert (cohort.scans.lengths.tolist(), cohort.cut_reason) == (lengths, "")
    assert "40 to 90 time points; methods that need equal lengths" in capsys.readouterr().err


def test_screening_truncates_only_a_small_confounded_site(capsys):
    lengths, sites = [90, 60] * 6 + [40] * 60 + [120] * 60, ["A"] * 12 + ["B"] * 60 + ["C"] * 60
    cohort = bench.make_cohort(simulate_ragged_noise(lengths), np.arange(132) % 2, site=sites)
    assert (cohort.scans.lengths.tolist(), cohort.cut_reason) == ([60] * 12 + lengths[12:], "")
    assert "at A, length differs between the classes" in capsys.readouterr().err


def test_truncation_reduces_a_pure_length_effect_to_chance():
    labels = np.arange(120) % 2
    series = simulate_ragged_noise(np.where(labels, 20, 200), roi_count=16)

    def compute_noise_auc(cohort):
        return roc_auc_score(labels, (cohort.scans.connectivity() ** 2).sum(axis=(1, 2)))

    assert compute_noise_auc(bench.make_cohort(series)) > 0.99  # unlabelled scans are not truncated
    assert compute_noise_auc(bench.make_cohort(series, labels)) == pytest.approx(0.5, abs=0.12)


def test_is_length_confounded_has_a_low_false_positive_rate():
    rng, subjects = np.random.default_rng(0), np.arange(100)
    rejections = [
        is_length_confounded(rng.integers(100, 200, 100), subjects % 2, subjects, subjects % 3)
        for _ in range(300)
    ]
    assert 0.03 < np.mean(rejections) < 0.13


@settings(max_examples=15)
@given(seed=st.integers(0, 999), repeat_count=st.integers(2, 5))
def test_is_length_confounded_is_invariant_to_repeated_scans(seed, repeat_count):
    subjects = np.arange(30)
    columns = np.random.default_rng(seed).integers(40, 60, 30), subjects % 2, subjects, subjects % 3
    repeated_columns = [np.tile(column, repeat_count) for column in columns]
    assert is_length_confounded(*repeated_columns) == is_length_confounded(*columns)
