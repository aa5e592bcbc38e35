"""Source cohorts and stored encoders: their effect, and the absence of leakage."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SERIAL, make_small_cohort
from writers import write_cohort

import bench
from bench import BenchError
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort

POPULATION = make_small_cohort(subject_count=240, roi_count=16, effect=0.5)
ONE_SEED = {"seeds": 1, "folds": 2, **SERIAL}


def make_lab_cohort(name, indices, timepoint_count=48, **columns):
    signals, ids = POPULATION.scans.signals[indices, :timepoint_count], POPULATION.subjects[indices]
    columns = {"subject": ids, "tr": 2.0} | columns
    return bench.make_cohort(signals, POPULATION.labels[indices], name=name, quiet=True, **columns)


PRIMARY, SOURCE = (
    make_lab_cohort("own", slice(40)),
    make_lab_cohort("other", slice(40, 240), timepoint_count=40, tr=2.5),
)


def test_borrow_improves_small_cohort_and_adds_controls():
    scores = bench.run("tangent-lr", PRIMARY, borrow=SOURCE, labels=0.25, seeds=3, **SERIAL)
    means = scores.groupby("variant")["auc"].mean()
    assert means["borrow=other"] > means[""] + 5
    assert set(bench.export()["subject"]) == set(PRIMARY.subjects)
    comparison, _ = bench.compare(against="tangent-lr").itertuples()
    assert (comparison.units, comparison.test) == (40, "subjects")
    table = bench.format_table()
    assert re.search(rf"\) +\| {means['source-only=other']:.1f} +\| [+−]", table)
    assert f"| +{comparison.difference:.1f} (" in table


@pytest.mark.parametrize("protocol", ["cv", "paper"])
@pytest.mark.parametrize("role", ["borrow", "pretrain_on"])
def test_source_scans_enter_only_training(role, protocol, jobs):
    options = {"protocol": protocol, "search": "tpe", "trials": 1, role: SOURCE}
    bench.run("fenet", PRIMARY, settings={"epochs": 1}, **options, **ONE_SEED)
    source_indices = set(range(40, 240))
    borrowing_jobs = [
        job
        for job in jobs
        if source_indices <= set(job.pretrain) and job.fits[0].train.indices[0] < 40
    ]
    assert borrowing_jobs
    for fit in (fit for job in borrowing_jobs for fit in job.fits):
        assert max(fit.test) < 40  # in a search's trials too
        assert not set(fit.validation.indices) & source_indices
        assert set(fit.train.indices) & source_indices == (
            source_indices if role == "borrow" else set()
        )


@pytest.mark.parametrize("role", ["borrow", "pretrain_on"])
def test_test_scan_affects_no_other_prediction(role):
    signals = PRIMARY.scans.signals.copy()
    signals[0] = np.random.default_rng(0).normal(size=signals[0].shape)
    exports = []
    for cohort in (PRIMARY, replace(PRIMARY, scans=PRIMARY.scans.with_signals(signals))):
        options = {
            role: SOURCE,
            "settings": {"epochs": 2},
            "results": f"r{len(exports)}",
            **ONE_SEED,
        }
        bench.run("fenet,fenet-plus", cohort, **options)
        exports.append(bench.export(options["results"]))
    before, after = exports
    changed = before["subject"] == PRIMARY.subjects[0]
    same_fold = before["fold"] == before["fold"][changed].iloc[0]
    is_changed = (before["probability"] - after["probability"]).abs() > 1e-6
    assert is_changed[changed].all()
    assert not is_changed[same_fold & ~changed].any()


@pytest.mark.parametrize("protocol", ["cv", "paper"])
def test_source_only_control_reads_no_primary_label(protocol):
    exports = []
    for shuffle in (False, True):
        options = {"protocol": protocol, "shuffle_labels": shuffle, "results": str(shuffle)}
        bench.run(
            "tangent-lr,meanmlp",
            PRIMARY,
            borrow=SOURCE[:40],
            settings={"epochs": 2},
            **options,
            **ONE_SEED,
        )
        control = bench.export(str(shuffle)).query("variant.str.contains('source-only')")
        exports.append(control.groupby(["method", "fold"])["probability"].rank())
    assert len(exports[0]) == 2 * len(PRIMARY)
    assert exports[0].tolist() == exports[1].tolist()


def test_source_only_control_equals_external_validation(jobs):
    source = make_lab_cohort("other", slice(40, 100))
    bench.run("smoothing", PRIMARY, borrow=source, **ONE_SEED)
    assert [len(job.fits) for job in jobs if job.fits[0].train.indices[0] >= 40] == [2]
    bench.run("smoothing", source, test_on=PRIMARY, seeds=1, results="external", **SERIAL)
    control, external = (
        table.sort_values("subject")["probability"].tolist()
        for table in (bench.export(variant="folds=2 source-only=other"), bench.export("external"))
    )
    assert control == pytest.approx(external, abs=1e-6)


def test_borrow_only_pretrains_on_unlabelled_scans(jobs):
    source = replace(SOURCE, labels=np.where(np.arange(len(SOURCE)) < 10, -1, SOURCE.labels))
    bench.run("smoothing", PRIMARY, borrow=source, **ONE_SEED)
    assert {label for job in jobs for fit in job.fits for label in fit.train.labels} == {0, 1}
    assert sum(set(range(40, 50)) <= set(job.pretrain) for job in jobs) == 3


def test_source_only_control_is_skipped_for_one_class():
    bench.run("correlation-lr", PRIMARY, borrow=SOURCE[SOURCE.labels == 0], **ONE_SEED)
    assert "has 0 patients in the source" in bench.format_table()


def test_borrow_reduces_method_equally_in_controls():
    matrices = replace(SOURCE, scans=SOURCE.scans.with_matrices(SOURCE.scans.connectivity()))
    scores = bench.run("smoothing", PRIMARY, borrow=matrices, **ONE_SEED)
    assert scores["variant"].nunique() == 3
    assert scores["variant"].str.contains("node_features=correlations").all()
    assert "a dash is a baseline" not in bench.format_table()


def test_pretrain_on_reads_no_label():
    for directory, source in (("a", SOURCE), ("b", replace(SOURCE, labels=1 - SOURCE.labels))):
        bench.run("tangent-lr", PRIMARY, pretrain_on=source, results=directory, **ONE_SEED)
    assert bench.export("a").equals(bench.export("b"))
    bench.run("tangent-lr", PRIMARY, results="alone", **ONE_SEED)
    assert not bench.export("alone")["probability"].equals(bench.export("a")["probability"])


def test_borrow_scores_chance_with_shuffled_labels():
    primary = make_lab_cohort("own", slice(120))
    options = {"shuffle_labels": True, "seeds": 6, "folds": 2, **SERIAL}
    scores = bench.run(
        "correlation-lr", primary, borrow=make_lab_cohort("other", slice(120, 240)), **options
    )
    assert 42 < scores.query("variant.str.contains('borrow')")["auc"].mean() < 58


def test_borrow_excludes_and_counts_shared_subjects(jobs):
    renamed = make_lab_cohort(
        "other", slice(30, 100), subject=[f"x{number}" for number in range(70)]
    )
    bench.run("majority", PRIMARY, borrow=renamed, **ONE_SEED)
    assert max(len(fit.train.indices) for job in jobs for fit in job.fits) == 20 + 60
    assert "10 subjects of other are excluded: they are also in own" in bench.format_table()


def test_keep_unlabelled_only_pretrains(tmp_path, jobs):
    manifest, _ = write_cohort(tmp_path, make_synthetic_raw_cohort(subject_count=30).records)
    table = pd.read_csv(manifest, sep="\t")
    table.assign(label=table["label"].where(table.index < 20)).to_csv(manifest, index=False)
    bench.run("tangent-lr", manifest, keep_unlabelled=True, **ONE_SEED)
    assert [(len(job.pretrain), len(job.fits[0].train.indices)) for job in jobs] == [(20, 10)] * 2
    assert "20 subjects (10 patients), and 10 unlabelled subjects" in bench.format_table()


def test_fit_accepts_borrow():
    new = make_small_cohort(subject_count=100, roi_count=16, effect=0.5, seed=0).scans.signals
    test_cohort = bench.make_cohort(new, tr=2.0, quiet=True)
    baseline = bench.fit("tangent-lr", PRIMARY[:8])
    borrowing = bench.fit("tangent-lr", PRIMARY[:8], "model", borrow=SOURCE)
    assert bench.predict("model", test_cohort).equals(bench.predict(borrowing, test_cohort))
    assert not bench.predict(baseline, test_cohort).equals(bench.predict(borrowing, test_cohort))


def test_start_from_replaces_pretraining(jobs, command):
    bench.fit("fenet", SOURCE, "encoder", pretrain_only=True, quick=True, device="cpu")
    with pytest.raises(BenchError, match="no classifier"):
        bench.predict("encoder", PRIMARY)
    primary = make_lab_cohort("own", slice(40), tr=2.5)
    scores = bench.run("fenet", primary, start_from="encoder", **ONE_SEED)
    assert scores["variant"].tolist() == ["folds=2 start-from=encoder"] * 2
    assert (scores["error"] == "").all()
    assert [len(job.pretrain) for job in jobs] == [0]
    bench.fit("fenet", SOURCE, "encoder", pretrain_only=True, quick=True, seed=1, device="cpu")
    assert not bench.run("fenet", primary, start_from="encoder", **ONE_SEED).equals(scores)
    with pytest.raises(BenchError, match="neither set nor search"):
        bench.run("fenet", primary, start_from="encoder", settings={"gamma": 1})
    overlapping = make_lab_cohort(
        "own", slice(30, 60), tr=2.5, subject=[f"x{number}" for number in range(30)]
    )
    with pytest.raises(BenchError, match="was trained on 20 scans of subjects in own"):
        bench.run("fenet", overlapping, start_from="encoder")


def test_predict_scores_only_new_subjects():
    model = bench.fit("tangent-lr", make_lab_cohort("training", slice(100)))
    expected = bench.predict(model, make_lab_cohort("new", slice(100, 200))).attrs["scores"]
    with pytest.warns(bench.LeakageWarning, match="trained on 40 of these subjects"):
        mixed = bench.predict(model, make_lab_cohort("new", slice(60, 200)))
    assert len(mixed) == 140
    assert mixed.attrs["scores"] == pytest.approx(expected)
    assert 60 < expected["auc"] < 100


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ("majority", {"borrow": make_small_cohort(roi_count=12, seed=1)}, "another atlas"),
        ("majority", {"borrow": PRIMARY}, "none remains"),
        ("meanmlp", {"pretrain_on": SOURCE}, "none of these methods pre-trains"),
        ("fenet", {"shared_ids": "same"}, "at least two cohorts"),
        ("fenet", {"test_on": SOURCE, "folds": 3}, "defines the split"),
        ("fenet", {"pretrain_on": SOURCE, "start_from": "encoder"}, "Omit `pretrain_on`"),
    ],
)
def test_run_rejects_invalid_source_options(methods, options, message):
    with pytest.raises(BenchError, match=message):
        bench.run(methods, PRIMARY, **options)


def test_borrow_rejects_other_diagnosis():
    primary, source = replace(PRIMARY, diagnosis="autism"), replace(SOURCE, diagnosis="ADHD")
    with pytest.raises(BenchError, match="`pretrain_on` uses a cohort without its labels"):
        bench.run("majority", primary, borrow=source)


def test_borrow_adjusts_pooling_method_to_primary_prevalence(tmp_path):
    class PrevalenceMethod(bench.Method):
        def fit(self, train, validation=None):
            self.state["prevalence"] = np.array(train.labels.mean())

        def predict_proba(self, scans):
            return np.full(len(scans), self.state["prevalence"])

    rare = make_lab_cohort("rare", np.r_[0:32:2, 1:8:2])  # 16 controls and 4 patients
    bench.fit(PrevalenceMethod, rare, tmp_path / "model", borrow=SOURCE)
    predicted = bench.predict(tmp_path / "model", rare, PrevalenceMethod)
    assert predicted["probability"].tolist() == pytest.approx([0.2] * 20)
