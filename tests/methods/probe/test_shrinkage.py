"""Tests of probability shrinkage with few labelled subjects."""

import numpy as np
import pytest
from helpers import make_method, make_small_cohort, predict_probabilities
from hypothesis import given
from hypothesis import strategies as st
from probe_calibration import measure_calibration

import bench
from bench.datasets.targets import DEFAULT_TARGET, MulticlassTarget
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.methods.probe import shrinkage
from bench.methods.probe.heads import make_probe_head


@given(st.integers(0, 10**6), st.integers(6, 59), st.sampled_from([2, 3]))
def test_shrink_logits_preserves_predicted_classes(seed, subject_count, class_count):
    rng = np.random.default_rng(seed)
    target = DEFAULT_TARGET if class_count == 2 else MulticlassTarget("group", ("a", "b", "c"))
    labels = np.r_[np.arange(class_count), rng.integers(class_count, size=60)][:subject_count]
    subject_ids = np.arange(subject_count)
    train = bench.Labelled(
        make_small_cohort(subject_count=60).scans[subject_ids], labels, subject_ids
    )
    logits = rng.normal(0, 3, (100, *target.prediction_shape))
    shrunk = shrinkage.shrink_logits(logits, **shrinkage.fit_shrinkage(target, train, None))
    before, after = (make_probe_head(target).to_predictions(x) for x in (logits, shrunk))
    threshold = target.compute_threshold(labels, subject_ids)
    expected = target.predict_labels(before, threshold).tolist()
    assert target.predict_labels(after, threshold).tolist() == expected
    assert after.std() < before.std()
    if class_count == 2:
        assert after.argsort().tolist() == before.argsort().tolist()


@pytest.mark.parametrize(("label_fraction", "is_shrunk"), [(59 / 96, True), (60 / 96, False)])
def test_shrinkage_ends_at_60_labelled_subjects(label_fraction, is_shrunk, monkeypatch):
    cohort = make_small_cohort(subject_count=120)
    split = CrossValidation(label_fraction).get_splits(cohort, 0)[0]
    actual = predict_probabilities(make_method("correlation-lr"), cohort, split)
    monkeypatch.setattr(shrinkage, "MIN_UNSHRUNK_SUBJECTS", 0)
    unshrunk = predict_probabilities(make_method("correlation-lr"), cohort, split)
    assert (actual != unshrunk).any() == is_shrunk


def test_shrinkage_is_stored_with_model():
    cohort = make_small_cohort(subject_count=60, effect=2.0)
    bench.fit("tangent-lr", cohort[:10], "model")
    assert bench.predict("model", cohort[10:])["probability"].between(0.4, 0.6).all()


def test_shrinkage_prevents_overconfidence_on_abide(real_cohort):
    table = measure_calibration(real_cohort("abide"), "correlation-lr", (10, 20), seed_count=2)
    calibration_error = (table["confidence"] - table["accuracy"]).abs()
    assert ((table["coverage"] == 0) | (calibration_error <= 10)).all()
