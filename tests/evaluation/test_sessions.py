"""Tests of repeated scans: folds and weights are per subject, and scores may be per session."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SERIAL, make_method, make_small_cohort
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import bench
from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget
from bench.evaluation import fitting
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.methods.nn.heads import make_task
from bench.methods.probe.fitting import fit_probe
from bench.storage import documents
from bench.storage.records import StoredFit

TARGETS = [DEFAULT_TARGET, MulticlassTarget("group", ("a", "b", "c")), ContinuousTarget("score")]
ONE_SEED = {"seeds": 1, **SERIAL}


def make_longitudinal_cohort(scan_counts, labels, effects, seed=0, **options):
    """Make a cohort with subject-specific connectivity. `effects` strengthen one connection."""
    rng = np.random.default_rng(seed)
    subject_ids = np.repeat(np.arange(len(scan_counts)), scan_counts)
    mixing = np.eye(6) + 0.15 * rng.normal(size=(len(scan_counts), 6, 6))
    signals = rng.normal(size=(len(subject_ids), 60, 6)) @ mixing[subject_ids]
    signals[..., 0] += np.asarray(effects)[:, None] * signals[..., 1]
    sessions = np.concatenate([np.arange(scan_count) for scan_count in scan_counts])
    return bench.make_cohort(signals, labels, subject=subject_ids, session=sessions, **options)


def make_pre_post_cohort(effect):
    labels = np.arange(80) % 2
    return make_longitudinal_cohort([2] * 40, labels, effect * labels)


@pytest.mark.parametrize(("seed", "feature_count", "has_source"), [(0, 4, True), (1, 90, False)])
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.type_name)
def test_probe_is_invariant_to_repeated_scans(seed, target, feature_count, has_source):
    rng, subject_count = np.random.default_rng(seed), 60
    labels = (
        rng.normal(size=subject_count)
        if target.outputs == 1
        else np.arange(subject_count) % target.outputs
    )
    features = rng.normal(size=(subject_count, feature_count)) + labels[:, None]
    source = (np.arange(subject_count) >= 42) * has_source
    scans = bench.Scans.of(np.zeros((subject_count, 1, 1)), source=source)
    train = bench.Labelled(scans, labels, np.arange(subject_count))
    # The calibration counts scans, so both fits get 180: equally and unequally distributed.
    unequal_repeats = np.concatenate(
        [rng.permutation(np.tile([1, 3, 5], triple_count)) for triple_count in (14, 6)]
    )
    even, uneven = (
        fit_probe([features[indices]], train[indices], target=target)
        for indices in (
            np.repeat(np.arange(subject_count), repeats) for repeats in (3, unequal_repeats)
        )
    )
    for name, expected in even.items():
        assert np.linalg.norm(uneven[name] - expected) < 0.01 * np.linalg.norm(expected) + 1e-6


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.type_name)
def test_network_loss_is_invariant_to_repeated_scans(target):
    task, indices = make_task(target), np.array([0, 0, 0, 1, 2, 2])
    labels = np.arange(3) % max(2, target.outputs)
    encoded = task.encode_labels(labels, task.fit_scaling(labels))
    outputs = torch.arange(3.0 * target.outputs).reshape(3, -1).sin()
    weights = bench.Labelled(
        make_small_cohort().scans[indices], labels[indices], indices, indices
    ).weights
    weighted = task.compute_loss(outputs[indices], encoded[indices], torch.from_numpy(weights))
    assert float(weighted) == pytest.approx(float(task.compute_loss(outputs, encoded)))


class ScanPrevalence(bench.Method):
    def fit(self, train, validation=None):
        self.state["prevalence"] = np.array(train.labels.mean())

    def predict_proba(self, scans):
        return np.full(len(scans), self.state["prevalence"])


class InterceptOnly(bench.SklearnMethod):
    def estimator(self):
        return LogisticRegression(alpha=1e9)


@pytest.mark.parametrize(
    "method",
    [
        make_method("majority"),
        make_method("correlation-lr"),
        make_method("gcn", epochs=60, rate=0.01, precision="float32"),
        make_method("bnt", epochs=20, rate=0.003, precision="float32"),
        ScanPrevalence(),
        InterceptOnly(),
    ],
    ids=lambda method: type(method).__name__,
)
def test_uninformative_method_predicts_subject_prevalence(method):
    subject_ids = np.repeat(np.arange(16), [4, 1] * 8)  # controls have four scans
    scans = make_small_cohort().scans[np.zeros(len(subject_ids), dtype=int)]
    train = bench.Labelled(scans, subject_ids % 2, subject_ids, subject_ids)
    fitted = fitting.fit_method(fitting.pretrain_method(method, scans, 0, "cpu"), train)
    assert fitting.compute_decision_threshold(fitted, train.labels, subject_ids) == 0.5
    assert fitting.compute_predictions(fitted, scans[:1])[0] == pytest.approx(0.5, abs=0.12)


def test_recall_is_unbiased_by_extra_control_scans():
    scan_counts = [4, 1] * 40
    labels = np.repeat(np.arange(80) % 2, scan_counts)
    scores = bench.run(
        "tangent-lr", make_longitudinal_cohort(scan_counts, labels, 0.4 * labels), **ONE_SEED
    )
    assert scores["recall"].mean() == pytest.approx(scores["specificity"].mean(), abs=15)


@settings(max_examples=12)
@given(st.lists(st.integers(1, 3), min_size=12, max_size=20), st.integers(0, 99))
def test_splits_and_permutations_group_sessions_by_subject(scan_counts, permutation_index):
    scan_counts[0] = 2
    subject_ids = np.repeat(np.arange(len(scan_counts)), scan_counts)
    scores = 100.0 * subject_ids + np.arange(len(subject_ids))
    cohort = make_longitudinal_cohort(scan_counts, scores, 0 * scores, classes="none", quiet=True)
    protocol = CrossValidation(1.0, fold_count=3)
    for split in protocol.get_splits(cohort, 0):
        assert not set(cohort.people[split.test]) & set(cohort.people[split.train])
        permuted = protocol.permute_split(cohort, split, False, permutation_index).labels
        assert sorted(permuted[split.test]) == sorted(cohort.labels[split.test])
        for subject_id in set(cohort.people):
            assert len(set(permuted[cohort.people == subject_id] // 100)) == 1


def test_within_subject_design_is_scored_by_session_and_tested_by_subject():
    cohort = make_pre_post_cohort(0.6)
    bench.run("tangent-lr", cohort, permutations=19, folds=2, **ONE_SEED)
    exported = bench.export()
    assert len(exported.drop_duplicates(["subject", "session"])) == len(exported) == 80
    assert exported.groupby("subject")["fold"].nunique().max() == 1
    auc = bench.table().set_index("metric").loc["auc"]
    assert (auc["ci_low"] > 70, auc["test"], auc["p_permutation"]) == (True, "subjects", 0.05)
    assert "scored in each of 80 sessions" in bench.format_table()
    assert "Balanced" not in bench.format_table()
    bench.run(
        "tangent-lr,majority", cohort, shuffle_labels=True, results="shuffled", folds=2, **SERIAL
    )
    (comparison,) = bench.compare("shuffled").itertuples()
    assert (comparison.units, abs(comparison.difference) < 10) == (40, True)


def test_continuous_target_is_not_averaged_over_sessions():
    scores = np.tile([-45.0, 45.0], 40) + np.random.default_rng(0).normal(size=80)
    fits = bench.run(
        "majority",
        make_longitudinal_cohort([2] * 40, scores, 0 * scores, classes="none"),
        **ONE_SEED,
    )
    assert fits["mae"].mean() == pytest.approx(45, abs=1)


def test_per_scan_export_averages_to_subject_prediction():
    scan_counts = [1, 2, 3] * 8
    labels = np.repeat(np.arange(24) % 2, scan_counts)
    bench.run("correlation-lr", make_longitudinal_cohort(scan_counts, labels, labels), **ONE_SEED)
    by_scan, by_subject = bench.export(per_scan=True), bench.export().set_index("subject")
    assert by_scan["scans"].nunique() == len(by_scan) == 48
    means = by_scan.groupby("subject")[["probability", "label"]].mean().loc[by_subject.index]
    np.testing.assert_allclose(means, by_subject[["probability", "label"]])
    for path in Path("results/runs").glob("*/seed*"):
        documents.save_record(path, replace(documents.load_record(path, StoredFit), per_scan=[]))
    with pytest.raises(bench.BenchError, match="only each subject's mean"):
        bench.export(per_scan=True)
