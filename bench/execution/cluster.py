"""Job pool on a Dask cluster. Workers need the package, but no data or results directory."""

import logging
import uuid
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, override

import cloudpickle
from distributed import Client, WorkerPlugin

from bench.core.errors import BenchError
from bench.execution.executors import Pool, ScansByCohort
from bench.execution.jobs import Job, JobResult
from bench.execution.worker import WORKER_COHORTS, run_job

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10


class CohortPlugin(WorkerPlugin):
    """Plugin that sends the scans once to each worker, including workers that join later."""

    def __init__(self, cohorts: ScansByCohort, run_id: str) -> None:
        self.cohorts = {run_id + key: scans for key, scans in cohorts.items()}

    def setup(self, worker: Any) -> None:
        """Register the cohorts in the worker process."""
        WORKER_COHORTS.update(self.cohorts)

    def teardown(self, worker: Any) -> None:
        """Remove the cohorts from the worker process."""
        for key in self.cohorts:
            WORKER_COHORTS.pop(key, None)


class DaskPool(Pool):
    """Pool on a Dask cluster. Runs may share a cluster, so cohort keys are prefixed by a run ID."""

    def __init__(self, cohorts: ScansByCohort, address: str, device: str) -> None:
        super().__init__(cohorts)
        self.device, self.run_id = device, f"fenet-bench-{uuid.uuid4().hex}"
        try:
            self.client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BenchError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            self.client.register_plugin(CohortPlugin(cohorts, self.run_id), name=self.run_id)
        except ImportError as error:
            self.client.close()
            raise BenchError(
                f"Install fenet-bench on the scheduler and workers: {error}"
            ) from error
        self.executor = self.client.get_executor(pure=False)
        if not self.client.nthreads():
            logger.info(f"Waiting for workers to join {address}.")

    @property
    @override
    def slot_count(self) -> int:
        if self.client.status != "running":
            raise BenchError(
                "Lost the connection to the Dask scheduler. Finished fits are stored; repeat the "
                "run to resume."
            )
        return max(1, sum(self.client.nthreads().values()))

    @override
    def submit(self, job: Job) -> Future[JobResult]:
        pickled_job = cloudpickle.dumps(replace(job, cohort_key=self.run_id + job.cohort_key))
        future: Future[JobResult] = self.executor.submit(run_job, pickled_job, self.device)
        return future

    @override
    def close(self) -> None:
        if self.client.status == "running":
            self.executor.shutdown(wait=False)
            self.client.unregister_worker_plugin(self.run_id)
        self.client.close()
