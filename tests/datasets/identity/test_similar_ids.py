"""IDs that differ only by a suffix or prefix."""

import numpy as np
import pytest
from simulated_scans import make_labelled_cohort, simulate_subject_scan

from bench import BenchError
from bench.datasets.identity.overlap import (
    mask_overlapping_subjects,
    mask_sketched_subjects,
    sketch_cohort,
)

SUBJECT_COUNT = 30
ID_FORMATS = [
    ("P{:02d}_baseline", "P{:02d}_follow_up"),
    ("P{:02d}", "P{:02d}-retest"),
    ("sub-{:02d}T1", "sub-{:02d}T2"),
    ("ghent_{:03d}_v1", "ghent_{:03d}_v2"),
    ("{}a", "{}b"),
    ("pre.{}", "post.{}"),
    ("5{:02d}1", "5{:02d}2"),
]


def simulate_visits(id_formats, are_same_subjects, seed=0):
    subjects, offset = range(SUBJECT_COUNT), 0 if are_same_subjects else 100
    scan_ids = [id_format.format(subject) for id_format in id_formats for subject in subjects]
    series = [simulate_subject_scan(subject, 0, seed=seed) for subject in subjects]
    series += [simulate_subject_scan(subject + offset, 1, seed=seed) for subject in subjects]
    return series, scan_ids


@pytest.mark.parametrize(("seed", "id_formats"), list(enumerate(ID_FORMATS)))
def test_similar_ids_is_required_for_paired_ids_with_similar_scans(seed, id_formats):
    series, scan_ids = simulate_visits(id_formats, are_same_subjects=True, seed=seed)
    as_matrices = bool(seed % 2)
    with pytest.raises(BenchError, match=r"similar_ids='same'.*similar_ids='different'"):
        make_labelled_cohort(series, scan_ids, as_matrices)
    merged = make_labelled_cohort(series, scan_ids, as_matrices, similar_ids="same")
    assert sorted(merged.subjects) == sorted(scan_ids)
    subject_by_scan = dict(zip(merged.subjects, merged.people, strict=True))
    subject_ids = [subject_by_scan[scan_id] for scan_id in scan_ids]
    assert subject_ids[:SUBJECT_COUNT] == subject_ids[SUBJECT_COUNT:]
    assert merged.count_people() == SUBJECT_COUNT


@pytest.mark.parametrize("id_formats", [*ID_FORMATS, ("ghent-{}", "leuven-{}")])
def test_similar_ids_is_not_required_for_different_subjects(id_formats):
    cohort = make_labelled_cohort(*simulate_visits(id_formats, are_same_subjects=False))
    assert len(set(cohort.groups)) == 2 * SUBJECT_COUNT


def test_similar_ids_different_keeps_subjects_distinct():
    series, scan_ids = simulate_visits(ID_FORMATS[0], are_same_subjects=True)
    cohort = make_labelled_cohort(series, scan_ids, similar_ids="different")
    assert cohort.count_people() == 2 * SUBJECT_COUNT


def test_similar_ids_same_allows_a_changing_label():
    series, scan_ids = simulate_visits(("P{}_pre", "P{}_post"), are_same_subjects=True)
    cohort = make_labelled_cohort(series, scan_ids, labels=np.arange(60) // 30, similar_ids="same")
    assert (set(cohort.sessions), len(set(cohort.observations))) == ({"pre", "post"}, 60)


def test_similar_ids_is_rejected_without_paired_ids():
    series = [simulate_subject_scan(0), simulate_subject_scan(1)]
    with pytest.raises(BenchError, match="`similar_ids` has no effect"):
        make_labelled_cohort(series, ["north", "west"], similar_ids="same")


def test_match_similar_ids_applies_to_cohorts_and_sketches():
    series, scan_ids = simulate_visits(ID_FORMATS[0], are_same_subjects=True)
    baseline = make_labelled_cohort(series[:SUBJECT_COUNT], scan_ids[:SUBJECT_COUNT])
    follow_up = make_labelled_cohort(series[SUBJECT_COUNT:], scan_ids[SUBJECT_COUNT:])
    with pytest.raises(BenchError, match="shared_ids='same'"):
        mask_overlapping_subjects(baseline, follow_up)
    assert mask_overlapping_subjects(baseline, follow_up, "same").all()
    assert mask_sketched_subjects(sketch_cohort(baseline), follow_up).all()
