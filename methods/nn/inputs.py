"""Per-scan inputs of a network, as tensors on its device."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from bench.datasets.scans import Scans
from bench.methods.features.cache import CPU_CACHE, InputType, ScanCache, ScanFunction

TensorDict = dict[str, Tensor]
GPU_MEMORY_FRACTION = 0.25

_gpu_caches: dict[str, ScanCache[Tensor]] = {}


def compute_per_scan(
    function: ScanFunction,
    scans: Scans,
    *args: Hashable,
    reads: InputType = "signals",
    scan_args: Sequence[Hashable] = (),
    device: str = "cpu",
) -> TensorDict:
    """Apply `function` to each scan through the cache of `device`, and stack the results.

    The other parameters are those of `iter_per_scan`.

    Returns
    -------
    dict of str to Tensor
        New tensors on `device`, with scans on the first axis. float64 is converted to float32.
    """
    if device == "cpu":
        arrays = CPU_CACHE.compute_results(function, scans, args, reads, scan_args)
        return {
            name: torch.from_numpy(np.stack([result[name] for result in arrays]))
            for name in arrays[0]
        }
    results = _get_gpu_cache(device).compute_results(function, scans, args, reads, scan_args)
    stacked = {name: torch.stack([result[name] for result in results]) for name in results[0]}
    torch.cuda.current_stream(device).synchronize()  # before another stream can free `results`
    return stacked


def _get_gpu_cache(device: str) -> ScanCache[Tensor]:
    capacity = int(GPU_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory)
    cache = ScanCache(capacity, lambda array: torch.from_numpy(array).to(device))
    return _gpu_caches.setdefault(device, cache)
