"""Memory limits of this process, and validation of a fit's memory requirement."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.evaluation.configuration import Configuration

CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_shared_memory_limit() -> float:
    """Return the bytes that this process and its workers may use in total."""
    return min(psutil.virtual_memory().total, _get_cgroup_limit(), _get_slurm_limit())


def get_available_memory() -> float:
    """Return the bytes that are available to workers."""
    used_bytes = psutil.Process().memory_info().rss
    return float(min(psutil.virtual_memory().available, get_shared_memory_limit() - used_bytes))


def check_memory(configurations: Iterable[Configuration]) -> None:
    """Raise `BenchError` if a fit of any of `configurations` would exceed the memory limit.

    Such a fit would otherwise swap for a long time, or be killed without a message.
    """
    for configuration in configurations:
        split = configuration.get_splits(0)[0]
        if configuration.method.has_pretraining:
            scan_count = len(split.pretrain)
        else:
            scan_count = len(split.labelled) + len(split.borrowed)
        check_fit_memory(configuration, scan_count)


def check_fit_memory(configuration: Configuration, scan_count: int) -> None:
    """Raise `BenchError` if training on `scan_count` scans would exceed the memory limit."""
    scans = configuration.cohort.scans
    limit_bytes = min(get_shared_memory_limit(), _get_address_space_limit())
    required_bytes = configuration.method.estimate_memory(scan_count, scans.rois, scans.points)
    if required_bytes > limit_bytes:
        raise BenchError(
            f"{configuration} requires at least {required_bytes / 1e9:,.1f} GB of memory for "
            f"{scan_count:,} scans of {scans.points:,} time points and {scans.rois:,} ROIs, but "
            f"the limit is {limit_bytes / 1e9:,.1f} GB. Reduce the time points with "
            f"{format_option('length')}, use an atlas with fewer ROIs, omit this method, or "
            "allocate more memory."
        )


def _get_cgroup_limit() -> float:
    """Return the lowest limit of this process's control group and its ancestors, in bytes.

    Docker, Kubernetes and SLURM set their limits there.
    """
    if not CGROUP_MEMBERSHIP_PATH.exists():
        return math.inf
    limit_paths = []
    for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        group_path = Path(group.lstrip("/"))
        for directory in (group_path, *group_path.parents):
            if not controllers:  # cgroup v2
                limit_paths.append(CGROUP_ROOT / directory / "memory.max")
            elif "memory" in controllers.split(","):
                limit_paths.append(CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes")
    limits = [path.read_text().strip() for path in limit_paths if os.access(path, os.R_OK)]
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)


def _get_slurm_limit() -> float:
    """Return the SLURM allocation in bytes. Its variables are in MiB, and 0 means no limit."""
    mib_per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    mib_per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    cpu_count = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    return (mib_per_node or mib_per_cpu * cpu_count) * 2**20 or math.inf


def _get_address_space_limit() -> float:
    """Return the per-process limit of `ulimit -v`, in bytes."""
    if not psutil.LINUX:
        return math.inf
    soft_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return math.inf if soft_limit == psutil.RLIM_INFINITY else float(soft_limit)
