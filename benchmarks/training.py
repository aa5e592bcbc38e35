"""Time per training epoch of the dense networks and of their edge-list baselines.

    python benchmarks/training.py --dataset abide [--device cuda] [--methods fenet,gca]

Both implementations train the same model on the same graphs, with equal batch sizes and thread
counts. On a CPU each measurement runs in its own process, to isolate its peak memory.
"""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
import typer
from edge_list import BASELINES
from stopwatch import get_peak_gigabytes
from torch.utils.flop_counter import FlopCounterMode

import bench
from bench.datasets.scans import Labelled
from bench.execution.devices import find_devices, get_processor_name, retain_freed_memory
from bench.execution.executors import FITS_PER_GPU
from bench.methods.nn import training
from bench.methods.nn.cuda_graphs import use_thread_stream
from bench.methods.registry import resolve_method

MEASURED_PROGRESS = Fraction(9, 10)  # in the phase that makes up most of each schedule


def prepare_network(name: str, labelled: Labelled, device: str, precision: str) -> tuple[Any, Any]:
    """Return the method and its network, fixed at the phase of `MEASURED_PROGRESS`."""
    method: Any = resolve_method(name).method.configure({"precision": precision})
    method.device = device
    network = method.load_network(labelled.scans)
    phase = network.begin_epoch(MEASURED_PROGRESS)
    network.begin_epoch = lambda progress: phase
    return method, network


def iter_dense_epochs(
    name: str, labelled: Labelled, device: str, precision: str
) -> Iterator[object]:
    method, network = prepare_network(name, labelled, device, precision)
    labels = torch.from_numpy(labelled.labels).to(device)
    inputs = method.compute_training_inputs(labelled.scans) | {"labels": labels}
    return training.iter_epochs(network, inputs, replace(method.schedule, epoch_count=10**9))


def iter_baseline_epochs(
    name: str, labelled: Labelled, device: str, precision: str
) -> Iterator[object]:
    method, network = prepare_network(name, labelled, device, precision)
    baseline, scan_count = BASELINES[name](method, network).to(device), len(labelled.labels)
    batch_sizes = training.compute_batch_sizes(scan_count, method.batch_size or scan_count)
    loader = baseline.make_loader(labelled, batch_sizes)
    optimizer_class = torch.optim.AdamW if method.decoupled_decay else torch.optim.Adam
    optimizers = [
        optimizer_class(parameters, method.rate, weight_decay=method.weight_decay)
        for parameters, _ in network.get_objectives()
    ]
    objectives = list(zip(optimizers, baseline.get_loss_functions(), strict=True))
    while True:
        for graphs in loader:
            graphs = graphs.to(device)
            for optimizer, compute_loss in objectives:
                baseline.train()
                optimizer.zero_grad()
                compute_loss(graphs).backward()
                optimizer.step()
        yield None


def synchronize_device(device: str) -> None:
    if device != "cpu":
        torch.cuda.current_stream(device).synchronize()


def measure_median_seconds(step: Callable[[], object], device: str, budget: float) -> float:
    """Repeat `step` for `budget` seconds, and return its median duration."""
    durations: list[float] = []
    while sum(durations) < budget:
        start = time.perf_counter()
        step()
        synchronize_device(device)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def load_training_fold(dataset: str) -> Labelled:
    cohort = bench.load_cohort(dataset)
    return cohort.select_labelled(np.flatnonzero(np.arange(len(cohort)) % 5))


def measure_epoch(
    iter_epochs: Any, name: str, dataset: str, device: str, precision: str, budget: float
) -> tuple[float, float]:
    """Return the seconds per epoch and the peak memory in gigabytes."""
    labelled = load_training_fold(dataset)
    retain_freed_memory()  # for both implementations
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
    with use_thread_stream(device):
        epochs = iter_epochs(name, labelled, device, precision)
        start = time.perf_counter()
        next(epochs)
        seconds = time.perf_counter() - start
        if device != "cpu" and iter_epochs is iter_dense_epochs:
            next(epochs), next(epochs)  # these capture the CUDA graphs
        if seconds < 10 * budget or device != "cpu":  # a very slow epoch needs no warm-up
            synchronize_device(device)
            seconds = measure_median_seconds(lambda: next(epochs), device, budget)
        epochs.close()
    if device == "cpu":
        return seconds, get_peak_gigabytes()
    return seconds, torch.cuda.max_memory_allocated() / 1e9


