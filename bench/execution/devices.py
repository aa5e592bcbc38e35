"""Device selection, and the hardware provenance that is stored with a fit.

torch takes seconds to import, so it is imported only where a GPU is involved.
"""

import ctypes
import platform
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.core.warnings import emit_warning
from bench.methods.base import Method


def select_devices(name: str, methods: Iterable[Method]) -> tuple[str, ...]:
    """Return `find_devices(name)`. For "auto", that is the CPU if no method can use a GPU."""
    is_cpu_only = name.strip().lower() == "auto" and not any(item.may_use_gpu for item in methods)
    return find_devices("cpu" if is_cpu_only else name)


@cache
def find_devices(name: str) -> tuple[str, ...]:
    """Return the usable torch devices for `name`, a value of the `device` option."""
    name = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise BenchError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
    if name == "cpu":
        return ("cpu",)
    import torch

    visible = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    requested = [gpu for gpu in visible if name in ("auto", "cuda", gpu)]
    if not requested and name != "auto":
        raise BenchError(
            f"{format_option('device', name)} was given, but torch detects {len(visible)} CUDA "
            "devices."
        )
    errors = {gpu: error for gpu in requested if (error := _find_device_error(gpu))}
    usable = tuple(gpu for gpu in requested if gpu not in errors) or ("cpu",)
    if errors:
        details = "; ".join(f"{gpu} cannot be used ({error})" for gpu, error in errors.items())
        if name != "auto" and usable == ("cpu",):
            raise BenchError(
                f"Device {details}. Use {format_option('device', 'cpu')} to run without a GPU."
            )
        emit_warning(f"Device {details}. Running on {', '.join(usable).replace('cpu', 'the CPU')}.")
    return usable


def _find_device_error(gpu: str) -> str:
    """Return the error of a test computation on `gpu`, or "" if it succeeds.

    torch also lists GPUs whose driver is too old, or for which its build has no kernels.
    """
    import torch

    try:
        torch.ones(1, device=gpu).add_(1).item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises AssertionError
        return str(error).strip().partition("\n")[0]
    return ""


def retain_freed_memory() -> None:
    """Make glibc reuse freed array memory. Returning it costs a page fault per 4 KiB."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # parameter numbers from malloc.h
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)


def get_method_processor(method: Method) -> str:
    """Return the name of the processor that `method` ran on. Built-in linear models use the CPU."""
    return get_processor_name(method.device if method.may_use_gpu else "cpu")


@cache
def get_processor_name(device: str) -> str:
    """Return the model name of the CPU or GPU `device`."""
    if device != "cpu":
        import torch

        return torch.cuda.get_device_name(device)
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"CPU ({next(names, platform.machine())})"


@cache
def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that determine numerical results."""
    packages = {name: version(name) for name in ("fenet-bench", "torch", "numpy", "scipy")}
    return {"python": platform.python_version(), **packages}
