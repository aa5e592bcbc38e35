"""Tests of the protocols with a single test set: `test_on` and `fixed`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SERIAL, make_small_cohort
from scipy import stats
from writers import write_cohort

import bench
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort
from bench.datasets.targets import DEFAULT_TARGET
from bench.evaluation.metrics.base import FoldPredictions, SeedPredictions
from bench.evaluation.metrics.jackknife import compute_influence
from bench.evaluation.metrics.registry import get_scoring
from bench.evaluation.statistics import estimate_on_test_set
from bench.reports.comparisons import compute_chance_scores
from bench.storage.store import read_results


@pytest.mark.parametrize(("metric", "separation"), [("auc", 0.8 / 2**0.5), ("acc", 0.4)])
def test_estimate_on_test_set_has_nominal_coverage(metric, separation):
    rng, labels, zeros = np.random.default_rng(0), np.arange(100) % 2, np.zeros(100, dtype=int)
    expected, is_covered = 100 * stats.norm.cdf(separation), []
    for scores in stats.norm.cdf(rng.normal(size=(1000, 100)) + 0.8 * (labels - 0.5)):
        seed = SeedPredictions([FoldPredictions(DEFAULT_TARGET, labels, scores, zeros, zeros)])
        (values,) = get_scoring(DEFAULT_TARGET).metrics[metric].compute_jackknife(seed)
        estimate = estimate_on_test_set(values[:1], compute_influence(values, labels))
        is_covered.append(estimate.low <= expected <= estimate.high)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.02)


def test_external_validation_fits_once_per_seed(jobs):
    cohort = make_small_cohort(subject_count=160, roi_count=16)
    training, tested = (
        bench.make_cohort(subset.scans.signals, subset.labels, name=name, subject=subset.subjects)
        for name, subset in (("training", cohort[:100]), ("tested", cohort[90:]))
    )
    scores = bench.run("tangent-lr,majority", training, test_on=tested, seeds=3, **SERIAL)
    assert len(scores) == len(jobs) == 6
    assert set(scores["dataset"]) == {"tested"}
    for job in jobs:
        assert (len(job.fits[0].test), len(job.fits[0].train.indices)) == (70, 90)
        assert not set(job.fits[0].test) & {*job.pretrain, *job.fits[0].train.indices}
    auc = bench.table().query("method == 'tangent-lr' and metric == 'auc'").iloc[0]
    assert 60 < auc["ci_low"] < auc["mean"] < auc["ci_high"] <= 100
    assert f"{auc['mean']:.1f} ({auc['ci_low']:.1f}–{auc['ci_high']:.1f})" in bench.format_table()
    (comparison,) = bench.compare(against="majority").itertuples()
    assert (comparison.units, comparison.p_holm < 1e-4) == (70, True)
    assert comparison.ci_low == pytest.approx(auc["ci_low"] - 50)


@pytest.fixture
def write_manifest(tmp_path):
    path, _ = write_cohort(tmp_path, make_synthetic_raw_cohort(subject_count=40).records)

    def write_partitions(partitions, **columns):
        pd.read_csv(path, sep="\t").assign(Split=partitions, **columns).to_csv(
            "split.csv", index=False
        )
        return "split.csv"

    return write_partitions


def test_fixed_split_follows_manifest_partitions(write_manifest, jobs):
    partitions = ["Train"] * 20 + ["val"] * 8 + ["TEST"] * 12
    bench.run(
        "tangent-lr", write_manifest(partitions), protocol="fixed", seeds=1, search="grid", **SERIAL
    )
    *trials, final_fit = (job.fits[0] for job in jobs)
    assert all(trial.test.tolist() == list(range(20, 28)) for trial in trials)
    assert final_fit.train.indices.tolist() == jobs[-1].pretrain.tolist() == list(range(20))
    assert final_fit.test.tolist() == list(range(28, 40))
    bench.run(
        "tangent-lr",
        write_manifest(partitions[::-1]),
        protocol="fixed",
        seeds=1,
        search="grid",
        **SERIAL,
    )
    assert set(bench.export()["subject"]) == {f"s{index:04d}" for index in range(12)}


def test_fixed_split_reports_test_set_composition(write_manifest):
    partitions = [
        "test" if index < 24 and (index % 2 or index < 8) else "train" for index in range(40)
    ]
    bench.run(
        "tangent-lr,majority", write_manifest(partitions), protocol="fixed", seeds=1, **SERIAL
    )
    assert compute_chance_scores(read_results(Path("results/runs")))["acc"] == 100 * 12 / 16
    assert "40 subjects (20 patients), of whom 16 (12 patients) were tested" in bench.format_table()


@pytest.mark.parametrize(
    ("partitions", "columns", "message"),
    [
        (["train"] * 40, {}, "the test partition has no"),
        (["train", "test"] * 20, {}, "the train partition has no patients"),
        (["train"] * 20 + ["holdout"] * 20, {}, "but contains holdout"),
        (
            ["train"] * 20 + ["test"] * 20,
            {"family": np.arange(40) % 30},
            "two partitions of the split",
        ),
    ],
)
def test_fixed_split_rejects_invalid_partitions(partitions, columns, message, write_manifest):
    with pytest.raises(bench.BenchError, match=message):
        bench.run("majority", write_manifest(partitions, **columns), protocol="fixed")
