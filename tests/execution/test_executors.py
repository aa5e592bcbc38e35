"""Tests of the worker processes."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from helpers import SERIAL, make_small_cohort
from joblib.externals.loky import process_executor

import bench

SEGFAULTING_METHOD = """
import ctypes, pathlib, bench

class Segfaulting(bench.Method):
    def fit(self, train, validation=None):
        if not pathlib.Path("crashed").exists():
            pathlib.Path("crashed").touch()
            ctypes.string_at(0)

    def predict_proba(self, scans):
        return [0.5] * len(scans)
"""


def test_loky_has_private_memory_leak_limit():
    assert "_MAX_MEMORY_LEAK_SIZE" in process_executor._process_worker.__code__.co_names


def test_process_pool_and_repeated_run_match_serial_run():
    # With a search, the pre-trained method also passes between processes.
    options = {"quick": True, "folds": 2, "search": "tpe", "trials": 1, "device": "cpu"}
    cohort = make_small_cohort(roi_count=8, timepoint_count=32)
    for directory, job_count in (("serial", 1), ("repeated", 1), ("parallel", 2)):
        methods = "fenet,braingnn,tangent-lr"
        bench.run(methods, cohort, jobs=job_count, results=directory, **options)
    expected = bench.export("serial")
    assert expected["method"].nunique() == 3
    assert bench.export("repeated").equals(expected)
    np.testing.assert_allclose(
        bench.export("parallel")["probability"], expected["probability"], atol=1e-9
    )


def test_execute_job_reports_sys_exit_as_failed_fit():
    class Exiting(bench.Method):
        def fit(self, train, validation=None):
            sys.exit(0)

    scores = bench.run([Exiting, "majority"], make_small_cohort(), seeds=1, folds=2, **SERIAL)
    errors = scores.groupby("method")["error"].apply(list)
    assert [error.partition(":")[0] for error in errors["Exiting"]] == ["SystemExit"] * 2
    assert errors["majority"] == ["", ""]


def test_process_pool_replaces_worker_after_segfault(command):
    Path("custom.py").write_text(SEGFAULTING_METHOD)
    result = command(
        "run --methods custom.py:Segfaulting,majority --dataset synthetic --quick --folds 2 "
        "--jobs 1 --device cpu"
    )
    assert result.code == 1
    assert "worker was lost" in result.err
    assert bench.scores().query("error == ''")["method"].value_counts().to_dict() == {
        "majority": 2,
        "Segfaulting": 1,
    }


def test_process_pool_continues_concurrent_job_after_crash(tmp_path):
    class Crashing(bench.Method):
        """The second fit to start exits its process, while the first is still running."""

        def fit(self, train, validation=None):
            try:
                (tmp_path / "started").touch(exist_ok=False)
            except FileExistsError:
                os._exit(0)
            deadline = time.monotonic() + 180
            while not any(tmp_path.glob("results/runs/*/seed*.json.gz")):
                assert time.monotonic() < deadline
                time.sleep(0.01)

        def predict_proba(self, scans):
            return [0.5] * len(scans)

    scores = bench.run(Crashing, make_small_cohort(), seeds=1, folds=2, jobs=2, device="cpu")
    survivor_error, crash_error = sorted(scores["error"])
    assert survivor_error == ""
    assert "worker was lost" in crash_error
