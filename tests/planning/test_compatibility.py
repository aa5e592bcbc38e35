"""The check that scans match the ROIs of a model or of another cohort."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench import BenchError
from bench.planning.joining import join_cohorts

ROI_COUNT = 60
TIME = {"orientation": "time-by-roi"}
INDICES = np.arange(ROI_COUNT)


def simulate_series(count, seed):
    random = np.random.default_rng(seed)
    mixing = np.eye(ROI_COUNT) + np.random.default_rng(0).normal(0, 0.12, (ROI_COUNT, ROI_COUNT))
    return random.normal(size=(count, 100, ROI_COUNT)) @ mixing


def make_cohort(series, name, as_matrices=False):
    scans = [np.corrcoef(scan.T) for scan in series] if as_matrices else series
    options = {"matrices": "pearson"} if as_matrices else TIME
    subjects = [f"{name}{index}" for index in range(len(series))]
    labels = np.arange(len(series)) % 2 if len(series) > 1 else None
    return bench.make_cohort(scans, labels, subject=subjects, name=name, **options)


@cache
def get_training():
    cohort = make_cohort(simulate_series(40, seed=1), "train")
    return cohort, bench.fit("tangent-lr", cohort)


FAULTS = {
    "reverse order": lambda x, random: x[..., ::-1],
    "one hemisphere before": lambda x, random: x[..., np.r_[INDICES[::2], INDICES[1::2]]],
    "sorted as text": lambda x, random: x[..., np.argsort((INDICES + 1).astype(str))],
    "shifted by one": lambda x, random: np.roll(x, 1, axis=-1),
    "another order": lambda x, random: x[..., random.permutation(ROI_COUNT)],
    "noise": lambda x, random: random.normal(size=x.shape),
}


@settings(max_examples=12)
@given(
    cause=st.sampled_from(sorted(FAULTS)),
    counts=st.sampled_from([(1, 1), (8, 1), (8, 8)]),
    as_matrices=st.booleans(),
    seed=st.integers(2, 999),
)
def test_predict_and_join_reject_other_roi_order(cause, counts, as_matrices, seed):
    training, model = get_training()
    count, faulty_count = counts
    series = simulate_series(count, seed)
    assert len(bench.predict(model, make_cohort(series, "new", as_matrices))) == count
    series[:faulty_count] = FAULTS[cause](series[:faulty_count], np.random.default_rng(seed))
    faulty = make_cohort(series, "new", as_matrices)
    with pytest.raises(BenchError, match=f"new0.* does not fit the model's.*{cause}"):
        bench.predict(model, faulty)
    for first, second in ((training, faulty), (faulty, training)):
        with pytest.raises(BenchError, match=f"in new does not fit train.*{cause}"):
            join_cohorts(first, [second])


def test_predict_and_join_accept_other_pipeline():
    training, model = get_training()
    series = simulate_series(10, seed=2)[:, :50]
    series = series + np.roll(series, 1, axis=1) - 2 * series.mean(axis=2, keepdims=True)
    cohort = make_cohort(series, "new")
    assert len(bench.predict(model, cohort)) == 10
    assert len(join_cohorts(training, [cohort])[0]) == 50


@pytest.mark.parametrize("option", ["borrow", "test_on", "pretrain_on", "start_from"])
def test_run_rejects_other_roi_order_in_every_source(option):
    training, model = get_training()
    model.save("model")
    source = "model" if option == "start_from" else training
    cohort = make_cohort(simulate_series(20, seed=2)[..., ::-1], "new")
    with pytest.raises(BenchError, match="reverse order"):
        bench.run("tangent-lr", cohort, **{option: source})


def test_predict_checks_roi_order_without_sketch():
    model, series = replace(get_training()[1], sketch={}), simulate_series(1, seed=2)
    assert len(bench.predict(model, make_cohort(series, "new"))) == 1
    with pytest.raises(BenchError, match="reverse order"):
        bench.predict(model, make_cohort(series[..., ::-1], "new"))


def test_predict_accepts_real_pipelines_but_not_reversed_rois(real_cohort, real_data):
    abide, adhd = real_cohort("abide"), real_cohort("adhd")
    model = bench.fit("correlation-lr", abide[::20])
    sample = real_data / "abide-pcp-sample.tar.xz"
    dparsf = bench.fetch("abide-pcp", sample, pipeline="dparsf", strategy="filt_global")
    for cohort in (dparsf, adhd[::20]):
        assert len(bench.predict(model, cohort.without_labels())) == len(cohort)
        with pytest.raises(BenchError, match="reverse order"):
            bench.predict(model, bench.make_cohort([cohort.scans.series[0][:, ::-1]], **TIME))
