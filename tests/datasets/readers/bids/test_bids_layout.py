"""Tests of indexing a derivatives directory."""

import os
from collections import Counter
from pathlib import Path

from derivative_writers import read_directory


def test_layout_lists_each_directory_once(xcp_d_runs, monkeypatch):
    Path("xcp_d/sub-00/figures").mkdir()
    call_counts, scandir = Counter(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: call_counts.update([path]) or scandir(path))
    read_directory()
    assert [count for path, count in call_counts.items() if "sub-" in str(path)] == [1] * 8
