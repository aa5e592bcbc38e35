"""Tests of resumed downloads and Retry-After."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from bench.datasets import downloads

CONTENT, OTHER_CONTENT = (np.random.default_rng(seed).bytes(900_000) for seed in (0, 1))


@pytest.fixture
def range_server(monkeypatch):
    """Serve byte ranges of `versions`, then of `content`, truncated to `byte_limits`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if http_server.retry_after:
                self.send_response(429)
                self.send_header("Retry-After", http_server.retry_after.pop())
                return self.end_headers()
            content = http_server.versions.pop(0) if http_server.versions else http_server.content
            etag, offset = f'"{content[:4].hex()}"', 0
            if self.headers["If-Range"] == etag:
                offset = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            http_server.offsets.append(offset)
            self.send_response(206 if offset else 200)
            self.send_header("ETag", etag)
            self.send_header("Content-Length", str(len(content) - offset))
            self.send_header("Content-Range", f"bytes {offset}-{len(content) - 1}/{len(content)}")
            self.end_headers()
            return self.wfile.write(
                content[offset:][
                    : http_server.byte_limits.pop() if http_server.byte_limits else None
                ]
            )

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.content, http_server.url = (
            CONTENT,
            f"http://127.0.0.1:{http_server.server_port}/file",
        )
        http_server.versions, http_server.byte_limits, http_server.retry_after = [], [], []
        http_server.offsets, http_server.delays = [], []
        monkeypatch.setattr(downloads.time, "sleep", http_server.delays.append)
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()


def test_download_file_resumes_while_it_makes_progress(range_server):
    range_server.byte_limits = [2**16] * 10
    downloads.download_file(range_server.url, Path("file"))
    assert Path("file").read_bytes() == CONTENT
    assert range_server.offsets == [index * 2**16 for index in range(11)]


def test_download_file_restarts_if_content_changed(range_server):
    range_server.versions, range_server.byte_limits = [OTHER_CONTENT], [2**17]
    downloads.download_file(range_server.url, Path("file"))
    assert Path("file").read_bytes() == CONTENT


def test_download_file_respects_retry_after(range_server):
    range_server.retry_after = ["soon", "40"]
    downloads.download_file(range_server.url, Path("file"))
    assert range_server.delays == [40, downloads.RETRY_DELAYS_SECONDS[1]]
    range_server.retry_after = ["7200"]
    with pytest.raises(downloads.DownloadError, match=r"requests a delay of 2\.0 h"):
        downloads.download_file(range_server.url, Path("other"))
    assert not Path("other").exists()
