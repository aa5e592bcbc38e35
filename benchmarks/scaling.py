"""How one fold's time and memory grow with subjects, ROIs and time points.

    python benchmarks/scaling.py [--methods fenet,gate]

Each cell is a fresh process that makes a synthetic cohort, computes its graphs, trains for a
hundredth of the full length, and predicts, on one thread.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import typer
from stopwatch import get_peak_gigabytes

from bench.core.threads import limit_library_threads
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.execution.devices import retain_freed_memory
from bench.execution.jobs import Job, execute_job
from bench.methods.registry import resolve_method

SIZES = [(743, 116, 170), (7430, 116, 170), (743, 400, 170), (743, 116, 1200)]


def measure_fold(name: str, size: tuple[int, int, int]) -> str:
    import torch._dynamo  # noqa: F401  (an optimiser's first use imports it)

    retain_freed_memory()
    cohort = make_synthetic_cohort(*size)
    method, split = resolve_method(name).method, CrossValidation().get_splits(cohort, 0)[0]
    method.effort = 0.01
    start = time.perf_counter()
    with limit_library_threads():
        job = Job.from_cohort(cohort, [(method, split)])
        (fit,) = execute_job(job, cohort.scans).fits
    return fit.error or f"{time.perf_counter() - start:.1f} s, {get_peak_gigabytes():.1f} GB"


def main(methods: str = "fenet,gca,braingb,tangent-lr,fenet-plus") -> None:
    print("| Method |", " | ".join(" × ".join(map(str, size)) for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in methods.split(","):
            cells = (pool.submit(measure_fold, name, size).result() for size in SIZES)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
