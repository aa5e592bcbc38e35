"""Planning of the transfer study."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort

import bench
from bench.datasets.cohort import Atlas
from bench.methods.registry import resolve_methods
from bench.planning.joining import join_cohorts
from bench.planning.options import RunOptions, SourceOptions
from bench.planning.transfer import plan_transfer


def test_plan_transfer_excludes_test_subjects():
    cohort = make_small_cohort(subject_count=90)
    target = replace(cohort[np.arange(40)], name="target")
    source = replace(cohort[np.arange(25, 90)], name="source")
    subjects = np.char.add("sub-", np.char.upper(source.subjects))
    subjects[0] = "another-id-for-a-shared-scan"
    source = replace(
        source,
        subjects=subjects,
        scans=source.scans.with_signals(
            np.concatenate([source.scans.signals[:1], source.scans.signals[1:] + 1])
        ),
    )
    assert len(join_cohorts(target, [source])[0]) == 90
    plan = plan_transfer(resolve_methods("fenet"), [source, target], RunOptions(), SourceOptions())
    plain, pretrained, trained = (
        configuration for configuration in plan if configuration.tested_cohort.name == "target"
    )
    for baseline_split, split in zip(plain.get_splits(0), pretrained.get_splits(0), strict=True):
        assert (split.test.tolist(), split.labelled.tolist()) == (
            baseline_split.test.tolist(),
            baseline_split.labelled.tolist(),
        )
        assert split.pretrain.tolist() == list(range(40, 90))
    (split,) = trained.get_splits(0)
    assert split.test.tolist() == list(range(40))
    assert min(*split.pretrain, *split.labelled) >= 40


def test_join_cohorts_rejects_subset_and_other_roi_count():
    cohort = make_small_cohort()
    with pytest.raises(bench.BenchError, match="none remains"):
        join_cohorts(cohort, [cohort[np.arange(10)]])
    other = make_small_cohort(roi_count=14, seed=1)
    with pytest.raises(bench.BenchError, match="another atlas"):
        join_cohorts(
            cohort, [replace(other, subjects=np.char.add("x", other.subjects), atlas=Atlas())]
        )


def test_plan_transfer_skips_training_across_diagnoses():
    cohort = make_small_cohort(subject_count=80)
    first, second = (
        cohort[np.arange(40)],
        replace(cohort[np.arange(40, 80)], name="b", diagnosis="other"),
    )
    plan = plan_transfer(resolve_methods("fenet"), [first, second], RunOptions(), SourceOptions())
    assert [configuration.protocol.name for configuration in plan] == ["cv"] * 4


def test_transfer_study_requires_shared_ids_for_equal_ids():
    def make_lab_cohort(seed):
        scans = make_small_cohort(seed=seed)
        ids = [f"sub-{number:02d}" for number in range(len(scans))]
        return bench.make_cohort(scans.scans.signals, scans.labels, name="lab", subject=ids)

    options = {"same_diagnosis": True, "seeds": 1, "folds": 2, **SERIAL}
    with pytest.raises(bench.BenchError, match="shared_ids"):
        bench.study(
            "transfer", [make_lab_cohort(1), make_lab_cohort(2)], "correlation-lr", **options
        )
    with pytest.raises(bench.BenchError, match="none remains"):
        bench.study(
            "transfer",
            [make_lab_cohort(1), make_lab_cohort(2)],
            "correlation-lr",
            shared_ids="same",
            **options,
        )
    table = bench.study(
        "transfer",
        [make_lab_cohort(1), make_lab_cohort(2)],
        "correlation-lr",
        shared_ids="different",
        **options,
    )
    assert table.query("protocol == 'external'")["dataset"].nunique() == 2
