"""Tests of assigning columns to roles."""

import numpy as np
import pytest
from manifests import read_frame, write_manifest

import bench
from bench import BenchError


def test_column_overrides_select_columns_and_qualify_name(command):
    manifest = write_manifest()
    table = read_frame(manifest).rename(columns={"label": "DX (now)"})
    table["DX (then)"] = np.arange(20) // 10
    table.to_csv(manifest, sep="\t", index=False)
    with pytest.raises(BenchError, match=r"DX \(now\) and DX \(then\) differ"):
        bench.load_cohort(manifest)
    cohort = bench.load_cohort(manifest, column={"label": "DX (then)", "site": None, "age": "AGE"})
    assert cohort.name == f"{manifest.stem}[label=DX (then) site=none]"
    assert cohort.labels.tolist() == table["DX (then)"].tolist()
    assert not cohort.scans.mask_known("site").any()
    assert cohort.covariates["site"].tolist() == table["site"].tolist()
    result = command(f"data check {manifest} --column sex=none --column", "label=DX (now)")
    assert "label=DX (now), site, age, motion, tr; ignored: sex, DX (then)" in result.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "lable=sex"}, "Did you mean label"),
        ({"column": "site=sight"}, "Unknown column 'sight'"),
        ({"column": "path=none"}, "needs a column for path"),
    ],
)
def test_column_overrides_reject_invalid_assignments(options, message):
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(write_manifest(), **options)
