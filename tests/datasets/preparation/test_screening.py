"""Inclusion rules: label conflicts, missing labels and minimum lengths."""

import re

import numpy as np
import pytest
from simulated_scans import TIME_BY_ROI, simulate_noise, simulate_ragged_noise, write_npy_manifest

import bench
from bench import BenchError
from bench.datasets.loading import load_cohort_for_model
from bench.datasets.options import CohortOptions

SITE_ADVICE = "at the sites A, B; if each site numbers its own subjects"


@pytest.mark.parametrize(
    "options", [{}, {"target": "score", "classes": "none"}], ids=["classification", "regression"]
)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"session": ["ses-01", "1", "1"]}, "within session 1"),
        ({}, "name each in a session column"),
        ({"session": ["pre", "", ""]}, "name each in a session column"),
        ({"session": 1, "site": list("ABA")}, SITE_ADVICE),
        ({"site": list("ABA")}, SITE_ADVICE),
        ({"subject": ["1", "sub-01", "2"]}, "1, sub-01 are treated as one subject"),
    ],
)
def test_screening_rejects_label_conflicts_within_a_session(columns, message, options):
    columns = {"subject": list("aab"), **columns}
    with pytest.raises(BenchError, match=message):
        bench.make_cohort(simulate_noise(3), [0, 1, 1], **columns, **options)


def test_screening_rejects_a_class_that_changes_with_the_site():
    with pytest.raises(BenchError, match=SITE_ADVICE):
        bench.make_cohort(simulate_noise(2), [0, 1], subject="a", session=[1, 2], site=["A", "B"])


def test_screening_orders_the_causes_of_an_empty_cohort_by_frequency():
    series = [*simulate_noise(1), *[np.ones((40, 6)) * np.arange(6)] * 4]
    columns = {"subject": range(5), "label": [0, 1, 0, 1, 0], "motion": [9, 0, 0, 0, 0]}
    manifest = write_npy_manifest([f"{index}.npy" for index in range(5)], series, **columns)
    findings = bench.check(manifest, max_motion=1, **TIME_BY_ROI).findings["finding"]
    assert re.fullmatch(r"no scan is left: .* \(4 of 5\); head motion .* \(1 of 5\)", findings[0])


def test_screening_for_a_model_keeps_every_scan_of_the_minimum_length():
    lengths, paths = [30] + [200] * 19, [f"{index}.npy" for index in range(20)]
    manifest = write_npy_manifest(paths, simulate_ragged_noise(lengths), subject=range(20))
    options = CohortOptions(**TIME_BY_ROI)
    assert load_cohort_for_model(manifest, options, 6, None).scans.lengths.tolist() == lengths
    np.save(paths[0], simulate_ragged_noise([29])[0])
    with pytest.raises(BenchError, match="needs 30 time points, and 0 has 29"):
        load_cohort_for_model(manifest, options, 6, None)


def test_keep_unlabelled_keeps_scans_without_a_label(capsys):
    cohort = bench.make_cohort(simulate_noise(3), [0, 1, None], keep_unlabelled=True)
    assert cohort.labels.tolist() == [0, 1, -1]
    assert "1 without a label" in capsys.readouterr().err


def test_keep_unlabelled_is_rejected_if_all_scans_are_labelled():
    with pytest.raises(BenchError, match="keep_unlabelled=True has no effect"):
        bench.make_cohort(simulate_noise(2), [0, 1], keep_unlabelled=True)
