"""Tests of ABIDE from the Preprocessed Connectomes Project."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from abide_sources import ABIDE_FILES, PHENOTYPES, SIGNALS, encode_csv, list_cached_files

import bench
from bench import BenchError
from bench.datasets import cache
from bench.datasets.builtin import abide
from bench.storage.keys import hash_corrected_trs

PCP_DIRECTORY = "Outputs/cpac/filt_noglobal/rois_aal/"
PCP_FILES = {
    f"{PCP_DIRECTORY}{name}_rois_aal.1D": encode_csv(signals[:20, :5])
    for name, signals in zip(PHENOTYPES["FILE_ID"], SIGNALS, strict=False)
}


def write_nilearn_copy(directory, scans, atlas="aal", codes=None):
    """Write `scans`, keyed by file ID, in nilearn's layout, which has no atlas directory."""
    (directory / "cpac/filt_noglobal").mkdir(parents=True)
    table = PHENOTYPES[: len(scans)].assign(FILE_ID=list(scans), SUB_ID=range(len(scans)))
    table["SITE_ID"] = [name.split("_")[0] for name in scans]
    table.to_csv(directory / abide.PHENOTYPE_FILENAME)
    for name, series in scans.items():
        header = [f"#{code}" for code in codes or range(2001, 2001 + series.shape[1])]
        path = directory / f"cpac/filt_noglobal/{name}_rois_{atlas}.1D"
        pd.DataFrame(series, columns=header).to_csv(path, sep="\t", index=False)
    return directory


def test_abide_pcp_downloads_individual_files(server):
    directory = "Outputs/ccs/nofilt_global/rois_ho/"
    server.files = {
        abide.PHENOTYPE_FILENAME: ABIDE_FILES[abide.PHENOTYPE_FILENAME],
        directory + "NYU_1_rois_ho.1D": encode_csv(SIGNALS[0]),
        directory + "NYU_2_rois_ho.1D": encode_csv(SIGNALS[1, :100]),
        directory + "UM_3_rois_ho.1D": encode_csv(SIGNALS[2])[:-200],
    }
    cohort = bench.fetch(
        "abide-pcp", server.url, pipeline="CCS", strategy="nofilt_global", atlas="ho"
    )
    assert (cohort.name, cohort.scans.signals.shape) == (
        "abide-pcp[ccs nofilt_global ho]",
        (2, 100, 116),
    )
    assert "truncated" in dict(cohort.excluded)["50003"]
    assert "no usable scan" in dict(cohort.excluded)["50004"]


def test_abide_pcp_retries_transient_errors(server, tmp_path):
    server.files = PCP_FILES | {abide.PHENOTYPE_FILENAME: ABIDE_FILES[abide.PHENOTYPE_FILENAME]}
    server.error_statuses = {name: [503] * 5 for name in server.files}
    assert len(bench.fetch("abide-pcp", server.url)) == 4
    assert list_cached_files(tmp_path) == ["abide-pcp-cpac-filt_noglobal-aal.npz"]


@pytest.mark.parametrize("status", [503, 403, 404])
def test_abide_pcp_refetch_requests_only_missing_files(server, tmp_path, status):
    server.files = PCP_FILES | {abide.PHENOTYPE_FILENAME: ABIDE_FILES[abide.PHENOTYPE_FILENAME]}
    last_path = max(PCP_FILES)
    server.error_statuses = {last_path: [status] * 99}
    if status == 404:
        assert len(bench.fetch("abide-pcp", server.url)) == 3
    else:
        with pytest.raises(BenchError, match=f"HTTP {status}"):
            bench.fetch("abide-pcp", server.url)
    assert (server.requested_paths.count(last_path) > 1) == (status == 503)
    server.requested_paths, server.error_statuses = [], {}
    cohort = bench.fetch("abide-pcp", server.url)
    np.testing.assert_array_equal(cohort.scans.signals, SIGNALS[[2, 1, 3, 0], :20, :5])
    assert [name for name in server.requested_paths if name.endswith(".1D")] == [last_path]
    assert len(list_cached_files(tmp_path)) == 1


def test_abide_pcp_corrects_cmu_b_tr_and_keeps_fingerprint(tmp_path):
    rng = np.random.default_rng(0)
    lengths = {"CMU_a_0": 236, "CMU_b_1": 316, "CMU_a_2": 202, "NYU_3": 316}
    source = write_nilearn_copy(
        tmp_path / "c", {name: rng.normal(size=(length, 5)) for name, length in lengths.items()}
    )
    cohort = bench.fetch("abide-pcp", source)
    assert cohort.scans.tr.tolist() == [2, 1.5, 2, 2]
    assert [scan.recorded_length for scan in cohort.details] == list(lengths.values())
    uncorrected = bench.Cohort(
        "", replace(cohort.scans, tr=np.full(4, 2.0)), cohort.subjects, cohort.labels
    )
    assert cohort.fingerprint == uncorrected.fingerprint
    assert hash_corrected_trs(cohort)
    assert not hash_corrected_trs(cohort[[0, 2]])
    assert hash_corrected_trs(bench.Cohort.concatenate([cohort[[0]], cohort[[1]]]))

    (path,) = (tmp_path / "cache").glob("*.npz")
    cache_without_file_ids = cache.load_raw_cohort(path)
    for record in cache_without_file_ids.records:
        record.file = ""
    cache.save_raw_cohort(path, cache_without_file_ids)
    assert bench.load_cohort("abide-pcp").scans.tr.tolist() == [2, 1.5, 2, 2]


def test_abide_pcp_drops_spurious_dosenbach_roi(tmp_path):
    series = np.random.default_rng(0).normal(size=(2, 12, 161)).astype(np.float32)
    scans = {"NYU_0": series[0], "NYU_1": series[1]}
    source = write_nilearn_copy(tmp_path / "c", scans, "dosenbach160", [*range(1, 161), 223])
    cohort = bench.fetch("abide-pcp", source, atlas="dosenbach160")
    np.testing.assert_array_equal(cohort.scans.signals, series[:, :, :160])
    assert len(cohort.atlas.names) in (0, 160)


def test_abide_pcp_reads_real_sample(real_data):
    sample = real_data / "abide-pcp-sample.tar.xz"
    with pytest.raises(BenchError, match="`pipeline`"):
        bench.fetch("abide-pcp", sample)
    aal = bench.fetch("abide-pcp", sample, pipeline="dparsf", strategy="filt_global")
    harvard_oxford = bench.fetch("abide-pcp", sample, atlas="ho")
    assert (aal.scans.rois, harvard_oxford.scans.rois, len(aal) + len(harvard_oxford)) == (
        116,
        111,
        45,
    )
    assert aal.atlas.names[0] == "Precentral_L"
    truncated_ids = [
        subject
        for cohort in (aal, harvard_oxford)
        for subject, reason in cohort.excluded
        if "truncated" in reason
    ]
    assert sorted(truncated_ids) == ["50015", "50060"]
