"""Interpretation of IDs that two cohorts share."""

from dataclasses import replace

import numpy as np
import pytest
from simulated_scans import make_lab_cohort, simulate_noise

from bench import BenchError
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.datasets.cohort import Atlas
from bench.datasets.identity.overlap import mask_overlapping_subjects

FAMILIES = np.arange(12) // 2


def test_overlap_requires_shared_ids_for_ambiguous_ids():
    source, target = make_lab_cohort(0), make_lab_cohort(1)
    with pytest.raises(BenchError, match=r"shared_ids='same'.*shared_ids='different'"):
        mask_overlapping_subjects(source, target)
    assert mask_overlapping_subjects(source, target, "same").all()
    assert not mask_overlapping_subjects(source, target, "different").any()
    assert not mask_overlapping_subjects(source, make_lab_cohort(1, subject=range(50, 62))).any()


def test_overlap_infers_different_subjects_from_sex_mismatches():
    source, target = make_lab_cohort(0, sex=list("MF") * 6), make_lab_cohort(1, sex=list("MMF") * 4)
    assert not mask_overlapping_subjects(source, target).any()


def test_overlap_follows_a_duplicate_scan():
    series = simulate_noise(12, seed=1, timepoint_count=30)
    series[3] = simulate_noise(12)[3, :30].round(2)
    # One duplicate with the same ID in both cohorts confirms all shared IDs.
    assert mask_overlapping_subjects(make_lab_cohort(0), make_lab_cohort(1, series)).all()
    source = make_lab_cohort(0, family=FAMILIES)
    target = make_lab_cohort(1, series, subject=range(50, 62))
    assert np.flatnonzero(mask_overlapping_subjects(source, target)).tolist() == [2, 3]


def test_overlap_matches_ids_between_subsets_of_one_cohort():
    longitudinal = make_lab_cohort(0, subject=[f"{i % 6}_ses-{i // 6}" for i in range(12)])
    mask = mask_overlapping_subjects(longitudinal[[0, 2, 4]], longitudinal[[1, 7]])
    assert mask.tolist() == [True, False, False]
    related = make_lab_cohort(0, family=FAMILIES)
    assert mask_overlapping_subjects(related[[0, 2]], related[[1, 5]]).tolist() == [True, False]


def test_overlap_matches_built_in_ids_with_the_same_diagnosis():
    source = make_synthetic_cohort(8)
    target = replace(source, scans=source.scans.with_signals(simulate_noise(8)), atlas=Atlas())
    assert mask_overlapping_subjects(source, target).all()
    assert not mask_overlapping_subjects(source, replace(target, diagnosis="another")).any()
