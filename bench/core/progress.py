"""Progress bars, and durations as text."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self

from bench.core.logging import get_error_console

logger = logging.getLogger(__name__)

BAR_DELAY_SECONDS = 1  # shorter tasks show no bar
LOG_INTERVAL_SECONDS = 10


class ProgressBar:
    """Progress bar on a terminal, or periodic log messages elsewhere."""

    def __init__(self, description: str, total: int | None) -> None:
        self.description, self.total, self.completed_count = description, total, 0
        self._start_time = self._last_log_time = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, steps: int = 1, suffix: str = "") -> None:
        """Add completed `steps`. `suffix` follows the count, as in "about 5 min left"."""
        self.completed_count += steps
        now = time.monotonic()
        if not logger.isEnabledFor(logging.INFO) or now - self._start_time < BAR_DELAY_SECONDS:
            return
        count = (
            f"{self.completed_count:,} of {self.total:,}"
            if self.total
            else f"{self.completed_count:,}"
        )
        status = f"{count}, {suffix}" if suffix else count
        if get_error_console().is_terminal or get_error_console().is_jupyter:
            self._render(status)
        elif now - self._last_log_time >= LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            logger.info(f"{self.description}: {status}")

    def _render(self, status: str) -> None:
        from rich import progress as rich_progress

        if self._bar is None:
            self._bar = rich_progress.Progress(
                rich_progress.TextColumn("{task.description}", markup=False),
                rich_progress.BarColumn(),
                rich_progress.TextColumn("{task.fields[status]}", markup=False),
                console=get_error_console(),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._bar.add_task(self.description, total=self.total, status=status)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self.completed_count, status=status)


def track_progress[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items` while showing a progress bar."""
    with ProgressBar(description, total) as bar:
        for item in items:
            yield item
            bar.advance()


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
