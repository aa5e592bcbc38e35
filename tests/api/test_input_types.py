"""Unequal scan lengths, repeated scans and matrices, in runs and stored models."""

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort

import bench

COHORT = make_small_cohort(subject_count=40, timepoint_count=90)
SIGNALS, LABELS = COHORT.scans.signals, COHORT.labels
ONE_SEED = {"seeds": 1, "folds": 2, "quick": True, **SERIAL}


def make_unequal_length_cohort(signals):
    return bench.make_cohort(
        [scan[: 60 + 30 * (index % 4 < 2)] for index, scan in enumerate(signals)], LABELS
    )


def test_only_whole_scan_methods_read_past_common_length():
    changed = SIGNALS.copy()
    changed[:, 60:] = changed[::-1, 60:]
    for directory, signals in (("before", SIGNALS), ("after", changed)):
        bench.run(
            "fenet,tangent-lr", make_unequal_length_cohort(signals), results=directory, **ONE_SEED
        )
    before, after = (
        bench.export(directory).set_index("method") for directory in ("before", "after")
    )
    is_equal = (before["probability"] == after["probability"]).groupby("method").all()
    assert is_equal.to_dict() == {"fenet": True, "tangent-lr": False}
    table = bench.format_table("before")
    assert "FENet used the first 60 time points; Tangent LR used" in table
    bench.run("tangent-lr", make_unequal_length_cohort(changed), results="before", **ONE_SEED)
    assert bench.export("before", methods="tangent-lr")["probability"].tolist() == (
        after.loc["tangent-lr", "probability"].tolist()
    )


def test_connectivity_model_accepts_any_length_and_matrices():
    model = bench.fit("tangent-lr", make_unequal_length_cohort(SIGNALS), "model")
    new = make_small_cohort(subject_count=6, timepoint_count=120, seed=1).scans.signals
    short, long = (bench.predict("model", bench.make_cohort(new[:, :n])) for n in (40, 120))
    assert np.abs(short["probability"] - long["probability"]).max() > 0.01
    matrices = bench.make_cohort([np.corrcoef(scan.T) for scan in new])
    assert bench.predict(model, matrices)["probability"].tolist() == pytest.approx(
        long["probability"].tolist(), abs=1e-4
    )
    with pytest.raises(bench.BenchError, match="needs time series"):
        bench.predict(
            bench.fit("meanmlp", COHORT, quick=True, skip_cross_validation=True), matrices
        )


def test_subject_is_scored_once_and_export_lists_scans():
    subject_ids = np.arange(40) % 20
    cohort = bench.make_cohort(SIGNALS, LABELS, subject=subject_ids, session=np.arange(40) // 20)
    bench.run("tangent-lr", cohort, **ONE_SEED)
    export = bench.export()
    assert sorted(export["subject"].astype(int)) == list(range(20))
    assert (export["scans"].str.count(";") == 1).all()
    assert len(bench.predict(bench.fit("tangent-lr", COHORT), cohort)) == 20


def test_matrices_reduce_or_skip_methods():
    matrices = bench.make_cohort([np.corrcoef(scan.T) for scan in SIGNALS], LABELS)
    scores = bench.run("fenet,gca,meanmlp,tangent-lr,fenet-plus", matrices, **ONE_SEED)
    assert (scores["error"] == "").all()
    variants = scores.groupby("method")["variant"].first()
    assert variants["fenet"] == "quick folds=2 node_features=correlations"
    assert variants["tangent-lr"] == "quick folds=2"
    table = bench.format_table()
    assert "meanMLP (quick folds=2) on arrays was skipped: it needs time series" in table
    assert len(bench.explain(bench.fit("tangent-lr", matrices), "why")) == 12
