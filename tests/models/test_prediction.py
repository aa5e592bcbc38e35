"""`bench fit` and `bench predict`."""

import json
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import METHODS, NETWORKS, make_small_cohort
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_info, threadpool_limits
from writers import write_cohort

import bench
from bench import BenchError
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort

TRAINING, NEW = make_small_cohort(), make_small_cohort(subject_count=6, seed=1)
QUICK = {"quick": True, "device": "cpu"}
fit_model = partial(bench.fit, skip_cross_validation=True)


@cache
def fit_fenet_plus():
    return fit_model("fenet-plus", "synthetic")


@pytest.mark.parametrize("name", METHODS)
def test_saved_model_predicts_identically(name, tmp_path):
    settings = {"epochs": 10} if name in NETWORKS else {}
    settings |= {"heads": 1} if name == "bolt" else {}
    before = bench.predict(fit_model(name, TRAINING, "model", settings=settings, **QUICK), NEW)
    assert sorted(path.suffix for path in (tmp_path / "model").iterdir()) == [
        ".json",
        ".safetensors",
    ]
    assert bench.predict("model", NEW).equals(before)
    single = bench.predict("model", NEW[np.array([2])])
    assert single["probability"][0] == pytest.approx(before["probability"][2], abs=1e-5)


def test_predict_reads_unlabelled_files(command, tmp_path):
    records = make_synthetic_raw_cohort(subject_count=3, timepoint_count=80, seed=1).records
    manifest, _ = write_cohort(tmp_path, records, "npy-roi-rows")
    pd.read_csv(manifest, sep="\t").drop(columns="label").to_csv(manifest, index=False)
    assert command("fit --method tangent-lr --dataset synthetic --out model").code == 0
    lines = command(f"predict model --dataset {manifest}").out.splitlines()
    expected = bench.predict("model", bench.make_cohort([record.series for record in records]))
    assert lines[0] == "subject,probability,prediction,prediction_set,atypical"
    assert [float(line.split(",")[1]) for line in lines[1:]] == expected["probability"].tolist()
    assert expected["prediction"].tolist() == (expected["probability"] > 0.5).tolist()


@pytest.mark.parametrize(
    ("sizes", "file_format", "message"),
    [
        ({"roi_count": 15}, "npy", "different atlas"),
        ({}, "csv", "another atlas.*Region_0_L"),
        ({"timepoint_count": 20}, "npy", "too short: the model needs 30"),
        ({}, "npy", "needs the TR"),
    ],
)
def test_predict_rejects_incompatible_scans(sizes, file_format, message, tmp_path):
    model = fit_fenet_plus()
    manifest, _ = write_cohort(
        tmp_path, make_synthetic_raw_cohort(subject_count=1, **sizes).records, file_format
    )
    with pytest.raises(BenchError, match=message):
        bench.predict(model, manifest)


def test_predict_matches_rois_by_name():
    model = fit_model("correlation-lr", TRAINING)
    reversed_cohort = bench.make_cohort(
        NEW.scans.signals[..., ::-1], roi_names=NEW.atlas.names[::-1]
    )
    assert bench.predict(model, reversed_cohort)["probability"].equals(
        bench.predict(model, NEW)["probability"]
    )


def test_load_model_rejects_damaged_and_newer_models(tmp_path):
    fit_model("majority", TRAINING, "model")
    fit_model("tangent-lr", TRAINING, "model")
    (weights,) = (tmp_path / "model").glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    with pytest.raises(BenchError, match="safetensors is missing or corrupt"):
        bench.load_model("model")
    (tmp_path / "model/model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(BenchError, match="later release"):
        bench.load_model("model")


def test_predict_rejects_other_method():
    model = fit_model("tangent-lr", TRAINING, "model")
    for argument in (model, "model"):
        with pytest.raises(BenchError, match=r"a model of tangent-lr, .*fenet"):
            bench.predict(argument, NEW, "fenet")
    assert bench.predict("model", NEW, "Tangent-LR").equals(bench.predict(model, NEW))


def replace_columns(cohort, **columns):
    return replace(cohort, scans=replace(cohort.scans, **columns))


def test_predict_rejects_other_tr_for_time_series_methods():
    fast, near = (replace_columns(NEW, tr=np.full(6, tr)) for tr in (0.4, 2.2))
    fit_model("fenet", TRAINING, "model", **QUICK)
    with pytest.raises(BenchError, match=r"trained at a TR of 2 s; s0000 has 0.4 s"):
        bench.predict("model", fast)
    assert len(bench.predict("model", near)) == 6
    assert len(bench.predict(fit_model("tangent-lr", TRAINING), fast)) == 6


def test_predict_rejects_scans_without_most_rois():
    signals = NEW.scans.signals.copy()
    signals[1, :, :7] = signals[2, :, :2] = 0
    with pytest.raises(BenchError, match=r"Most ROIs .* in s0001 \(7 of 12\), so"):
        bench.predict(
            fit_model("tangent-lr", TRAINING), replace(NEW, scans=NEW.scans.with_signals(signals))
        )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"sex": np.array(list("121212"))}, "trained with sex as F, M, and synthetic has 1, 2"),
        ({"age": NEW.scans.age * 12}, "trained with age from .* same unit"),
        ({"motion": NEW.scans.motion * 1000}, "trained with motion from .* same unit"),
    ],
)
def test_predict_rejects_other_covariate_coding(columns, message):
    fit_model("confounds", TRAINING, "model")
    with pytest.raises(BenchError, match=message):
        bench.predict("model", replace_columns(NEW, **columns))
    assert (
        len(bench.predict(fit_model("tangent-lr", TRAINING), replace_columns(NEW, **columns))) == 6
    )


