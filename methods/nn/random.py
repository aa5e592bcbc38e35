"""Per-fit random number generation, so that concurrent fits can share a process and a GPU."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

MASK_LEVEL_COUNT = 2**16  # each mask entry is decided by one 16-bit random integer


def compute_mask_threshold(drop_rate: Tensor) -> Tensor:
    """Convert drop probabilities to the int16 thresholds of `RandomGenerator.sample_mask`."""
    threshold = (drop_rate * MASK_LEVEL_COUNT - MASK_LEVEL_COUNT // 2).round()
    return threshold.clamp(max=MASK_LEVEL_COUNT // 2 - 1).to(torch.int16)


class RandomGenerator:
    """Random number generator of one fit. A method's results depend on the order of the draws."""

    def __init__(self, seed: int, device: str = "cpu") -> None:
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)

    def sample_uniform(self, *shape: int) -> Tensor:
        """Sample from the uniform distribution on [0, 1)."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def sample_integer(self, high: int) -> Tensor:
        """Sample one integer in [0, `high`), as a tensor to avoid a GPU synchronization."""
        return torch.randint(high, (1,), generator=self.generator, device=self.device)

    def sample_permutation(self, count: int) -> Tensor:
        """Sample a permutation of `range(count)`."""
        return self.sample_uniform(count).argsort()

    def sample_mask(self, shape: Sequence[int], drop_rate: float | Tensor) -> Tensor:
        """Sample an int16 mask whose entries are 0 with probability `drop_rate`, and else 1.

        A tensor `drop_rate` holds per-entry thresholds from `compute_mask_threshold`.
        """
        count = math.prod(shape)
        # Each 64-bit draw gives four 16-bit draws, at a quarter of the cost of `bernoulli`.
        words = torch.empty(math.ceil(count / 4), dtype=torch.int64, device=self.device)
        draws = words.random_(-(2**63), None, generator=self.generator).view(torch.int16)
        threshold = drop_rate
        if not isinstance(drop_rate, Tensor):
            level = min(round(drop_rate * MASK_LEVEL_COUNT), MASK_LEVEL_COUNT - 1)
            threshold = level - MASK_LEVEL_COUNT // 2
        return draws[:count].view(*shape).ge_(threshold)

    def sample_float_mask(
        self,
        shape: Sequence[int],
        drop_rate: float | Tensor,
        dtype: torch.dtype,
        value: float = 1.0,
    ) -> Tensor:
        """Sample a mask like `sample_mask`, of type `dtype` and with `value` instead of 1."""
        mask = self.sample_mask(shape, drop_rate)
        if mask.is_cpu and dtype == torch.bfloat16:  # writing the bit pattern avoids a conversion
            return mask.mul_(int(torch.tensor(value, dtype=dtype).view(torch.int16))).view(dtype)
        return mask.to(dtype) if value == 1 else mask.to(dtype).mul_(value)

    def drop_edges(self, edges: Tensor, drop_rate: float | Tensor) -> Tensor:
        """Drop each direction of each edge independently, as the original methods do."""
        return self.sample_float_mask(edges.shape, drop_rate, edges.dtype).mul_(edges)

    def mask_columns(self, x: Tensor, drop_rate: float | Tensor) -> Tensor:
        """Zero random feature columns of `x` (… × nodes × features), independently per graph."""
        return x * self.sample_float_mask((*x.shape[:-2], 1, x.shape[-1]), drop_rate, x.dtype)

    def apply_dropout(self, x: Tensor, drop_rate: float) -> Tensor:
        """Zero entries of `x` with probability `drop_rate`, and rescale to preserve the mean."""
        if not drop_rate:
            return x
        return x * self.sample_float_mask(x.shape, drop_rate, x.dtype, 1 / (1 - drop_rate))
