"""Subsets, groups, fingerprints and concatenation of a `Cohort`."""

from dataclasses import replace

import numpy as np
import pytest
from simulated_scans import make_lab_cohort, simulate_noise

import bench
from bench import BenchError, Cohort, Scans
from bench.core.hashing import compute_hash
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.datasets.loading import load_datasets
from bench.datasets.options import CohortOptions

FAMILIES = np.arange(12) // 2


def compute_content_hash(cohort):
    scans = cohort.scans
    fields = (scans.ids, scans.tr, scans.site, scans.age, scans.sex, scans.motion)
    return compute_hash(*(field.tolist() for field in (cohort.subjects, cohort.labels, *fields)))


def test_part_distinguishes_cohorts_with_the_same_name():
    cohort = make_synthetic_cohort(20)
    assert (cohort.part, cohort[:10].built_in) == ("", True)
    assert cohort[:10].part == cohort[np.arange(10)].part != cohort[10:].part
    assert "20 subjects, 10 patients" in repr(cohort)
    relabelled = replace(cohort, labels=1 - cohort.labels)
    cohorts = load_datasets([cohort, relabelled, cohort], CohortOptions())
    assert len({cohort.part for cohort in cohorts}) == len(cohorts) == 2


def test_fingerprint_includes_only_nontrivial_groups():
    subject_ids = [f"sub-{i:02d}_ses-1" for i in range(12)]
    ungrouped = make_lab_cohort(0, subject=subject_ids, family=range(12))
    assert ungrouped.people[1] == "01_ses-1"  # fold assignment hashes this form
    assert ungrouped.fingerprint == compute_content_hash(ungrouped)
    longitudinal = make_lab_cohort(0, subject=[f"sub-{i % 6}_ses-{i // 6}" for i in range(12)])
    related = make_lab_cohort(0, family=FAMILIES)
    for cohort, subject_count in ((longitudinal, 6), (related, 12)):
        assert (cohort.count_people(), len(set(cohort.groups))) == (subject_count, 6)
        assert cohort.fingerprint != compute_content_hash(cohort)
    assert related[2:6].groups.tolist() == [0, 0, 2, 2]


def test_make_cohort_rejects_family_history_as_family_ids():
    with pytest.raises(BenchError, match="family=none"):
        bench.make_cohort(simulate_noise(24), np.arange(24) % 2, family=["yes", "no", "no"] * 8)


def test_concatenate_keeps_equal_ids_distinct():
    first, second = make_lab_cohort(0, family=FAMILIES), make_lab_cohort(1, family=FAMILIES)
    combined = Cohort.concatenate([first, second])
    assert (combined.name, combined.count_people(), len(set(combined.groups))) == ("lab0", 24, 12)
    assert combined.people[:12].tolist() == first.people.tolist()


def test_concatenate_hashes_scans_at_the_shortest_length():
    first = make_lab_cohort(0)
    second = make_lab_cohort(1, simulate_noise(12, 1, timepoint_count=30), subject=range(50, 62))
    combined = Cohort.concatenate([first, second])
    signals = np.concatenate([first.scans.signals[:, :30], second.scans.signals])
    expected = Cohort("", Scans.of(signals), combined.subjects, combined.labels)
    assert combined.fingerprint == compute_content_hash(expected)


def test_select_labelled_weights_subjects_equally():
    columns = {"subject": list("aaabc"), "session": [1, 2, 3, 1, 1], "family": list("xxxxy")}
    cohort = bench.make_cohort(simulate_noise(5), [0, 0, 0, 1, 1], **columns)
    labelled = cohort.select_labelled(np.arange(5))
    assert labelled.weights == pytest.approx([5 / 9] * 3 + [5 / 3] * 2)
    assert labelled[1:4].weights == pytest.approx([0.75, 0.75, 1.5])
    without_subjects = bench.Labelled(labelled.scans, labelled.labels, labelled.groups)
    assert without_subjects.weights.tolist() == [1] * 5
