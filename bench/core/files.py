"""Atomic file writes."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bench.core.errors import BenchError


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, so that readers see either the old or the complete new file."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise BenchError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace the file at `path` with `content` atomically."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
