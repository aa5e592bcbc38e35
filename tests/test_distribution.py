"""Tests of the package layout."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path


def test_package_imports_from_repository_root():
    program = "import bench; print(len(bench.load_cohort('synthetic')))"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[1])
    assert output.strip() == b"120"


def test_distribution_has_one_top_level_package():
    assert distribution("fenet-bench").read_text("top_level.txt").split() == ["bench"]
