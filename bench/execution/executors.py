"""Local job pools: in the calling process, in worker processes, or in threads."""

import os
import queue
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, override

import cloudpickle
import psutil

from bench.core.threads import STOP_EVENT
from bench.datasets.scans import Scans
from bench.execution import memory, worker
from bench.execution.jobs import Job, JobResult, execute_job
from bench.methods.features import cache

ScansByCohort = Mapping[str, Scans]  # keyed by `get_cohort_key`
FITS_PER_GPU = 12
MAX_FITS_PER_GPU = 24  # torch has 32 streams per device


def count_slots(job_count: int | None, devices: Sequence[str], all_scans: Collection[Scans]) -> int:
    """Return the number of concurrent jobs: `job_count`, or else what cores and memory allow."""
    from joblib import cpu_count

    # A fit holds a few copies of its graphs or, for GATE, of its time windows.
    graph_bytes = max(
        len(scans) * scans.rois * (2 * scans.rois + scans.points) * 4 for scans in all_scans
    )
    window_bytes = max(len(scans) * scans.rois**2 * scans.points for scans in all_scans)
    fit_bytes = 2**28 + max(3 * graph_bytes, window_bytes // 2)
    if devices[0] != "cpu":
        import torch

        capacity = min(torch.cuda.mem_get_info(gpu)[0] for gpu in devices) // (4 * fit_bytes)
        slot_count = job_count or len(devices) * max(1, min(FITS_PER_GPU, capacity))
        return min(slot_count, len(devices) * MAX_FITS_PER_GPU)
    signal_bytes = sum(scans.nbytes for scans in all_scans)
    worker_limit = memory.get_available_memory() // (
        fit_bytes + cache.CPU_CACHE_BYTES + signal_bytes
    )
    return job_count or int(max(1, min(cpu_count(only_physical_cores=True), worker_limit)))


class Pool:
    """Base pool, which executes each job synchronously in the calling thread."""

    def __init__(self, cohorts: ScansByCohort, slot_count: int = 1) -> None:
        self.cohorts, self._slot_count = cohorts, slot_count

    @property
    def slot_count(self) -> int:
        """Maximum number of concurrent jobs."""
        return self._slot_count

    def submit(self, job: Job) -> Future[JobResult]:
        """Schedule `job` and return the future of its result."""
        future: Future[JobResult] = Future()
        future.set_result(execute_job(job, self.cohorts[job.cohort_key]))
        return future

    def close(self) -> None:
        """Cancel the running jobs and release the workers."""


class ThreadPool(Pool):
    """Pool with one thread per slot. Threads are assigned to `devices` round-robin."""

    def __init__(self, cohorts: ScansByCohort, slot_count: int, devices: Sequence[str]) -> None:
        super().__init__(cohorts, slot_count)
        device_queue: queue.SimpleQueue[str] = queue.SimpleQueue()
        for slot in range(slot_count):
            device_queue.put(devices[slot % len(devices)])
        self.thread_state = threading.local()
        self.executor = ThreadPoolExecutor(
            slot_count, initializer=lambda: setattr(self.thread_state, "device", device_queue.get())
        )

    @override
    def submit(self, job: Job) -> Future[JobResult]:
        return self.executor.submit(
            lambda: execute_job(job, self.cohorts[job.cohort_key], self.thread_state.device)
        )

    @override
    def close(self) -> None:
        STOP_EVENT.set()
        try:
            self.executor.shutdown(cancel_futures=True)
        finally:
            STOP_EVENT.clear()


class ProcessPool(Pool):
    """Pool of processes. Each has its own executor, since a crash fails all jobs of an executor."""

    def __init__(self, cohorts: ScansByCohort, slot_count: int) -> None:
        super().__init__(cohorts, slot_count)
        self.latest_futures: dict[Any, Future[JobResult]] = {}  # keyed by executor
        self.pickled_cohorts = cloudpickle.dumps(dict(cohorts))
        # An executor holds several pipes, so a limit of 1,024 open files would allow 128 workers.
        if psutil.LINUX:
            _, hard_limit = psutil.Process().rlimit(psutil.RLIMIT_NOFILE)
            psutil.Process().rlimit(psutil.RLIMIT_NOFILE, (hard_limit, hard_limit))

    @override
    def submit(self, job: Job) -> Future[JobResult]:
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        pickled_job = cloudpickle.dumps(job)
        idle = (executor for executor, future in self.latest_futures.items() if future.done())
        executor = next(idle, None) or ProcessPoolExecutor(
            1,
            env={"OMP_NUM_THREADS": "1"},
            initializer=worker.initialize_worker,
            initargs=([self.pickled_cohorts], os.getpid()),
        )
        try:
            self.latest_futures[executor] = executor.submit(worker.run_job, pickled_job, "cpu")
        except BrokenProcessPool:  # the worker crashed in an earlier job, which was reported
            del self.latest_futures[executor]
            return self.submit(job)
        return self.latest_futures[executor]

    @override
    def close(self) -> None:
        for executor in self.latest_futures:
            executor.shutdown(kill_workers=True)
