"""A value that is computed on first use."""

import threading
from collections.abc import Callable
from typing import Any, Self


class Lazy[T]:
    """The result of `compute`, evaluated at most once. Copies share it, and a pickle holds it."""

    def __init__(self, compute: Callable[[], T] | None, value: T | None = None) -> None:
        self._compute, self._value, self._lock = compute, value, threading.Lock()

    def get(self) -> T:
        """Return the value, and compute it if necessary."""
        with self._lock:
            if self._compute is not None:
                self._value, self._compute = self._compute(), None
        assert self._value is not None
        return self._value

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, self.get())
