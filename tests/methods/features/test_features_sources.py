"""Tests of methods that are fitted on a primary and a borrowed cohort."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_method, make_small_cohort
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import bench
from bench.datasets.scans import Labelled, Scans
from bench.evaluation import fitting
from bench.storage.models import find_serialization_error

PRIMARY = make_small_cohort(subject_count=60, effect=1.0)
SECONDARY = make_small_cohort(subject_count=60, timepoint_count=60, effect=1.0, seed=1)
TEST_SCANS = PRIMARY.scans[20:]


def add_pipeline_shift(scans):
    """Simulate another preprocessing pipeline by adding the first ROI's signal to every ROI."""
    signals = scans.signals + scans.signals[..., :1]
    return replace(scans.with_signals(signals), source=np.ones(len(scans), int))


BORROWED_SCANS = add_pipeline_shift(SECONDARY.scans)


class LogisticOnCorrelations(bench.SklearnMethod):
    features = "correlation"

    def estimator(self):
        return LogisticRegression()


def fit_with_borrowed_scans(method, primary_indices=slice(6), borrowed_labels=SECONDARY.labels):
    unlabelled = Scans.concatenate([PRIMARY.scans[:20], BORROWED_SCANS])
    scans = Scans.concatenate([PRIMARY.scans[primary_indices], BORROWED_SCANS])
    labels = np.concatenate([PRIMARY.labels[primary_indices], borrowed_labels])
    pretrained = fitting.pretrain_method(method, unlabelled, 0, "cpu")
    return fitting.fit_method(pretrained, Labelled(scans, labels, np.arange(len(labels))))


@pytest.mark.parametrize("name", ["fenet-plus", "tangent-lr", "correlation-lr", "smoothing", ""])
def test_borrowed_cohort_transfers_without_shifting_probabilities(name):
    method = make_method(name) if name else LogisticOnCorrelations()
    trained = fit_with_borrowed_scans(method)
    probabilities = fitting.compute_predictions(trained, TEST_SCANS)
    assert roc_auc_score(PRIMARY.labels[20:], probabilities) > 0.8
    assert 0.25 < probabilities.mean() < 0.75
    if name:
        assert find_serialization_error(method, trained, TEST_SCANS) == ""


def test_tangent_features_use_reference_of_each_source():
    trained = fit_with_borrowed_scans(make_method("tangent-lr"))
    primary_only = fitting.pretrain_method(make_method("tangent-lr"), PRIMARY.scans[:20], 0, "cpu")
    offsets = [
        np.linalg.norm(method.extract_features(BORROWED_SCANS).mean(0))
        for method in (trained, primary_only)
    ]
    assert offsets[0] < 0.1 * offsets[1]

    mixed = Scans.concatenate([BORROWED_SCANS[:2], TEST_SCANS[:1], BORROWED_SCANS[2:3]])
    expected = np.concatenate([trained.extract_features(mixed[[index]]) for index in range(4)])
    np.testing.assert_array_equal(trained.extract_features(mixed), expected)
    unknown_source = replace(TEST_SCANS, source=np.full(len(TEST_SCANS), 7))
    np.testing.assert_array_equal(
        trained.extract_features(unknown_source), trained.extract_features(TEST_SCANS)
    )


@pytest.mark.parametrize("name", ["fenet-plus", "tangent-lr"])
def test_tangent_features_of_borrowed_cohort_are_cached_across_folds(name, monkeypatch):
    method, sources = make_method(name), []
    fit_with_borrowed_scans(method)
    for function_name in ("compute_mean_log", "compute_tangent_features"):

        def record_sources(self, scans, *args, original=getattr(type(method), function_name)):  # noqa: B008
            sources.extend(scans.source)
            return original(self, scans, *args)

        monkeypatch.setattr(type(method), function_name, record_sources)
    fit_with_borrowed_scans(method, primary_indices=slice(6, 12))
    assert set(sources) == {0}
    fit_with_borrowed_scans(method.copy(shrinkage=0.77))
    assert set(sources) == {0, 1}


def test_majority_ignores_borrowed_labels():
    trained = fit_with_borrowed_scans(
        make_method("majority"), borrowed_labels=np.ones(len(BORROWED_SCANS), int)
    )
    assert set(fitting.compute_predictions(trained, TEST_SCANS)) == {0.5}
