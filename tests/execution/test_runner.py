"""Tests of `bench.run`: reuse of stored fits, failures and defaults."""

from dataclasses import replace

from helpers import METHODS, SERIAL, make_small_cohort

import bench
from bench.methods.registry import resolve_method, resolve_methods
from bench.planning.options import RunOptions
from bench.planning.plan import plan_configurations
from bench.storage import documents
from bench.storage.keys import compute_configuration_key
from bench.storage.records import StoredFit

COHORT = make_small_cohort()
OPTIONS = {"folds": 2, **SERIAL}


def test_resolve_methods_expands_groups_and_ignores_case():
    def resolve_names(text):
        return {method_spec.name for method_spec in resolve_methods(text)}

    assert [len(resolve_names(group)) for group in ("paper", "reference", "ablation")] == [10, 5, 5]
    assert resolve_names("ALL") == set(METHODS) - resolve_names("ablation,study")
    assert resolve_names("FENet, Tangent-LR,fenet") == {"fenet", "tangent-lr"}


def test_run_executes_only_missing_fits_in_seed_order(jobs):
    bench.run("tangent-lr,majority", COHORT, seeds=2, **OPTIONS)
    assert [job.seed for job in jobs] == [0] * 4 + [1] * 4
    scores = bench.run("tangent-lr,majority", COHORT, seeds=3, **OPTIONS)
    assert [job.seed for job in jobs[8:]] == [2] * 4
    assert bench.run("tangent-lr,majority", COHORT, seeds=3, **OPTIONS).equals(scores)
    assert len(jobs) == len(scores) == 12


def test_run_does_not_reuse_stale_fits(jobs, monkeypatch, capsys):
    options = {"seeds": 1, **OPTIONS}
    bench.run("tangent-lr", COHORT, **options)
    bench.run("tangent-lr", COHORT, settings={"shrinkage": 0.5}, **options)
    bench.run("tangent-lr", COHORT, labels=0.5, **options)
    monkeypatch.setattr(type(resolve_method("tangent-lr").method), "version", 2)
    bench.run("tangent-lr", COHORT, **options)
    assert len(jobs) == 8
    assert len(bench.scores()) == 6
    modified = replace(COHORT, scans=COHORT.scans.with_signals(COHORT.scans.signals[:, ::-1] ** 3))
    new_scores = bench.run("tangent-lr", modified, **options)
    assert len(jobs) == 10
    assert bench.scores().equals(new_scores)
    assert "earlier version of a cohort" in capsys.readouterr().err
    assert len(bench.scores(superseded=True)) == 10


def test_run_shares_pretraining_between_late_settings(jobs):
    options = {"protocol": "paper", "quick": True, **OPTIONS}
    bench.run("fenet", COHORT, settings=["fenet.readout=tangent,mean"], **options)
    assert [len(job.fits) for job in jobs] == [4]
    bench.run("fenet", COHORT, settings=["readout=mean"], results="separate", **options)
    shared = bench.export().query("variant == 'quick folds=2 readout=mean'")
    assert shared["probability"].tolist() == bench.export("separate")["probability"].tolist()


def test_run_reports_and_retries_failed_fits(command, jobs):
    line = (
        "run --methods fenet,majority --dataset synthetic --quick --folds 2 --jobs 1 --device cpu "
        "--set fenet.rate=1e12"
    )
    result = command(line)
    assert result.code == 1
    assert "2 fits failed: DivergedError" in result.out
    assert "0 of 2" in result.out
    assert set(bench.export()["method"]) == {"majority"}
    assert command(line).code == 1
    assert len(jobs) == 6


def test_run_stores_provenance(tmp_path):
    bench.run("fenet", COHORT, quick=True, **OPTIONS)
    fit = documents.load_record(next(tmp_path.rglob("seed0-fold0.json.gz")), StoredFit)
    assert (fit.settings["gamma"], len(fit.curves["pretrain"]), fit.threshold) == (1e-5, 20, 0.5)
    assert fit.pretrain_seconds > 0
    assert fit.device.startswith("CPU")
    assert {"fenet-bench", "torch"} <= fit.versions.keys()


def test_run_default_label_fraction_depends_on_cohort_origin():
    user_cohort = bench.make_cohort(COHORT.scans.signals, COHORT.labels)
    scores = bench.run("majority", [user_cohort, "synthetic"], seeds=1, **OPTIONS)
    assert scores.groupby("dataset")["labels"].first().to_dict() == {"arrays": 1, "synthetic": 0.2}
    scores = bench.run("majority", user_cohort, labels=0.2, seeds=1, **OPTIONS)
    assert set(scores["labels"]) == {0.2}


def test_corrected_tr_changes_only_keys_of_methods_that_read_it():
    def compute_keys(cohort):
        method_specs = resolve_methods("tangent-lr,fenet,fenet-plus,a-gcl")
        plan = plan_configurations(method_specs, [cohort], RunOptions())
        return [compute_configuration_key(configuration) for configuration in plan]

    corrected = replace(
        COHORT,
        scans=replace(COHORT.scans, tr=COHORT.scans.tr + 1),
        details=tuple(replace(details, former_tr=2.0) for details in COHORT.details),
    )
    key_pairs = zip(compute_keys(COHORT), compute_keys(corrected), strict=True)
    assert [old_key == new_key for old_key, new_key in key_pairs] == [True, True, False, False]
