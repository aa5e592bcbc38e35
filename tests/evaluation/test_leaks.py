"""Tests that no method learns from test subjects, and that every method detects a true effect."""

from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from helpers import IMAGING, METHODS, SERIAL, fit_folds, make_method, make_small_cohort

import bench
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.protocols.paper import PaperProtocol
from bench.execution.jobs import Job

COHORT = make_small_cohort(roi_count=8, timepoint_count=32)


def flip_labels(split, indices):
    labels = split.labels.copy()
    labels[indices] ^= 1
    return replace(split, labels=labels)


@pytest.mark.parametrize("protocol_class", [CrossValidation, PaperProtocol])
@pytest.mark.parametrize("name", METHODS)
def test_predictions_ignore_test_labels_used_by_another_fold(name, protocol_class):
    method = make_method(name, effort=0.01)
    first, second, *_ = protocol_class(0.5).get_splits(COHORT, 0, method.family == "supervised")
    overlap = np.intersect1d(first.labelled, second.test)
    overlap = overlap[COHORT.labels[overlap] == 1]

    def predict_folds(first):
        if protocol_class is PaperProtocol:  # the folds share one pre-training, and so one job
            fits = fit_folds(method, COHORT, first, second)
        else:
            fits = [*fit_folds(method, COHORT, first), *fit_folds(method, COHORT, second)]
        return [fit.probabilities for fit in fits]

    original, flipped = predict_folds(first), predict_folds(flip_labels(first, overlap))
    assert original[0] != flipped[0]  # the method did receive the flipped labels
    assert original[1] == flipped[1]


@pytest.mark.parametrize("protocol_class", [CrossValidation, PaperProtocol])
def test_serialized_job_is_independent_of_test_labels(protocol_class):
    method, split = make_method("majority"), protocol_class().get_splits(COHORT, 0)[0]

    def serialize_job(split):
        return cloudpickle.dumps(Job.from_cohort(COHORT, [(method, split)]))

    assert serialize_job(flip_labels(split, split.test)) == serialize_job(split)
    assert serialize_job(flip_labels(split, split.labelled[:1])) != serialize_job(split)


def test_scans_contain_no_labels_or_subject_ids():
    scans = COHORT.scans[np.arange(5)]
    covariates = {"tr", "site", "age", "sex", "motion", "source", "nuisance"}
    assert set(vars(scans)) == {"series", "points", "rois", "ids", "has_series"} | covariates
    assert not any(scans.nuisance)
    assert not set(scans.ids) & set(COHORT.subjects)
    assert not np.shares_memory(scans.signals, COHORT.scans.signals)


def test_run_predictions_are_independent_of_other_test_subjects():
    """Unlike the tests above, this one includes the splitting and the storage."""
    signals = COHORT.scans.signals.copy()
    signals[0] = np.random.default_rng(0).normal(size=signals[0].shape)
    modified_cohort = replace(COHORT, scans=COHORT.scans.with_signals(signals))
    options = {"quick": True, "folds": 2, "settings": ["epochs=30"], **SERIAL}
    for directory, cohort in (("original", COHORT), ("modified", modified_cohort)):
        bench.run("fenet,gate,tangent-lr", cohort, results=directory, **options)
    original, modified = bench.export("original"), bench.export("modified")
    is_modified_subject = original["subject"] == COHORT.subjects[0]
    is_same_fold = original["fold"] == original["fold"][is_modified_subject].iloc[0]
    has_changed = (original["probability"] - modified["probability"]).abs() > 1e-6
    assert has_changed[is_modified_subject].all()
    assert not has_changed[is_same_fold & ~is_modified_subject].any()
    assert has_changed[~is_same_fold].any()


SMALL_SETTINGS = {
    "bolt": {"heads": 1, "epochs": 5, "crop": 20, "rate": 1e-2},
    "alter": {"walk_length": 2, "epochs": 4, "rate": 1e-3},
    "bqn": {"epochs": 8, "rate": 2e-3},
}


def compute_strong_effect_auc(name, **options):
    cohort = make_small_cohort(subject_count=120, roi_count=16, effect=3.0)
    settings = {"epochs": 25} if make_method(name).settings.get("epochs") else {}
    settings |= SMALL_SETTINGS.get(name, {})
    scores = bench.run(name, cohort, labels=1, folds=2, settings=settings, **options, **SERIAL)
    return scores["auc"].mean()


@pytest.mark.parametrize("name", IMAGING)
def test_method_detects_strong_effect_only_with_true_labels(name):
    assert compute_strong_effect_auc(name, seeds=1) > 80
    # The AUC under one permutation of 120 labels has a standard deviation of about 6 points.
    assert 31 < compute_strong_effect_auc(name, seeds=1, quick=True, shuffle_labels=True) < 69


@pytest.mark.parametrize("name", ["fenet", "gate", "meanmlp", "tangent-lr"])
def test_shuffled_labels_score_at_chance_over_seeds(name):
    # The mean over six permutations has a standard deviation of about 2.5 points.
    assert 42 < compute_strong_effect_auc(name, seeds=6, quick=True, shuffle_labels=True) < 58
