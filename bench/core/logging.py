"""Console output of the `bench` logger. It goes to standard error, so results can be piped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, override

if TYPE_CHECKING:
    from rich.console import Console

PACKAGE_LOGGER = logging.getLogger("bench")


@cache
def get_error_console() -> Console:
    """Return the console of standard error. It never interprets users' text as markup."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    """Log handler that prints above any progress bar."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        get_error_console().print(self.format(record))


def configure_logging() -> None:
    """Print progress messages by default, unless the application configured the logger."""
    if not PACKAGE_LOGGER.handlers:
        PACKAGE_LOGGER.addHandler(ConsoleHandler())
        PACKAGE_LOGGER.propagate = False  # a root handler would print each message again
    if PACKAGE_LOGGER.level == logging.NOTSET:
        PACKAGE_LOGGER.setLevel(logging.INFO)


@contextmanager
def suppress_logging(enabled: bool = True) -> Iterator[None]:
    """Hide progress messages and bars inside this block, if `enabled`."""
    previous_level = PACKAGE_LOGGER.level
    if enabled:
        PACKAGE_LOGGER.setLevel(logging.WARNING)
    try:
        yield
    finally:
        PACKAGE_LOGGER.setLevel(previous_level)


def print_error(message: str) -> None:
    """Print why a command failed, regardless of the log level."""
    from rich.text import Text

    get_error_console().print(Text.assemble(("Error: ", "bold red"), message))
