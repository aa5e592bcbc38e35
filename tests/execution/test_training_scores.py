"""Tests of the training score that is stored with each fit."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_method, make_small_cohort

import bench
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.variants import Variant
from bench.execution import jobs
from bench.execution.training_scores import MAX_SAMPLE_SIZE, select_training_sample
from bench.methods.registry import resolve_method


class Memorizer(bench.Method):
    """Predicts the label of a training scan, and a random number for any other."""

    def fit(self, train, validation=None):
        self.labels = dict(zip(train.scans.ids, train.labels, strict=True))
        self.rng = np.random.default_rng(self.seed)

    def predict_proba(self, scans):
        return np.array([self.labels.get(scan, self.rng.random()) for scan in scans.ids])


class TestOnlyPredictor(Memorizer):
    __test__ = False

    def predict_proba(self, scans):
        if scans.ids[0] in self.labels:
            raise ValueError("training scan")
        return super().predict_proba(scans)


def make_configuration(cohort, **variant):
    method_spec = resolve_method("majority")
    return Configuration(
        cohort, CrossValidation(1.0), method_spec, method_spec.method, 1, Variant(**variant)
    )


def test_run_returns_training_score_as_last_column():
    scores = bench.run([Memorizer, "majority"], make_small_cohort(), seeds=1, folds=2, **SERIAL)
    assert scores.columns[-1] == "training_score"
    assert sorted(scores["training_score"]) == [50, 50, 100, 100]
    assert scores["auc"].max() < 90
    assert sorted(bench.scores()["training_score"]) == [50, 50, 100, 100]


def test_fit_succeeds_without_training_score_if_training_scans_raise():
    scores = bench.run(TestOnlyPredictor, make_small_cohort(), seeds=1, folds=2, **SERIAL)
    assert scores["auc"].notna().all()
    assert scores["training_score"].isna().all()


@pytest.mark.parametrize("method", [Memorizer(), make_method("meanmlp", effort=0.02)])
def test_training_score_leaves_test_predictions_unchanged(method):
    cohort = make_small_cohort()
    job = jobs.Job.from_cohort(cohort, [(method, CrossValidation(1.0).get_splits(cohort, 0)[0])])
    (plain,) = jobs.execute_job(job, cohort.scans).fits
    (scored,) = jobs.execute_job(job.with_training_samples([np.arange(32)]), cohort.scans).fits
    assert plain.training_score is None
    assert scored.training_score is not None
    assert scored.probabilities == plain.probabilities


def test_search_trials_and_permutations_compute_no_training_score(monkeypatch):
    calls = []
    monkeypatch.setattr(jobs, "compute_training_score", lambda *_: calls.append(1) or 75.0)
    options = {"search": "tpe", "trials": 2, "permutations": 2, "labels": 1, **SERIAL}
    scores = bench.run("tangent-lr", make_small_cohort(), seeds=1, folds=2, **options)
    assert len(calls) == 2
    assert scores["training_score"].tolist() == [75, 75]


def test_training_sample_is_bounded_and_keeps_rare_class():
    configuration = make_configuration(make_small_cohort(subject_count=120))
    split = configuration.get_splits(0)[0]
    labels = np.zeros_like(split.labels)
    labels[split.labelled[[5, 6]]] = 1
    sample = select_training_sample(configuration, replace(split, labels=labels))
    assert len(set(sample)) == len(sample) == MAX_SAMPLE_SIZE // 2 + 2
    assert labels[split.labelled[sample]].sum() == 2


def test_source_only_control_has_no_training_sample():
    configuration = make_configuration(make_small_cohort(), source_only=True)
    assert select_training_sample(configuration, configuration.get_splits(0)[0]) is None
