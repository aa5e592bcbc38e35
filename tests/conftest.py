"""Fixtures and settings of the whole suite."""

import gc
import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import bench
from bench.cli import application
from bench.core.threads import set_thread_count
from bench.execution import executors

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_collection_finish():
    """Limit each test to one thread, since pytest-xdist already fills every core."""
    threadpool_limits(1)
    set_thread_count(1)
    os.environ.update(OMP_NUM_THREADS="1", LOKY_MAX_CPU_COUNT="1")
    gc.freeze()  # keeps the libraries' objects out of every garbage collection


@pytest.fixture(autouse=True)
def isolate_test(tmp_path, monkeypatch):
    """Give each test its own directories, and reject connections to other hosts."""
    monkeypatch.setenv("BENCH_DATA", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", None), f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@dataclass
class CommandResult:
    code: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process. Any exception but an exit fails the test."""

    def run_command(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["bench", *line.split(), *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            application.main()
        out, err = capsys.readouterr()
        return CommandResult(exit_info.value.code or 0, out, err)

    return run_command


class JobLog(list):
    interrupt_at = None  # raise KeyboardInterrupt once, after this many jobs


@pytest.fixture
def jobs(monkeypatch):
    """Record every job that runs in this process."""
    log, execute = JobLog(), executors.execute_job

    def record_job(job, *arguments):
        if len(log) == log.interrupt_at:
            log.interrupt_at = None
            raise KeyboardInterrupt
        log.append(job)
        return execute(job, *arguments)

    monkeypatch.setattr(executors, "execute_job", record_job)
    return log


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("BENCH_TEST_DATA")
    if not directory:
        pytest.skip("BENCH_TEST_DATA does not name a directory of the real cohorts' archives")
    return Path(directory)


@pytest.fixture(scope="session")
def real_cohort(real_data, tmp_path_factory):
    """Load a real cohort, importing its archive once for all of pytest's workers."""
    base_directory = tmp_path_factory.getbasetemp()
    cache = (
        base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    ) / "real"
    cache.mkdir(exist_ok=True)

    def load(name):
        os.environ["BENCH_DATA"] = str(cache)  # `isolate_test` restores it
        archive = name.removesuffix("-full")
        with FileLock(cache / f"{archive}.fetching"):
            if not bench.list_cohorts().set_index("dataset").loc[archive, "ready"]:
                bench.fetch(archive, real_data / (name if name == "cnp" else f"{archive}.tar.xz"))
        return bench.load_cohort(name)

    return load
