"""Thread-level parallelism.

Each BLAS or torch call runs on one thread, and independent scans or blocks run concurrently.
Results are then independent of the core count. The libraries' own threads synchronize at every
step, which is up to a hundred times slower while other programs keep the cores busy.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache

from threadpoolctl import ThreadpoolController

MAX_THREAD_COUNT = 16  # more threads only compete for the interpreter lock
PENDING_ITEMS_PER_THREAD = 4
STOP_EVENT = threading.Event()  # polled by long computations, since a thread cannot be interrupted

_thread_count = min(os.process_cpu_count() or 1, MAX_THREAD_COUNT)
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return the number of threads that `map_threaded` uses."""
    return _thread_count


def set_thread_count(count: int) -> None:
    """Set the number of threads that `map_threaded` uses in this process."""
    global _thread_count
    _thread_count = min(count, MAX_THREAD_COUNT)


@contextmanager
def use_thread_count(count: int) -> Iterator[None]:
    """Apply `set_thread_count` inside this block."""
    previous_count = _thread_count
    set_thread_count(count)
    try:
        yield
    finally:
        set_thread_count(previous_count)


def map_threaded[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `function` to `items` concurrently, and yield the results in order.

    Call it inside `limit_blas_threads`. Few items are consumed ahead, which bounds the memory. All
    callers share one thread pool, and a nested call runs in the calling thread.
    """
    is_serial = _thread_count == 1 or (isinstance(items, Sized) and len(items) < 2)
    if is_serial or getattr(_thread_state, "is_pool_thread", False):
        results: Iterator[R] = map(function, items)
    else:
        buffer_size = PENDING_ITEMS_PER_THREAD * _thread_count
        results = _get_executor(_thread_count).map(function, items, buffersize=buffer_size)
    for result in results:
        if STOP_EVENT.is_set():
            raise KeyboardInterrupt
        yield result


@cache
def _get_executor(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        thread_count, initializer=lambda: setattr(_thread_state, "is_pool_thread", True)
    )


if hasattr(os, "register_at_fork"):  # a forked process has none of the pool's threads
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit each BLAS call to one thread inside this block. Also usable as a decorator."""
    with _get_controller(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit BLAS, OpenMP and, if it is imported, torch to one thread per call inside this block."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(_get_controller(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Cache the library scan, which takes milliseconds, until an import may have loaded another."""
    return ThreadpoolController()
