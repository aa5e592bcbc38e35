"""Tests of which options apply to which datasets."""

import pytest
from manifests import RECORDS, write_manifest
from writers import write_cohort

import bench
from bench import BenchError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "Subjects"}, "`sheet` applies to an Excel manifest"),
        ({"tr": 3}, "tr=3 has no effect"),
        ({"exclude_failed_qc": True}, "needs quality control ratings"),
    ],
)
def test_load_cohort_rejects_unused_options_for_manifest(options, message):
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(write_manifest(), **options)


@pytest.mark.parametrize(
    "options", [{"tr": 3}, {"column": "site=none"}, {"sheet": "a"}, {"exclude_failed_qc": True}]
)
def test_load_cohort_rejects_unused_options_for_built_in_cohort(options):
    with pytest.raises(BenchError, match=r"has no effect|does not provide"):
        bench.load_cohort("synthetic", **options)


def test_run_accepts_option_that_applies_to_one_dataset():
    manifest = write_manifest()
    bench.run("majority", ["synthetic", manifest], positive=0, seeds=1, folds=2, jobs=1)
    labels = bench.export(dataset=manifest.stem).set_index("subject")["label"].to_dict()
    assert labels == {record.subject: 1 - record.label for record in RECORDS}


def test_run_skips_or_marks_methods_without_required_columns(tmp_path, command):
    manifest, _ = write_cohort(tmp_path, RECORDS)
    result = command(
        f"run --methods confounds,gate,a-gcl --dataset {manifest} --quick --jobs 1 --folds 2"
    )
    assert result.code == 0
    assert "was skipped: it needs site, age, sex or head motion" in result.out
    assert "GATE (quick folds=2 phenotypes=false)" in result.out
    assert "A-GCL (quick folds=2 node_features=correlations)" in result.out
