"""Joining of a subject's runs."""

import numpy as np
import pytest
from scipy.stats import zscore
from simulated_scans import TIME_BY_ROI, simulate_noise, simulate_ragged_noise, write_npy_manifest

import bench
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.loading import load_cohort_for_model
from bench.datasets.options import CohortOptions
from bench.datasets.scans import compute_correlation_matrix
from bench.storage.keys import hash_whole_series


def test_join_runs_standardises_and_concatenates_in_natural_order():
    runs = simulate_ragged_noise([30, 20, 50, 40, 40, 100])
    runs[0], runs[1] = 3 * runs[0] + 100, 9 * runs[1] - 50
    paths = ["a_run-1.npy", "a_run-2.npy", "a_run-10.npy", "b.npy", "c.npy", "d.npy"]
    manifest = write_npy_manifest(
        paths, runs, subject=list("aaabcd"), label=[1, 1, 1, 0, 1, 0], motion=[1, 2, 4, 3, 3, 3]
    )
    cohort = bench.load_cohort(manifest, **TIME_BY_ROI)
    joined_series, single_run = cohort.scans.series[:2]
    expected = np.concatenate([zscore(run) for run in runs[:3]])
    np.testing.assert_allclose(zscore(joined_series), expected, atol=1e-4)
    np.testing.assert_allclose(joined_series[:30], runs[0], rtol=1e-6)  # the first run's units
    np.testing.assert_array_equal(single_run, runs[3])
    assert cohort.scan_names[:2].tolist() == [" + ".join(paths[:3]), "b.npy"]
    assert cohort.scans.motion[:2].tolist() == pytest.approx([2.7, 3])

    reversed_cohort = bench.load_cohort(manifest[::-1], **TIME_BY_ROI)
    assert hash_whole_series(reversed_cohort) == hash_whole_series(cohort)
    low_motion_cohort = bench.load_cohort(manifest, max_motion=3.5, **TIME_BY_ROI)
    assert low_motion_cohort.scan_names[0] == " + ".join(paths[:2])
    unjoined_cohort = bench.load_cohort(manifest, runs="separate", **TIME_BY_ROI)
    assert "runs=separate" in unjoined_cohort.name
    assert unjoined_cohort.scan_names[0] == paths[0]


@pytest.mark.parametrize(
    ("columns", "file_stems", "expected_count"),
    [
        ({"subject": ["sub-01_run-1", "sub-01_run-2"]}, "a b", 1),
        ({"session": ["ses-01", "1"]}, "a b", 1),
        ({"session": [1, 2]}, "a b", 2),
        ({"subject": ["sub-01_ses-pre", "sub-01_ses-post"]}, "a b", 2),
        ({}, "ses-1/a ses-2/a", 2),
        ({}, "a_visit1 a_visit2", 2),
        ({}, "a_task-rest a_task-nback", 2),
        ({"tr": [2, 0.8]}, "a b", 2),
        ({"site": ["A", "B"]}, "a b", 2),
    ],
)
@pytest.mark.filterwarnings("ignore:.*an ID at several sites")
def test_join_runs_joins_only_within_a_session(columns, file_stems, expected_count):
    paths = [f"{stem}.npy" for stem in file_stems.split()]
    manifest = write_npy_manifest(paths, simulate_noise(2), **{"subject": "sub-01", **columns})
    cohort = load_cohort_for_model(manifest, CohortOptions(**TIME_BY_ROI), 6, 40)
    assert (len(cohort), cohort.count_people()) == (expected_count, 1)


def test_join_runs_excludes_duplicate_runs_and_links_their_subjects():
    first, second, third = simulate_noise(3, timepoint_count=30)
    runs = [first, first.round(2), second, third, third.round(2)]
    cohort = bench.make_cohort(runs, subject=list("xxyyz"))
    np.testing.assert_array_equal(cohort.scans.series[0], first)
    assert cohort.exclusions == (("x", Exclusion(Reason.DUPLICATE_RUN, "x")),)
    assert cohort.excluded == (("x", "duplicate of another run: x"),)
    assert cohort.scan_names.tolist() == ["x", "y + y#2", "z"]
    assert cohort.groups.tolist() == [0, 1, 1]


def test_single_run_is_not_too_short_among_joined_runs():
    cohort = bench.make_cohort(simulate_noise(41), subject=np.arange(41) // 2)
    assert (len(cohort), cohort.scans.points) == (21, 40)


@pytest.mark.parametrize("control_run_count", [4, 2])
def test_join_runs_averages_equal_matrix_counts_in_each_class(control_run_count):
    subjects = np.repeat(np.arange(20), [control_run_count, 2] * 10)
    series = simulate_noise(len(subjects), timepoint_count=150, roi_count=18)
    matrices = [compute_correlation_matrix(scan) for scan in series]
    cohort = bench.make_cohort(matrices, subjects % 2, subject=subjects, matrices="pearson")
    assert {name.count("+") + 1 for name in cohort.scan_names} == {2}
    np.testing.assert_allclose(cohort.scans.series[0], np.mean(matrices[:2], axis=0), atol=1e-6)
    assert len(cohort.excluded) == 10 * (control_run_count - 2)
