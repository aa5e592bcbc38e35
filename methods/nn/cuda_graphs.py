"""CUDA graph capture and per-thread streams.

Launching a training step's kernels takes longer than running them, so a step is captured once and
then replayed. Each thread has its own stream, so that several fits can saturate one GPU.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import torch

from bench.methods.global_generators import GLOBAL_GENERATOR_LOCK
from bench.methods.nn.random import RandomGenerator

_thread_local = threading.local()


class _StreamContext:
    """A thread's CUDA stream, and the memory pool that its graphs reuse across fits."""

    def __init__(self, device: str) -> None:
        self.stream = torch.cuda.Stream(device)
        self.pool = torch.cuda.graph_pool_handle()
        # A pool is freed with its last graph, so a trivial graph keeps it alive.
        self.keep_alive_graph = self.capture_graph(torch.zeros(1, device=device).zero_)

    def capture_graph(
        self, step: Callable[[], object], rng: RandomGenerator | None = None
    ) -> torch.cuda.CUDAGraph:
        # `torch.cuda.graph` would block the fits that run on other streams.
        with GLOBAL_GENERATOR_LOCK, torch.cuda.stream(self.stream):
            graph = torch.cuda.CUDAGraph()
            if rng:
                graph.register_generator_state(rng.generator)
            graph.capture_begin(self.pool, capture_error_mode="relaxed")
            try:
                step()
            finally:
                graph.capture_end()
        return graph


def _get_stream_context(device: str) -> _StreamContext:
    contexts: dict[str, _StreamContext] = vars(_thread_local)
    if device not in contexts:
        contexts[device] = _StreamContext(device)
    return contexts[device]


@contextmanager
def use_thread_stream(device: str) -> Iterator[None]:
    """Run the calling thread's GPU work on its own stream. Do nothing if `device` is the CPU."""
    if device == "cpu":
        yield
        return
    with torch.cuda.device(device), torch.cuda.stream(_get_stream_context(device).stream):
        yield


class CudaGraphRunner:
    """Callable that runs a step, and replays it from a CUDA graph if `enabled`.

    Steps must act on tensors only, and steps with equal keys must launch the same kernels.
    """

    def __init__(self, rng: RandomGenerator, enabled: bool) -> None:
        self.rng = rng
        self.enabled = enabled and rng.device != "cpu"
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}

    def __call__(self, key: Hashable, step: Callable[[], None]) -> None:
        """Run `step` eagerly the first time that `key` occurs, and from its graph afterwards."""
        if not self.enabled or key not in self.graphs:
            self.graphs[key] = None
            step()  # the warm-up run allocates optimizer state and library workspaces
            return
        graph = self.graphs[key]
        if graph is None:
            context = _get_stream_context(self.rng.device)
            graph = self.graphs[key] = context.capture_graph(step, self.rng)
        graph.replay()

    def close(self) -> None:
        """Synchronize the stream and free the graphs."""
        if self.enabled:
            torch.cuda.current_stream(self.rng.device).synchronize()
            with GLOBAL_GENERATOR_LOCK:  # freeing a graph unregisters it from the global generator
                self.graphs.clear()
