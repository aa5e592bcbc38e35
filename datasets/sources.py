"""Reading of source files from directories, archives and URLs. Archives are never extracted."""

import logging
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Self

from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.datasets import cache
from bench.datasets.downloads import DownloadError, download_file
from bench.datasets.limits import MAX_FILE_BYTES
from bench.datasets.paths import expand_user_path

logger = logging.getLogger(__name__)

FileContents = Iterator[tuple[str, bytes]]  # the path and the content of each file
ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    OSError,
)


def is_url(location: str) -> bool:
    """Return whether `location` is an HTTP or HTTPS URL."""
    return location.lower().startswith(("http://", "https://"))


class SourceReader:
    """Context manager that reads the directories, archives and URLs of one fetch.

    Downloads are deleted on exit. After a `DownloadError` or `KeyboardInterrupt` they are kept
    for the next attempt.
    """

    def __init__(self, locations: Sequence[str]) -> None:
        self.locations = list(locations)
        # Only the hash is cached, since a URL may contain a password.
        self.locations_hash = compute_hash(self.locations)
        self._download_paths: list[Path] = []

    def __str__(self) -> str:
        return ", ".join(self.locations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, DownloadError | KeyboardInterrupt):
            for path in self._download_paths:
                path.unlink(missing_ok=True)

    def fetch_url(self, url: str, is_batch_item: bool = False) -> Path:
        """Return the path of a local copy of `url`, and download it if there is none."""
        path = cache.get_cache_directory() / "downloads" / compute_hash(url)
        if not path.exists():
            download_file(url, path, is_batch_item)
        self._download_paths.append(path)
        return path

    def iter_files(self, pattern: re.Pattern[str]) -> FileContents:
        """Yield the path and content of each file whose path matches `pattern`."""
        for location in self.locations:
            path = expand_user_path(location)
            if is_url(location):
                logger.info(f"Downloading {location}")
                with self.fetch_url(location).open("rb") as file:
                    yield from iter_members(location, file, pattern)
            elif path.is_dir():
                for file_path in sorted(path.resolve().rglob("*")):
                    if pattern.search(file_path.as_posix()) and file_path.is_file():
                        yield file_path.as_posix(), file_path.read_bytes()
            elif path.is_file():
                with path.open("rb") as file:
                    yield from iter_members(path.as_posix(), file, pattern)
            else:
                raise BenchError(f"No such file or directory: {location}.")


def iter_members(location: str, file: IO[bytes], pattern: re.Pattern[str]) -> FileContents:
    """Yield `file` if `location` matches `pattern`, or else its matching archive members."""

    def is_requested(name: str, size: int) -> bool:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise BenchError(f"Cannot read {location}: {name!r} points outside the archive.")
        if pattern.search(name) and size > MAX_FILE_BYTES:
            raise BenchError(f"Cannot read {location}: {name} exceeds {MAX_FILE_BYTES >> 20} MiB.")
        return bool(pattern.search(name))

    if pattern.search(location):
        yield location, file.read()
        return
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    try:
        if is_zip:
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    if is_requested(entry.filename, entry.file_size):
                        yield entry.filename, archive.read(entry)
        else:
            with tarfile.open(fileobj=file) as tar:
                for member in tar:
                    if is_requested(member.name, member.size) and member.isfile():
                        content = tar.extractfile(member)
                        assert content is not None
                        yield member.name, content.read()
    except ARCHIVE_ERRORS as error:
        cause = str(error).splitlines()[0]
        raise BenchError(
            f"{location} is truncated, or is not a tar or zip archive ({cause})."
        ) from error