def test_saved_model_keeps_prevalence_threshold():
    cohort = make_small_cohort(subject_count=200)
    fit_model("tangent-lr", cohort[(cohort.labels == 0) | (np.arange(200) < 50)], "model")
    assert bench.load_model("model").threshold == 0.2
    predicted = bench.predict("model", make_small_cohort(subject_count=60, seed=1))
    assert predicted["probability"].between(0.2, 0.5).any()
    assert predicted["prediction"].tolist() == (predicted["probability"] > 0.2).tolist()


class ArrayStateMethod(bench.Method):
    def fit(self, train, validation=None):
        self.state["prevalence"] = np.array([train.labels.mean() / 2])

    def predict_proba(self, scans):
        return self.state["prevalence"].repeat(len(scans)).astype(float)


class AttributeStateMethod(ArrayStateMethod):
    factor = 1.0

    def fit(self, train, validation=None):
        super().fit(train)
        self.factor = 2.0

    def predict_proba(self, scans):
        return self.factor * super().predict_proba(scans)


class ListStateMethod(ArrayStateMethod):
    def fit(self, train, validation=None):
        super().fit(train)
        self.state["extra"] = [1, 2]


class IndexErrorMethod(ArrayStateMethod):
    def predict_proba(self, scans):
        return super().predict_proba(scans) + 0 * scans.age[7]


def test_saved_model_keeps_array_state():
    fit_model(ArrayStateMethod, TRAINING, "model")
    assert set(bench.predict("model", NEW, ArrayStateMethod)["probability"]) == {0.25}


@pytest.mark.parametrize(
    ("method", "message"),
    [(AttributeStateMethod, "different predictions"), (ListStateMethod, "is a list")],
)
def test_fit_rejects_unserializable_state(method, message, tmp_path):
    with pytest.raises(BenchError, match=f"cannot be saved.*{message}"):
        fit_model(method, TRAINING, "model")
    assert not (tmp_path / "model").exists()
    with pytest.raises(BenchError, match=f"that alone reproduces.*{message}"):
        bench.check_method(method)
    assert len(bench.predict(fit_model(method, TRAINING), NEW)) == 6


def test_predict_names_error_in_user_method():
    with pytest.raises(
        BenchError, match=r"IndexErrorMethod failed: IndexError.*test_prediction.py, line"
    ):
        bench.predict(fit_model(IndexErrorMethod, TRAINING), NEW)


def make_two_sessions(labels, seed):
    series = make_small_cohort(subject_count=len(labels), seed=seed).scans.series
    indices = np.arange(len(labels))
    subjects = [f"lab{seed}-{index // 2}" for index in indices]
    sessions = np.where(indices % 2, "after", "before")
    return bench.make_cohort(series, labels, subject=subjects, session=sessions)


def test_predict_returns_row_per_session_for_changing_target():
    fit_model("tangent-lr", make_two_sessions(np.arange(40) % 2, seed=0), "model")
    cohort = make_two_sessions(np.arange(20) % 2, seed=1)
    table = bench.predict("model", cohort.without_labels())
    assert table["session"].tolist() == ["before", "after"] * 10
    auc = 100 * roc_auc_score(cohort.labels, table["probability"])
    assert bench.predict("model", cohort).attrs["scores"]["auc"] == pytest.approx(auc)
    assert auc > 70


def test_predict_per_scan_averages_to_subject_rows():
    model = fit_model("tangent-lr", TRAINING)
    cohort = make_two_sessions(np.arange(8) // 4, seed=1)
    by_subject, by_scan = (bench.predict(model, cohort, per_scan=flag) for flag in (False, True))
    assert by_scan["scan"].tolist() == cohort.scan_names.tolist()
    means = by_scan.groupby("subject")["probability"].mean()
    assert means.tolist() == pytest.approx(by_subject["probability"].tolist())
    assert by_scan.attrs["scores"] == pytest.approx(by_subject.attrs["scores"], nan_ok=True)


class ThreadCountMethod(ArrayStateMethod):
    def fit(self, train, validation=None):
        super().fit(train)
        counts = [torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())]
        self.state["thread_count"] = np.array([max(counts)])


def test_fit_uses_one_thread_and_restores_limit():
    with threadpool_limits(2):
        model = fit_model(ThreadCountMethod, TRAINING)
        assert max(pool["num_threads"] for pool in threadpool_info()) == 2
    assert model.method.state["thread_count"].tolist() == [1]
