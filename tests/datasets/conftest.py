"""Fixtures that serve a small ABIDE from an archive or a loopback server."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from abide_sources import ABIDE_FILES, make_tar

from bench.datasets import downloads
from bench.datasets.builtin import abide
from bench.datasets.builtin.base import compute_fingerprint
from bench.datasets.options import CohortOptions
from bench.datasets.sources import SourceReader


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Write a four-subject ABIDE archive, and patch the expected fingerprint."""
    path = tmp_path / "abide.tar.gz"
    path.write_bytes(make_tar(ABIDE_FILES))
    expected = compute_fingerprint(
        abide.Abide().read_sources(SourceReader([str(path)]), CohortOptions())
    )
    monkeypatch.setattr(abide.Abide, "fingerprint", expected)
    return path


@pytest.fixture
def server(monkeypatch):
    """Serve `files`, after any `error_statuses`. Truncate `interruption_count` responses."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            http_server.requested_paths.append(name)
            if http_server.error_statuses.get(name):
                return self.send_error(http_server.error_statuses[name].pop())
            content = http_server.files.get(name)
            if content is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            http_server.interruption_count -= 1
            return self.wfile.write(
                content[: len(content) // 2 if http_server.interruption_count >= 0 else None]
            )

        def log_message(self, *args):
            pass

    monkeypatch.setattr(
        downloads, "RETRY_DELAYS_SECONDS", [0] * len(downloads.RETRY_DELAYS_SECONDS)
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.files, http_server.interruption_count = {}, 0
        http_server.requested_paths, http_server.error_statuses = [], {}
        http_server.url = f"http://127.0.0.1:{http_server.server_port}/"
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()
