"""Tests of recovery from signals, full disks, corrupt files, lost workers and concurrent runs."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from distributed import Client
from helpers import SERIAL, make_small_cohort

import bench
from bench.methods.registry import resolve_method

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

RUN = (
    "run --methods fenet,tangent-lr --dataset synthetic --seeds 2 --folds 3 --set epochs=10 "
    "--device cpu"
)
FIT_COUNT = 12
TIMEOUT_SECONDS = 180


def start_process(arguments, module="bench", **options):
    return subprocess.Popen(
        [sys.executable, "-m", module, *arguments.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job ignores SIGINT, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def get_stored_fits():
    """Return the modification time of each stored fit, by path."""
    return {path: path.stat().st_mtime_ns for path in Path("results/runs").glob("*/seed*.json.gz")}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def expected_predictions(tmp_path_factory):
    """Return the export of an uninterrupted `RUN`."""
    directory = tmp_path_factory.mktemp("uninterrupted")
    options = {"seeds": 2, "folds": 3, "settings": ["epochs=10"], **SERIAL}
    bench.run("fenet,tangent-lr", "synthetic", results=directory, **options)
    return bench.export(directory)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_run_resumes_after_signal(signal_name, expected_predictions, command):
    process = start_process(f"{RUN} --jobs 2")
    wait_until(lambda: len(get_stored_fits()) >= 2)
    workers = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if signal_name == "SIGINT" else os.kill)(process.pid, signal.Signals[signal_name])
    _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode != 0
    assert "Traceback" not in stderr
    assert signal_name == "SIGKILL" or "Finished fits are stored" in stderr
    wait_until(lambda: all(map(has_exited, workers)))
    completed_fits = get_stored_fits()
    assert 2 <= len(completed_fits) < FIT_COUNT
    assert " of 6" in command("table").out
    assert command(f"{RUN} --jobs 1").code == 0
    assert completed_fits.items() <= get_stored_fits().items()
    assert bench.export().equals(expected_predictions)


def test_concurrent_runs_repeat_no_trial(command, tmp_path):
    line = (
        "run --methods tangent-lr,fenet-plus --dataset synthetic --folds 2 --seeds 1 "
        "--search tpe --trials 3 --jobs 1 --device cpu"
    )
    for process in [start_process(line), start_process(line)]:
        _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == 0, stderr
    command(f"{line} --results single")
    assert bench.export().equals(bench.export("single"))
    journals = list(tmp_path.glob("single/searches/*/*.journal"))
    assert len(journals) == 4
    for journal in journals:
        shared_journal = tmp_path / "results/runs" / journal.relative_to(tmp_path / "single")
        assert shared_journal.read_bytes().count(b"\n") == journal.read_bytes().count(b"\n")


def test_run_resumes_after_full_disk(monkeypatch, command, expected_predictions, tmp_path):
    def fail_after_three_fits(descriptor):
        if len(get_stored_fits()) >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_after_three_fits)
        result = command(f"{RUN} --jobs 1")
    assert result.code == 1
    assert "No space left on device" in result.err
    assert len(get_stored_fits()) == 3
    assert not list(tmp_path.rglob("*.partial"))
    command(f"{RUN} --jobs 1")
    assert bench.export().equals(expected_predictions)


def test_run_reports_and_recomputes_corrupt_files(command, tmp_path):
    line = (
        "run --methods tangent-lr --dataset synthetic --seeds 1 --folds 3 --search tpe --trials 2 "
        "--jobs 1"
    )
    command(line)
    expected = bench.export()
    truncated_path, bit_flipped_path, _ = sorted(get_stored_fits())
    truncated_path.write_bytes(truncated_path.read_bytes()[:100])
    content = bytearray(bit_flipped_path.read_bytes())
    content[200] ^= 4
    bit_flipped_path.write_bytes(content)
    journal = next(tmp_path.rglob("seed0-fold0.journal"))
    journal.write_bytes(b"not JSON\n" + journal.read_bytes())
    result = command("table")
    assert "1 of 3" in result.out
    assert f"{truncated_path} is corrupt" in result.err
    assert f"{bit_flipped_path} is corrupt" in result.err
    assert "journal is corrupt" in command(line).err
    assert bench.export().equals(expected)


def test_dask_pool_tolerates_lost_worker(expected_predictions, command, tmp_path):
    with socket.socket() as port_probe:
        port_probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{port_probe.getsockname()[1]}"
    cluster_directory = tmp_path / "cluster"
    cluster_directory.mkdir()
    shutil.copy(Path(__file__).parents[2] / "examples/my_svm.py", "custom.py")
    dashboard_flags = "--no-dashboard --dashboard-address 127.0.0.1:0"
    worker = ("worker", f"{address} --host 127.0.0.1 --nthreads 1 --no-nanny")
    processes = [
        start_process(
            f"{flags} {dashboard_flags}", f"distributed.cli.dask_{role}", cwd=cluster_directory
        )
        for role, flags in (("scheduler", f"--host {address}"), worker, worker)
    ]
    try:
        with Client(address, timeout=TIMEOUT_SECONDS) as client, ThreadPoolExecutor(1) as executor:
            client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)

            def kill_busy_worker():
                wait_until(lambda: get_stored_fits() and all(client.processing().values()))
                processes[1].kill()
                return len(get_stored_fits())

            stored_count = executor.submit(kill_busy_worker)
            result = command(f"{RUN} --scheduler {address}")
            assert result.code == 0, result.err
        assert stored_count.result() < FIT_COUNT
        assert bench.export().equals(expected_predictions)

        cohort, options = make_small_cohort(), {"seeds": 1, "folds": 2, "search": "grid"}
        bench.run("custom.py:MySVM", cohort, results="dask", scheduler=address, **options)
        method = resolve_method("custom.py:MySVM").method
        bench.run(method, cohort, results="local", **options, **SERIAL)
        assert bench.export("dask")["probability"].equals(bench.export("local")["probability"])
        assert not list(cluster_directory.rglob("*.json*"))
    finally:
        for process in processes:
            process.kill()
            process.communicate()
