"""The wall time and peak memory of a command."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measure_command(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run Python, and return its seconds and its peak gigabytes, summed over its workers."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    process = psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | environment
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in processes))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.05)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, peak / 1e9


def get_peak_gigabytes() -> float:
    """Return the peak memory of this process, on Linux."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6


def print_measurement(title: str, *arguments: object) -> None:
    seconds, gigabytes = measure_command(*arguments)
    print(f"| {title} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)
