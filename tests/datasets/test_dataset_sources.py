"""Tests of reading source files from directories, archives and URLs."""

import zipfile

import pytest
from abide_sources import ABIDE_FILES, SIGNALS, encode_csv, list_cached_files, make_tar

import bench
from bench import BenchError
from bench.datasets.builtin import abide


def test_fetch_reads_directories_and_archives_identically(archive):
    with zipfile.ZipFile("a.zip", "w") as zip_file:
        for name, content in ABIDE_FILES.items():
            zip_file.writestr(name, content)
        zip_file.extractall("extracted")
    sources = (
        "a.zip",
        "extracted",
        ["extracted/x", f"extracted/{abide.PHENOTYPE_FILENAME}"],
        archive,
    )
    assert len({bench.fetch("abide", source).fingerprint for source in sources}) == 1


def test_fetch_caches_nothing_after_interrupted_download(archive, server, tmp_path):
    server.files, server.interruption_count = {"a.tar.gz": archive.read_bytes()}, 99
    with pytest.raises(BenchError, match="Cannot download"):
        bench.fetch("abide", server.url + "a.tar.gz")
    assert not list_cached_files(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_tar(ABIDE_FILES)[:200_000], "is truncated"),
        (b"<html>Please log in</html>", "not a tar or zip"),
        (
            make_tar(ABIDE_FILES | {"x/FENet/FENet/feature/50002.csv": encode_csv(SIGNALS[0])}),
            "fingerprint",
        ),
        (make_tar({"../escaped.csv": b"1"} | ABIDE_FILES), "points outside"),
    ],
    ids=["truncated", "html", "modified", "path-traversal"],
)
def test_fetch_rejects_invalid_archive_and_keeps_cache(archive, tmp_path, content, message):
    expected = bench.fetch("abide", archive).fingerprint
    archive.write_bytes(content)
    with pytest.raises(BenchError, match=message):
        bench.fetch("abide", archive)
    assert bench.load_cohort("abide").fingerprint == expected
    assert not list(tmp_path.parent.rglob("escaped.csv"))
