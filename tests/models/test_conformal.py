"""Prediction sets and intervals."""

import numpy as np
import pytest
from scipy.special import softmax

from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget
from bench.models import conformal
from bench.storage.model_records import Calibration


@pytest.mark.parametrize(("count", "expected"), [(0, None), (8, None), (9, 9), (19, 18), (20, 19)])
def test_conformal_quantile_has_finite_sample_rank(count, expected):
    scores = np.arange(count, 0, -1.0)
    assert conformal.compute_conformal_quantile(scores, np.arange(count), 0.9) == expected


def test_conformal_quantile_counts_subjects_not_sessions():
    repeats = np.where(np.arange(19) < 5, 7, 1)
    subject_ids = np.arange(19).repeat(repeats)
    assert conformal.compute_conformal_quantile(subject_ids + 1.0, subject_ids, 0.9) == 18
    assert conformal.compute_conformal_quantile(np.arange(40.0), np.arange(40) % 8, 0.9) is None


@pytest.mark.parametrize("sizes", [(20, 20), (300, 300), (190, 10), (60, 30, 15)])
def test_sets_cover_each_class(sizes):
    rng, classes = np.random.default_rng(0), np.arange(len(sizes))
    target = MulticlassTarget("group", tuple(map(str, classes)))

    def sample_predictions(labels):
        logits = rng.normal(size=(len(labels), len(sizes))) + (labels[:, None] == classes)
        return softmax(logits + np.log(sizes), axis=1)

    labels, new_labels, coverages = classes.repeat(sizes), classes.repeat(50), []
    for _ in range(100):
        scores = conformal.compute_class_scores(sample_predictions(labels))
        calibration = conformal.calibrate_sets(scores, labels, np.arange(len(labels)))
        columns = conformal.build_conformal_columns(
            calibration, target, sample_predictions(new_labels)
        )
        is_covered = np.strings.find(columns["prediction_set"], new_labels.astype(str)) >= 0
        coverages.append(is_covered.reshape(len(sizes), -1).mean(axis=1))
    assert np.mean(coverages, axis=0) == pytest.approx(0.905, abs=0.025)


def test_intervals_use_absolute_errors():
    errors = np.arange(1.0, 20) * (-1) ** np.arange(19)
    calibration = conformal.calibrate_intervals(errors, np.arange(19))
    columns = conformal.build_conformal_columns(calibration, ContinuousTarget("age"), np.ones(1))
    assert (columns["lower"][0], columns["upper"][0]) == (-17, 19)


def test_sets_may_be_empty_or_have_several_labels():
    probabilities = np.array([0.1, 0.5, 0.9])
    for max_score, expected in [(1.0, ["0", "0|1", "1"]), (-1.0, ["0", "", "1"])]:
        calibration = Calibration(0.9, [max_score, max_score])
        columns = conformal.build_conformal_columns(calibration, DEFAULT_TARGET, probabilities)
        assert columns["prediction_set"].tolist() == expected


def test_sets_escape_separator_in_class_name():
    target = MulticlassTarget("group", ("a", "a|b", "b"))
    calibration = conformal.make_unbounded_calibration(target)
    columns = conformal.build_conformal_columns(calibration, target, np.eye(3)[:1])
    assert columns["prediction_set"].tolist() == [r"a|a\|b|b"]


def test_rescale_scores_undoes_slope_and_intercept():
    scores, training_scores = np.random.default_rng(0).normal(size=(2, 30, 2))
    rescaled = conformal.rescale_scores(3 * scores + 1, 3 * training_scores + 1, training_scores)
    assert rescaled == pytest.approx(scores)
