"""Tests of excluding scans of a user-provided cohort by length, motion and quality."""

import numpy as np
import pytest
from manifests import RECORDS, read_frame, write_manifest

import bench
from bench import BenchError
from bench.core.warnings import DataQualityWarning


def test_screening_excludes_short_scan_instead_of_shortening_cohort(capsys):
    scans, labels = (
        [record.series[: 40 - index // 2 % 4] for index, record in enumerate(RECORDS)],
        np.arange(20) % 2,
    )
    scans[5] = scans[5][:12]
    cohort = bench.make_cohort(scans, labels)
    assert (len(cohort), cohort.scans.points) == (19, 37)
    log = capsys.readouterr().err
    assert "equal lengths use the first 37" in log
    assert "too short (1)" in log
    assert cohort.excluded == (("000005", "too short: 12 time points of 37"),)
    assert set(cohort.scans.lengths) == {37, 38, 39, 40}
    assert set(bench.make_cohort(scans, labels, length=12).scans.lengths) == {12}
    assert bench.make_cohort(scans, labels, length=12).scans.signals.shape[:2] == (20, 12)
    padded = bench.make_cohort(scans, labels, pad=True).scans.signals[5]
    np.testing.assert_allclose(padded[12:], np.tile(scans[5].mean(0), (25, 1)), atol=1e-6)


def test_screening_excludes_by_motion_and_qc():
    table = read_frame(write_manifest()).assign(qc=["fail", "pass"] + [""] * 18)
    cohort = bench.load_cohort(table, max_motion=0.2, exclude_failed_qc=True)
    assert len(cohort) == ((table["motion"] <= 0.2) & (table["qc"] != "fail")).sum() < 19
    assert cohort.name == "manifest[max-motion=0.2 exclude-failed-qc]"
    with pytest.raises(BenchError, match="needs head motion"):
        bench.load_cohort(table.drop(columns="motion"), max_motion=0.2)


def test_screening_warns_if_whole_site_is_excluded(capsys):
    scans = [record.series[: 12 if index < 2 else 40] for index, record in enumerate(RECORDS)]
    sites = ["Brief"] * 2 + ["Long"] * 18
    with pytest.warns(DataQualityWarning, match="site is excluded: Brief"):
        bench.make_cohort(scans, np.arange(20) % 2, site=sites)
    log = capsys.readouterr().err
    assert "excluded by site: Brief 1 patient, 1 control" in log
