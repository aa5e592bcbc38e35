"""Tests of results directories with copied, corrupt or newer files."""

import shutil

import pytest

import bench
from bench.storage import documents
from bench.storage.migrations import FORMAT_VERSION


def test_run_rejects_newer_format_without_overwriting(tmp_path):
    bench.run("majority", "synthetic", seeds=1, jobs=1)
    path = next(tmp_path.rglob("seed0-fold0.json.gz"))
    documents.save_record(path, {"format": FORMAT_VERSION + 1})
    content = path.read_bytes()
    with pytest.raises(bench.BenchError, match="later release"):
        bench.run("majority", "synthetic", seeds=1, jobs=1)
    assert path.read_bytes() == content


def test_read_results_ignores_copied_files(tmp_path):
    bench.run("majority", "synthetic", seeds=1, jobs=1)
    original = next(tmp_path.rglob("seed0-fold3.json.gz"))
    for name in ("seed0-fold3 - Copy", "seed0-fold3 (1)", "seed0-fold7"):
        shutil.copy(original, original.with_name(f"{name}.json.gz"))
    shutil.copytree(original.parent, f"{original.parent} - Copy")
    assert bench.scores()["fold"].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
@pytest.mark.parametrize("name", ["main.json", "seed0-fold0.json.gz"])
def test_table_reports_and_skips_record_with_missing_fields(name, version, command, tmp_path):
    bench.run("majority,confounds", "synthetic", seeds=1, jobs=1)
    path = next(tmp_path.glob(f"results/runs/*majority*/{name}"))
    documents.save_record(path, {"format": version})
    result = command("table")
    assert (result.code, "Confounds" in result.out) == (0, True)
    assert f"{name} is corrupt" in result.err
