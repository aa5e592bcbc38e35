"""Tests of `bench data check` on manifests."""

from dataclasses import replace

import numpy as np
import pytest
from manifests import COVARIATES, RECORDS, read_frame, write_manifest
from writers import make_named_frame, write_cohort

import bench
from bench import BenchError


def test_check_reports_all_problems(tmp_path, command):
    manifest = write_manifest()

    def rewrite_scan(index, transform):
        frame = make_named_frame(RECORDS[index].series.copy())
        transform(frame).to_csv(tmp_path / f"scans/{index:04d}.csv", index=False)

    (tmp_path / "scans/0000.csv").unlink()
    truncated_path = tmp_path / "scans/0001.csv"
    truncated_path.write_text(truncated_path.read_text()[:-30])
    rewrite_scan(2, lambda frame: frame.iloc[:, :5])
    rewrite_scan(3, lambda frame: frame.mask(frame == frame.iloc[4, 2]))
    rewrite_scan(4, lambda frame: frame.assign(Region_1_L=7.0, Region_2_L=np.nan))
    rewrite_scan(7, lambda frame: make_named_frame(RECORDS[5].series))
    table = read_frame(manifest)
    table.loc[8, "subject"], table["site"] = "0006", np.where(table["label"], "A", "B")
    table.to_csv(manifest, sep="\t", index=False)
    result = command(f"data check {manifest} --folds 9 --runs separate")
    assert result.code == 1
    for fragments in [
        ("0000.csv", "missing"),
        ("0001.csv", "truncated"),
        ("0002.csv", "5 ROIs where most scans have 6"),
        ("0003.csv", "NaN or infinite", "ROI 3"),
        ("0004.csv", "constant", "Region_1_L"),
        ("0004.csv", "NaN", "Region_2_L"),
        ("0007.csv", "duplicate scan", "0005"),
        ("kept in one fold", "repeated scans of 1 subject"),
        ("too few for 9 folds",),
        ("site predicts the label (AUC 100",),
    ]:
        assert any(
            all(fragment in line for fragment in fragments) for line in result.out.splitlines()
        ), fragments
    with pytest.raises(BenchError, match=r"0000.*missing"):
        bench.load_cohort(manifest)
    assert [
        subject for subject, _ in bench.load_cohort(manifest, skip_unreadable=True).excluded
    ] == ["0000", "0001", "0002", "0003"]


def test_check_agrees_on_loaded_cohort_and_manifest(tmp_path):
    records = [*RECORDS, replace(RECORDS[0], subject="duplicate")]
    records[3] = replace(records[3], series=records[3].series[:12])
    manifest = write_cohort(tmp_path, records, columns=COVARIATES)[0]
    manifest_report, cohort_report = bench.check(manifest), bench.check(bench.load_cohort(manifest))
    assert cohort_report.summary.splitlines()[0] == manifest_report.summary.splitlines()[0]
    expected_counts = manifest_report.counts.query("scans > 0").reset_index(drop=True)
    assert cohort_report.counts.equals(expected_counts.drop(columns=["failed_qc", "excluded"]))
    assert cohort_report.findings[["level", "subject"]].to_numpy().tolist() == [
        ["warning", "duplicate"],
        ["excluded", "0003"],
    ]


def test_check_aggregates_identical_findings(tmp_path):
    records = [
        replace(
            record,
            subject=f"sub-{index // 2}_run-{index % 2}",
            label=index // 2 % 2,
            series=record.series * [1, 0, 1, 1, 1, 1],
        )
        for index, record in enumerate(RECORDS)
    ]
    manifest = write_cohort(tmp_path, records, columns=["tr"])[0]
    report = bench.check(manifest, runs="separate")
    assert "10 subjects (5 patients, 5 controls), 20 scans" in report.summary
    assert report.findings["finding"].tolist() == ["constant ROIs count as zeros (20 scans)"]
    assert len(report.details) == 20
    for path in (tmp_path / "scans").glob("*run-0*"):
        path.unlink()
    assert bench.check(manifest).findings.query("level == 'error'")["file"].nunique() == 10
