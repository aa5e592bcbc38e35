"""Identification of subjects by connectivity, across pipelines and data formats."""

import numpy as np
import pytest
from simulated_scans import make_subject_ids

import bench
from bench.datasets.identity.overlap import (
    mask_overlapping_subjects,
    mask_sketched_subjects,
    sketch_cohort,
)

ROI_COUNT = 60


def simulate_runs(subjects, run):
    """Return one run of each of `subjects`, with a subject-specific mixing matrix."""
    series = []
    for subject in subjects:
        loadings = np.random.default_rng(subject).normal(0, 0.03, (ROI_COUNT, ROI_COUNT))
        sources = np.random.default_rng([subject, run]).normal(size=(150, ROI_COUNT))
        series.append(sources @ (np.eye(ROI_COUNT) + loadings))
    return np.array(series)


def apply_other_pipeline(series):
    noisy_series = series + np.random.default_rng(0).normal(0, 0.4, series.shape)
    return (noisy_series - noisy_series.mean(axis=2, keepdims=True))[:, 5:]


def make_cohort(scans, name):
    subject_ids = make_subject_ids(name, len(scans))
    return bench.make_cohort(scans, np.arange(len(scans)) % 2, subject=subject_ids, name=name)


@pytest.fixture(scope="module")
def reference():
    return make_cohort(simulate_runs(range(40), run=0), "public")


@pytest.fixture(scope="module")
def sketch(reference):
    return sketch_cohort(reference)


def test_fingerprinting_matches_renamed_scans_from_another_pipeline(reference, sketch):
    cohort = make_cohort(apply_other_pipeline(simulate_runs(range(35, 60), run=0)), "lab")
    assert np.flatnonzero(mask_overlapping_subjects(reference, cohort)).tolist() == [*range(35, 40)]
    assert np.flatnonzero(mask_sketched_subjects(sketch, cohort)).tolist() == [*range(5)]
    assert mask_sketched_subjects(sketch, cohort[:1]).all()
    assert not mask_sketched_subjects(sketch, cohort[10:11]).any()


def test_fingerprinting_matches_matrices_with_series(reference):
    cohort = make_cohort(reference.scans[:4].connectivity(), "lab")
    assert np.flatnonzero(mask_overlapping_subjects(reference, cohort)).tolist() == [0, 1, 2, 3]


def test_sketch_matches_equal_ids_only_with_similar_scans(sketch):
    same_subjects = make_cohort(simulate_runs(range(20), run=1), "public")
    other_subjects = make_cohort(simulate_runs(range(100, 120), run=0), "public")
    assert mask_sketched_subjects(sketch, same_subjects).all()
    assert not mask_sketched_subjects(sketch, other_subjects).any()
