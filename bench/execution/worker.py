"""Initializer and job entry point of worker processes.

The parent blocks while a worker imports this module, so the libraries are imported only inside the
functions. Workers then load them concurrently.
"""

import os
import pickle
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from bench.datasets.scans import Scans
    from bench.execution.jobs import JobResult

WORKER_COHORTS: dict[str, Scans] = {}  # keyed by `Job.cohort_key`


def initialize_worker(pickled_cohorts: list[bytes], parent_pid: int) -> None:
    """Initialize a local worker process.

    `pickled_cohorts` is a one-element list whose element is popped, because a process keeps a
    reference to its arguments for its whole lifetime.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()

    from bench.execution.devices import retain_freed_memory

    _disable_leak_detection()
    WORKER_COHORTS.update(pickle.loads(pickled_cohorts.pop()))
    retain_freed_memory()


def run_job(pickled_job: bytes, device: str) -> JobResult:
    """Execute a job that cloudpickle serialized together with any user-defined classes."""
    from threadpoolctl import threadpool_limits

    from bench.core.threads import set_thread_count
    from bench.execution.devices import select_devices
    from bench.execution.jobs import execute_job

    job = pickle.loads(pickled_job)
    device, *_ = select_devices(device, [job.method])
    set_thread_count(1)  # the other cores have their own workers
    # The limits are never restored, since the threads of a Dask worker share them.
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    return execute_job(job, WORKER_COHORTS[job.cohort_key], device)


def _disable_leak_detection() -> None:
    """Stop loky from treating the feature cache as a memory leak and restarting the worker.

    loky has no public setting for this. A test fails if the private one is removed.
    """
    from joblib.externals.loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid and psutil.pid_exists(parent_pid):
        time.sleep(0.5)
    os._exit(1)
