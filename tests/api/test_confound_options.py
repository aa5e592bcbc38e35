"""`adjust` and `harmonise` in runs and stored models."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort

import bench

ONE_SEED = {"seeds": 1, "folds": 2, "labels": 1, "quick": True, **SERIAL}


def make_site_confounded_cohort():
    """Return a cohort in which one site has mostly patients, and a signal common to four ROIs."""
    random, site = np.random.default_rng(0), np.arange(240) % 2
    signals = random.normal(size=(240, 40, 8))
    signals[..., :4] += site[:, None, None] * random.normal(size=(240, 40, 1))
    labels = np.where(random.random(240) < 0.85, site, 1 - site)
    return bench.make_cohort(signals, labels, site=site, tr=2.0)


@pytest.mark.parametrize("step", [{"adjust": "site"}, {"harmonise": "Site"}])
def test_site_effect_falls_to_chance(step):
    assert bench.run("tangent-lr", make_site_confounded_cohort(), **ONE_SEED)["auc"].mean() > 75
    assert (
        40
        < bench.run("tangent-lr", make_site_confounded_cohort(), **step, **ONE_SEED)["auc"].mean()
        < 60
    )
    assert len(bench.table().query("metric == 'auc'")) == 2


@pytest.mark.parametrize("protocol", ["cv", "site"])
def test_correction_is_applied_or_skipped_without_leakage(protocol):
    cohort = make_small_cohort()
    signals = cohort.scans.signals.copy()
    signals[0] = np.random.default_rng(0).normal(size=signals[0].shape)
    changed = replace(cohort, scans=cohort.scans.with_signals(signals))
    options = {"adjust": "age,motion", "harmonise": "site", "protocol": protocol, **ONE_SEED}
    options["folds"] = 2 if protocol == "cv" else None
    for directory, dataset in (("a", cohort), ("b", changed)):
        bench.run(
            "fenet,brainnetcnn,meanmlp",
            dataset,
            results=directory,
            settings={"epochs": 10},
            **options,
        )
    before, after = bench.export("a"), bench.export("b")
    assert set(before["method"]) == {"fenet", "brainnetcnn"}
    assert "cannot be adjusted or harmonised" in bench.format_table("a")
    is_changed = before["subject"] == cohort.subjects[0]
    same_fold = before["fold"] == before["fold"][is_changed].iloc[0]
    has_changed = (before["probability"] - after["probability"]).abs() > 1e-6
    assert has_changed[is_changed].all()
    assert not has_changed[same_fold & ~is_changed].any()


@pytest.mark.parametrize("name", ["tangent-lr", "brainnetcnn"])
def test_saved_model_keeps_correction(name):
    new = make_small_cohort(subject_count=6, seed=1)
    model = bench.fit(
        name,
        make_small_cohort(),
        "model",
        adjust="age",
        harmonise="site",
        quick=True,
        skip_cross_validation=name == "brainnetcnn",
    )
    assert bench.predict("model", new).equals(bench.predict(model, new))
    older = replace(new, scans=replace(new.scans, age=new.scans.age + 10))
    assert not bench.predict("model", older).equals(bench.predict(model, new))


def test_added_value_table_requires_confounds_method(command):
    bench.run("tangent-lr", make_small_cohort(), **ONE_SEED)
    assert "results of confounds and of an imaging method" in command("table --added-value").err
    bench.run("confounds", make_small_cohort(), **ONE_SEED)
    assert "With the method" in command("table --added-value").out
