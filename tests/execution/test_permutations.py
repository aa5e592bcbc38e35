"""Tests of the permutation test."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SERIAL, make_small_cohort
from hypothesis import given
from hypothesis import strategies as st
from writers import write_cohort

import bench
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.protocols.leave_site_out import LeaveSiteOut
from bench.evaluation.protocols.paper import PaperProtocol
from bench.evaluation.statistics import compute_permutation_p
from bench.execution import executors
from bench.storage import documents
from bench.storage.records import NullScores

COHORT = make_small_cohort(subject_count=60, effect=1.5)
OPTIONS = {"seeds": 1, "folds": 2, "labels": 1, **SERIAL}


def list_null_score_paths(directory="results/runs"):
    return sorted(Path(directory).glob("*/permutations*.gz"))


@given(st.sampled_from([CrossValidation(), PaperProtocol(), LeaveSiteOut()]), st.integers(0, 999))
def test_permute_split_permutes_within_fold_and_site(protocol, permutation_index):
    splits = protocol.get_splits(COHORT, 0)
    permuted_splits = [
        protocol.permute_split(COHORT, split, False, permutation_index) for split in splits
    ]
    assert (permuted_splits[0].labels != COHORT.labels).any()
    for split, permuted in zip(splits, permuted_splits, strict=True):
        assert permuted.test.tolist() == split.test.tolist()
        assert permuted.labels.tolist() == permuted_splits[0].labels.tolist()
        for site in set(COHORT.scans.site):
            indices = split.test[COHORT.scans.site[split.test] == site]
            assert permuted.labels[indices].sum() == COHORT.labels[indices].sum()


def test_permutation_test_has_nominal_level_under_site_confound():
    sites = np.arange(60) // 30
    labels = (np.arange(60) % 30 < np.where(sites, 21, 9)).astype(int)
    cohort = replace(COHORT, labels=labels, scans=replace(COHORT.scans, site=sites.astype(str)))
    # 600 simulated studies, in which only the site links the features to the labels.
    features = np.random.default_rng(0).normal(size=(600, 60, 5)) + sites[:, None]

    def compute_aucs(split):
        centred = split.labels[split.labelled] - split.labels[split.labelled].mean()
        scores = np.matvec(features[:, split.test], centred @ features[:, split.labelled])
        is_patient = split.labels[split.test] == 1
        return (scores[:, is_patient, None] > scores[:, None, ~is_patient]).mean(axis=(1, 2))

    protocol = CrossValidation(1.0, fold_count=3)
    splits = protocol.get_splits(cohort, 0)
    observed = np.mean([compute_aucs(split) for split in splits], axis=0)
    null = np.mean(
        [
            [
                compute_aucs(protocol.permute_split(cohort, split, False, index))
                for index in range(19)
            ]
            for split in splits
        ],
        axis=0,
    )
    p_values = np.array(list(map(compute_permutation_p, observed, null.T, strict=True)))
    assert np.mean(p_values <= 0.05) == pytest.approx(0.05, abs=0.025)


def test_permutation_test_gives_minimum_p_for_true_effect(command):
    bench.run("tangent-lr,majority", COHORT, permutations=19, **OPTIONS)
    table = pd.read_csv(io.StringIO(command("table --format csv").out))
    p_values = table.set_index(["method", "metric"])["p_permutation"]
    assert p_values["tangent-lr", "auc"] == p_values["tangent-lr", "brier"] == 0.05
    assert p_values["majority", "auc"] == 1
    auc_rows = table.query("metric == 'auc'").set_index("method")
    assert auc_rows["p_permutation_adjusted"].to_dict() == {"majority": 1, "tangent-lr": 0.05}
    assert auc_rows["permutation_observed"].equals(auc_rows["mean"])
    assert "Permutation test" in bench.format_table()
    assert len(list(Path("results/runs/figures").glob("null-*"))) == 2


@pytest.fixture
def skip_figures(monkeypatch):
    monkeypatch.setattr("bench.reports.plotting.studies.save_null_figures", lambda *_: [])


def test_permutations_resume_and_share_pretraining(jobs, skip_figures):
    bench.run("tangent-lr", COHORT, permutations=5, results="uninterrupted", **OPTIONS)
    assert sum(job.pretrained is None for job in jobs) == 2 + 2
    bench.run("tangent-lr", COHORT, permutations=2, **OPTIONS)
    estimate = bench.run("tangent-lr", COHORT, permutations=5, dry_run=True, **OPTIONS)
    assert estimate[["fits", "stored"]].to_numpy().tolist() == [[12, 6]]
    jobs.clear()
    bench.run("tangent-lr", COHORT, permutations=5, **OPTIONS)
    assert sum(len(job.fits) for job in jobs) == 6
    expected = [path.read_bytes() for path in list_null_score_paths("uninterrupted")]
    assert [path.read_bytes() for path in list_null_score_paths()] == expected


def test_permutations_repeat_search_and_supervised_training(jobs, skip_figures):
    options = {"quick": True, "settings": ["epochs=10"], "search": "tpe", "trials": 2, **OPTIONS}
    bench.run("meanmlp", COHORT, permutations=2, **options)
    final_fits = [job.fits[0] for job in jobs if len(job.fits) == 1]
    assert len(final_fits) == 2 * (1 + 2)
    assert len({fit.train.labels.tobytes() for fit in final_fits}) == 6
    assert len(jobs) > 2 * len(final_fits) - 1


def test_permutations_are_reused_after_renaming_classes(jobs, skip_figures, tmp_path):
    records = make_synthetic_raw_cohort(subject_count=30).records
    manifest, _ = write_cohort(tmp_path / "lab", records)
    table, scores = pd.read_csv(manifest, sep="\t"), []
    for permutation_count, class_names in ((2, ["a", "b", "c"]), (3, ["a", "bb", "c"])):
        table.assign(subtype=class_names * 10).to_csv(manifest, sep="\t", index=False)
        jobs.clear()
        options = {"target": "subtype", "permutations": permutation_count, **OPTIONS}
        scores.append(bench.run("correlation-lr", manifest, **options))
    assert sum(len(job.fits) for job in jobs) == 2
    assert scores[1]["recall_bb"].equals(scores[0]["recall_b"])
    assert bench.table().set_index("metric").loc["recall_bb", "p_permutation"] >= 0.25
    assert "Recall bb" in bench.report().read_text("utf-8")


def test_permutations_of_concurrent_run_are_not_overwritten(monkeypatch, skip_figures):
    execute_job = executors.execute_job

    def execute_after_concurrent_run(job, *arguments):
        monkeypatch.setattr(executors, "execute_job", execute_job)
        bench.run("correlation-lr", COHORT, permutations=4, **OPTIONS)
        return execute_job(job, *arguments)

    bench.run("correlation-lr", COHORT, **OPTIONS)
    monkeypatch.setattr(executors, "execute_job", execute_after_concurrent_run)
    bench.run("correlation-lr", COHORT, permutations=2, **OPTIONS)
    counts = [len(documents.load_record(path, NullScores)) for path in list_null_score_paths()]
    assert counts == [4, 4]
