"""Hardware detection and type conversions for mixed-precision training."""

import torch
from torch import Tensor

FLOAT32_BYTES = 4


def has_fast_bfloat16(device: str) -> bool:
    """Return whether `device` multiplies bfloat16 matrices in hardware."""
    if device != "cpu":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # The only private torch API in this package: torch 2.6 has no public equivalent.
    # A test compares the result with the CPU flags that the operating system reports.
    return bool(torch.cpu._is_avx512_bf16_supported())


def promote_to_float32(x: Tensor) -> Tensor:
    """Convert `x` to at least float32, for sums and logarithms. Float64 is unchanged."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def is_cpu_bfloat16(x: Tensor) -> bool:
    """Return whether `x` is a bfloat16 CPU tensor, for which elementwise arithmetic is slow."""
    return x.dtype == torch.bfloat16 and x.is_cpu


def convert_to_bfloat16_inplace(x: Tensor) -> Tensor:
    """Convert a large float16 tensor to bfloat16 in its own storage, which invalidates `x`."""
    converted = x.view(torch.bfloat16)
    for source_row, target_row in zip(x, converted, strict=True):
        target_row.copy_(source_row.bfloat16())
    return converted
