"""Detection of duplicate scans within a cohort, between cohorts, and against a sketch."""

import numpy as np
import pytest
from simulated_scans import make_labelled_cohort, make_subject_ids, simulate_subject_scan

from bench import Cohort
from bench.datasets.identity.overlap import (
    mask_overlapping_subjects,
    mask_sketched_subjects,
    sketch_cohort,
)

SUBJECT_COUNT = 30
REFERENCE_IDS = make_subject_ids("old", SUBJECT_COUNT)
TRANSFORMS = {
    "shifted": lambda scan: scan[5:],
    "shifted and rounded": lambda scan: scan[3:-2].round(1),
    "standardised": lambda scan: (scan[1:] - scan.mean(axis=0)) / scan.std(axis=0),
    "noisy": lambda scan: scan[2:] + np.random.default_rng(0).normal(0, 0.03, scan[2:].shape),
}


@pytest.mark.parametrize(
    ("transform", "roi_count", "as_matrices", "seed"),
    [
        ("shifted and rounded", 4, False, 0),
        ("noisy", 7, False, 1),
        ("standardised", 20, False, 2),
        ("shifted", 12, True, 3),
        ("shifted and rounded", 20, True, 4),
        ("noisy", 140, True, 5),  # more ROIs than a profile holds
    ],
)
def test_duplicate_search_detects_only_the_transformed_copy(
    transform, roi_count, as_matrices, seed
):
    series = [simulate_subject_scan(i, 0, roi_count, 0.1, seed) for i in range(SUBJECT_COUNT + 5)]
    reference_series = series[:SUBJECT_COUNT]
    new_series = [TRANSFORMS[transform](series[7]), *series[SUBJECT_COUNT:]]
    new_ids = [f"new{index}" for index in range(100, 106)]
    reference = make_labelled_cohort(reference_series, REFERENCE_IDS, as_matrices)
    cohort = make_labelled_cohort(new_series, new_ids, as_matrices)
    pooled = make_labelled_cohort(
        reference_series + new_series, REFERENCE_IDS + new_ids, as_matrices
    )

    assert pooled.subjects[pooled.duplicate_pairs].tolist() == [["old07", "new100"]]
    assert np.flatnonzero(mask_overlapping_subjects(reference, cohort)).tolist() == [7]
    assert np.flatnonzero(mask_sketched_subjects(sketch_cohort(reference), cohort)).tolist() == [0]


def test_duplicate_pairs_include_partially_overlapping_series():
    series = [simulate_subject_scan(subject, roi_count=5)[:110] for subject in range(9)]
    series.append(simulate_subject_scan(3, roi_count=5)[50:])
    cohort = make_labelled_cohort(series, make_subject_ids("p", 10))
    assert cohort.duplicate_pairs.tolist() == [[3, 9]]


def test_duplicate_pairs_ignore_the_similarity_within_a_small_site():
    series = [simulate_subject_scan(i, 0, 40, 0.05, seed=i < 8) for i in range(100)]
    assert not len(make_labelled_cohort(series, make_subject_ids("p", 100)).duplicate_pairs)


def test_duplicate_pairs_survive_indexing_and_concatenation():
    series = [simulate_subject_scan(subject) for subject in range(SUBJECT_COUNT)]
    cohort = make_labelled_cohort([*series, series[0][5:]], make_subject_ids("p", 31), True)
    assert cohort[[0, 30]].groups.tolist() == [0, 0]
    other = make_labelled_cohort([simulate_subject_scan(i) for i in (40, 41)], ["a", "b"], True)
    assert Cohort.concatenate([other, cohort]).duplicate_pairs.tolist() == [[2, 32]]


def test_sketch_without_keys_and_stems_detects_a_copy():
    series = [simulate_subject_scan(subject) for subject in range(SUBJECT_COUNT + 1)]
    sketch = sketch_cohort(make_labelled_cohort(series[:-1], REFERENCE_IDS))
    legacy_sketch = {name: sketch[name] for name in ("people", "scans", "mean", "signs")}
    cohort = make_labelled_cohort([series[3][5:], series[-1]], ["a", "b"])
    assert mask_sketched_subjects(legacy_sketch, cohort).tolist() == [True, False]
