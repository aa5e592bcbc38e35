"""Exclusive use of the global random generators of Python, NumPy and torch.

torch is imported on use, because the linear methods draw no random numbers and do not need it.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# Guards torch's global generators during weight initialization, graph capture and user code.
GLOBAL_GENERATOR_LOCK = threading.RLock()


@contextmanager
def seed_global_generator(seed: int) -> Iterator[None]:
    """Temporarily seed the global CPU generator, from which layers draw their initial weights."""
    import torch

    with GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def preserve_global_generators(device: str, seed: int | None = None) -> Iterator[None]:
    """Lock the global generators, apply any `seed` to them, and afterwards restore their state."""
    import torch

    gpu_indices = [] if device == "cpu" else list(range(torch.cuda.device_count()))
    with GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(devices=gpu_indices):
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            if seed is not None:
                for set_seed in (random.seed, np.random.seed, torch.manual_seed):
                    set_seed(seed)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
