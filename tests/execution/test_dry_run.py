"""Tests of the dry run."""

from helpers import SERIAL, make_small_cohort

import bench


def test_estimate_run_counts_fits_and_stores_nothing(tmp_path):
    cohort, options = make_small_cohort(), {"quick": True, "folds": 2, **SERIAL}
    bench.run("gca", cohort, **options)
    expected_paths = set(tmp_path.rglob("*"))
    estimate = bench.run("gca,braingb", cohort, seeds=30, dry_run=True, **options)
    assert estimate[["fits", "stored"]].to_numpy().tolist() == [[60, 2], [60, 0]]
    assert (estimate["seconds"] > 0).all()
    assert set(tmp_path.rglob("*")) == expected_paths


def test_dry_run_command_prints_summary(command):
    line = "run --methods majority --dataset synthetic --jobs 1 --device cpu"
    command(f"{line} --seeds 1")
    assert "10 fits, of which 5 are stored" in command(f"{line} --seeds 2 --dry-run").out


def test_estimate_run_includes_search_cost_per_configuration(monkeypatch, tmp_path):
    monkeypatch.setattr("bench.execution.dry_run._estimate_task_seconds", lambda *_: (10, 1))
    runs = (f'[[run]]\nsearch = "{search}"\n' for search in ("none", "tpe", "halving"))
    path = tmp_path / "experiment.toml"
    path.write_text('methods = "gca"\ndataset = "synthetic"\n' + "".join(runs), "utf-8")
    estimate = bench.run(path, seeds=1, dry_run=True, **SERIAL)
    assert estimate["seconds"].tolist() == [5 * 10, 5 * 10 * 20, 5 * 10 * 3.6]