def measure_concurrent_epoch(name: str, dataset: str, device: str, epoch_count: int) -> float:
    """Return the seconds per epoch and fit when `FITS_PER_GPU` fits share the GPU."""
    labelled, barrier = load_training_fold(dataset), threading.Barrier(FITS_PER_GPU, timeout=120)

    def measure_fit(_: int) -> float:
        with use_thread_stream(device):
            epochs: Any = iter_dense_epochs(name, labelled, device, "auto")
            for _ in range(3):
                next(epochs)
            synchronize_device(device)
            barrier.wait()
            start = time.perf_counter()
            for _ in range(epoch_count):
                next(epochs)
            synchronize_device(device)
            seconds = time.perf_counter() - start
            epochs.close()
        return seconds

    with ThreadPoolExecutor(FITS_PER_GPU) as pool:
        return max(pool.map(measure_fit, range(FITS_PER_GPU))) / epoch_count / FITS_PER_GPU


def count_epoch_flops(name: str, dataset: str) -> float:
    """Count the floating-point operations in the matrix products of one dense epoch."""
    labelled = load_training_fold(dataset)
    scan_count = len(labelled.labels)
    indices = np.arange(scan_count if name == "gate" else min(scan_count, 32))
    subset = Labelled(labelled.scans[indices], labelled.labels[indices], indices)
    epochs = iter_dense_epochs(name, subset, "cpu", "float32")
    with FlopCounterMode(display=False) as counter:
        next(epochs)
    return counter.get_total_flops() * scan_count / len(indices)


def measure_matmul_throughput(device: str, dtype: torch.dtype) -> float:
    """Return the floating-point operations per second of a large matrix product."""
    size = 2048 if device == "cpu" else 8192
    a, b = torch.randn(2, size, size, device=device, dtype=dtype)
    return 2 * size**3 / measure_median_seconds(lambda: a @ b, device, 1.0)


def main(
    dataset: str = "abide",
    methods: str = ",".join(BASELINES),
    device: str = "cpu",
    budget: float = 3.0,
) -> None:
    device = find_devices(device)[0]

    def measure_isolated(iter_epochs: Any, name: str, precision: str) -> tuple[float, float]:
        args = iter_epochs, name, dataset, device, precision, budget
        if device != "cpu":
            return measure_epoch(*args)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(measure_epoch, *args).result()

    dtype = prepare_network("fenet", load_training_fold(dataset), device, "auto")[0].schedule.dtype
    throughput = measure_matmul_throughput(device, dtype)
    float32_throughput = measure_matmul_throughput(device, torch.float32)
    print(
        f"{dataset}; {get_processor_name(device)}, {torch.get_num_threads()} threads, "
        f"{torch.__version__}"
    )
    print(
        f"Matrix products: {throughput / 1e9:.0f} GFLOP/s in {dtype}, "
        f"{float32_throughput / 1e9:.0f} in float32\n"
    )
    variant = "float32" if device == "cpu" else "single fit"
    print(
        f"| Method | Baseline (ms) | Ours (ms) | Speed-up | Utilisation | "
        f"Ours, {variant} (ms) | Speed-up | Utilisation | Peak GB, baseline / ours |"
    )
    print("|---" * 9 + "|")
    speedups = {}
    for name in methods.split(","):
        baseline_seconds, baseline_peak = measure_isolated(iter_baseline_epochs, name, "float32")
        seconds, peak = measure_isolated(iter_dense_epochs, name, "auto")
        if device == "cpu":
            variant_seconds = measure_isolated(iter_dense_epochs, name, "float32")[0]
            variant_throughput = float32_throughput
        else:
            variant_seconds, variant_throughput = seconds, throughput
            epoch_count = max(3, int(budget / variant_seconds / 4))
            seconds = measure_concurrent_epoch(name, dataset, device, epoch_count)
        flop_count = count_epoch_flops(name, dataset)
        speedups[name] = baseline_seconds / seconds, baseline_seconds / variant_seconds
        columns = " | ".join(
            f"{1e3 * duration:.1f} | {baseline_seconds / duration:.1f}× | "
            f"{flop_count / duration / limit:.0%}"
            for duration, limit in ((seconds, throughput), (variant_seconds, variant_throughput))
        )
        print(
            f"| {name} | {1e3 * baseline_seconds:.1f} | {columns} | "
            f"{baseline_peak:.1f} / {peak:.1f} |",
            flush=True,
        )
    for excluded in (["gate"], ["gate", "braingb"]):
        if rows := [row for name, row in speedups.items() if name not in excluded]:
            mean, variant_mean = map(statistics.geometric_mean, zip(*rows, strict=True))
            print(
                f"\nGeometric mean without {' and '.join(excluded)}: "
                f"{mean:.1f}× ({variant}: {variant_mean:.1f}×)"
            )


if __name__ == "__main__":
    typer.run(main)
