"""Tests of fetching, caching and fingerprinting public cohorts."""

import socket

import pytest
from abide_sources import ABIDE_FILES

import bench
from bench import BenchError
from bench.datasets import downloads, loading
from bench.datasets.builtin import abide, adhd
from bench.storage.keys import hash_corrected_trs


def test_load_cohort_downloads_missing_cohort_with_retries(archive, server, monkeypatch):
    server.files = {
        "fenet.tar.gz": archive.read_bytes(),
        abide.PHENOTYPE_FILENAME: ABIDE_FILES[abide.PHENOTYPE_FILENAME],
    }
    server.interruption_count = 2
    monkeypatch.setattr(abide.Abide, "default_urls", [server.url + name for name in server.files])
    cohort = bench.load_cohort("abide")
    assert (len(cohort), cohort.built_in) == (4, True)
    assert "Di Martino" in loading.get_citation(cohort[:2])


def test_run_suggests_local_source_when_offline(monkeypatch, command):
    monkeypatch.setattr(downloads, "RETRY_DELAYS_SECONDS", [0, 0])
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/a.tar.gz"
        monkeypatch.setattr(adhd.AdhdFull, "default_urls", [url])
        result = command("run --methods majority --dataset adhd")
    assert result.code == 1
    assert "--from FILE" in result.err


def test_load_cohort_reports_corrupt_cache(archive, tmp_path):
    bench.fetch("abide", archive)
    cache_path = tmp_path / "cache/abide.npz"
    content = bytearray(cache_path.read_bytes())
    content[100_000] ^= 1
    cache_path.write_bytes(content)
    with pytest.raises(BenchError, match=r"abide.npz is corrupt.*bench data fetch abide"):
        bench.load_cohort("abide")
    assert len(bench.fetch("abide", archive)) == 4


@pytest.mark.parametrize(
    ("name", "fingerprint", "shape", "patient_count", "site_count"),
    [
        ("abide", "d8812bae756d3a58", (743, 170, 116), 364, 12),
        ("adhd", "a0d084aebc8f5841", (458, 170, 116), 221, 3),
        ("adhd-full", "428e17c3119284e7", (768, 72, 116), 280, 7),
    ],
)
def test_public_cohort_matches_reference(
    real_cohort, name, fingerprint, shape, patient_count, site_count
):
    cohort = real_cohort(name)
    assert cohort.fingerprint == fingerprint  # part of the keys of stored fits
    assert set(cohort.scans.tr[cohort.scans.site == "CMU"].round(2)) <= {2.68}
    assert bool(hash_corrected_trs(cohort)) == (name == "abide")
    assert cohort.scans.signals.shape == shape
    assert (cohort.labels.sum(), len(set(cohort.scans.site))) == (patient_count, site_count)
    assert len(set(cohort.groups)) == shape[0] - (name == "abide")  # 50279 and 50286 are identical
