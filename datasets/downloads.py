"""Atomic, resumable HTTP downloads with retries."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from bench.core.errors import BenchError
from bench.core.files import open_atomic
from bench.core.options import format_option
from bench.core.progress import ProgressBar, format_duration

if TYPE_CHECKING:
    from requests import Response

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 2.5, 30
RETRY_DELAYS_SECONDS = (0.5, 1, 2, 4, 8, 15)
# If the server has never responded, the likeliest cause is that this machine is offline.
MAX_RETRIES_WITHOUT_RESPONSE = 2
TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)
MAX_RETRY_AFTER_SECONDS = 600


class DownloadError(BenchError):
    """Download failure that may not recur on a later attempt."""


class NotFoundError(BenchError):
    """HTTP 404 response."""


def download_file(url: str, path: Path, is_batch_item: bool = False) -> None:
    """Download `url` to `path` atomically.

    Set `is_batch_item` for a small file from a server that has already responded. It hides the
    progress bar and allows the full number of retries.
    """
    with open_atomic(path) as file:
        _download_with_retries(file, url, is_batch_item)


def _download_with_retries(file: IO[bytes], url: str, is_batch_item: bool) -> None:
    # urllib3's Retry is insufficient: it does not retry an interrupted streaming response.
    import requests

    transfer, failure_count, max_offset = _Transfer(file, url, has_response=is_batch_item), 0, 0
    while True:
        try:
            transfer.request_remainder(show_progress=not is_batch_item)
            return
        except requests.RequestException as error:
            status = getattr(error.response, "status_code", None)
            reason = f"HTTP {status}" if status else type(error).__name__
            if file.tell() > max_offset:  # progress resets the retry count
                failure_count, max_offset = 0, file.tell()
            delays = (
                RETRY_DELAYS_SECONDS
                if transfer.has_response
                else RETRY_DELAYS_SECONDS[:MAX_RETRIES_WITHOUT_RESPONSE]
            )
            retry_after = _parse_retry_after(error.response)
            if retry_after > MAX_RETRY_AFTER_SECONDS:
                reason += f"; the server requests a delay of {format_duration(retry_after)}"
            is_permanent = status and status not in TRANSIENT_STATUS_CODES
            if (
                failure_count >= len(delays)
                or is_permanent
                or retry_after > MAX_RETRY_AFTER_SECONDS
            ):
                raise DownloadError(
                    f"Cannot download {url} ({reason}). Check the network connection and retry; "
                    "completed files are not downloaded again. Alternatively, download it on "
                    f"another machine and import it with {format_option('source', 'FILE')}."
                ) from error
            delay = max(delays[failure_count], retry_after)
            if failure_count == 0 or retry_after:
                logger.info(f"Download failed ({reason}); retrying in {format_duration(delay)}.")
            time.sleep(delay)
            failure_count += 1


@dataclass
class _Transfer:
    """State of a download into `file`. Each request resumes from the end of `file`."""

    file: IO[bytes]
    url: str
    has_response: bool
    # ETag or Last-Modified of the received bytes, so that the remainder is of the same version.
    validator: str | None = None

    def request_remainder(self, show_progress: bool) -> None:
        """Request the missing bytes, and append them to `file`."""
        import requests

        offset = self.file.tell()
        headers = {"Accept-Encoding": "identity"}  # byte ranges refer to the encoded content
        if offset and self.validator:
            headers |= {"Range": f"bytes={offset}-", "If-Range": self.validator}
        timeout = (CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
        with requests.get(self.url, headers=headers, stream=True, timeout=timeout) as response:
            self.has_response = True
            if response.status_code == 404:
                raise NotFoundError(f"{self.url} was not found (HTTP 404).")
            content_range = response.headers.get("Content-Range", "")
            is_resumed = response.status_code == 206 and content_range.startswith(
                f"bytes {offset}-"
            )
            if response.status_code in (206, 416) and not is_resumed:
                self.validator = None
                raise requests.ConnectionError("The server sent a different range than requested.")
            response.raise_for_status()
            if not is_resumed:
                self.file.seek(0)
                self.file.truncate()
                self.validator = _get_validator(response.headers)
            size = int(response.headers.get("Content-Length", 0))
            with ProgressBar("Bytes downloaded", self.file.tell() + size if size else None) as bar:
                bar.completed_count = self.file.tell()
                for chunk in response.iter_content(2**16):
                    self.file.write(chunk)
                    if show_progress:
                        bar.advance(len(chunk))
            total_size = content_range.rpartition("/")[2]
            if is_resumed and total_size.isdecimal() and self.file.tell() < int(total_size):
                raise requests.ConnectionError("The server sent only part of the requested range.")


def _get_validator(headers: Mapping[str, str]) -> str | None:
    if headers.get("Content-Encoding", "identity") != "identity":
        return None
    etag = headers.get("ETag", "")
    # If-Range does not allow weak ETags.
    return etag if etag.startswith('"') else headers.get("Last-Modified")


def _parse_retry_after(response: Response | None) -> float:
    """Return the Retry-After header of `response` in seconds, or 0 if it is absent or invalid."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    try:
        return 0 if response is None else Retry().parse_retry_after(response.headers["Retry-After"])
    except KeyError, InvalidHeader:
        return 0
