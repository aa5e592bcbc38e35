"""Tests of the `files` option: a phenotypic table joined to scan files or a stacked array."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import bench
from bench import BenchError
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.datasets.readers.formats import files
from bench.datasets.readers.patterns import FilePattern

SIGNALS = make_synthetic_cohort(20).scans.signals
TABLE = pd.DataFrame({"SUB_ID": range(1, 21), "DX_GROUP": [0, 1] * 10})
ROI_NAMES = [f"Area{letter}" for letter in "ABCDEFGHIJKLMNOP"]


def write_series(path, scan):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(scan, columns=ROI_NAMES).to_csv(path, sep="\t", index=False)


@given(
    ids=st.sets(st.sampled_from([1, 2, 10, 11, 12, 21, 100, 101, 50003]), min_size=2),
    id_format=st.sampled_from(["{}", "sub-{:02d}", "{}.0", "{:07d}"]),
    layout=st.sampled_from(
        [
            ("{subject}_*.tsv", "sub-{:07d}_task-rest_run-1.tsv"),
            ("{subject}*.tsv", "{}.tsv"),
            ("*{subject}*.tsv", "sub-{}_ses-2_run-1.tsv"),
            ("*_{subject}_rois.1D", "Max_Mun_{:07d}_rois.1D"),
            ("sub-{subject}/func/sub-{subject}_*", "sub-{0:02d}/func/sub-{0:02d}_bold.tsv"),
            ("**/{subject}.?sv", "a [1]/b/{}.csv"),
        ]
    ),
)
def test_file_pattern_matches_each_row_to_its_file_only(ids, id_format, layout):
    pattern, filename_format = layout
    unlisted_id, *listed_ids = sorted(ids, reverse=True)
    with tempfile.TemporaryDirectory() as directory:
        for number in ids:
            path = Path(directory, filename_format.format(number))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        column_values = {"subject": [id_format.format(number) for number in listed_ids]}
        matches = FilePattern(pattern).find_files(column_values, [Path(directory)])
    assert matches.rows_by_file == {
        filename_format.format(number): [row] for row, number in enumerate(listed_ids)
    }
    assert matches.unmatched_files == [filename_format.format(unlisted_id)]


def test_file_pattern_reports_unmatched_rows_and_files(command):
    for number, scan in enumerate(SIGNALS, 2):
        write_series(f"study/series/Pitt_{number:07d}_rois.tsv", scan)
    table = TABLE.assign(FILE_ID=[f"Pitt_{number:07d}" for number in TABLE["SUB_ID"]])
    table.loc[0, ["FILE_ID", "DX_GROUP"]] = "no_filename", np.nan
    table.to_csv("study/table.csv")
    result = command("data check study/table.csv --files series/{FILE_ID}_*.tsv")
    assert result.code == 0, result.err
    assert "rows without a file: 1 (1)" in result.out
    assert "files without a row: 1 (series/Pitt_0000021_rois.tsv)" in result.out
    cohort = bench.load_cohort("study/table.csv", files="study/series/*_{subject}_rois.tsv")
    np.testing.assert_array_equal(cohort.scans.signals, SIGNALS[:19])


def test_file_pattern_assigns_runs_by_session():
    names = ["1_ses-1_run-1", "1_ses-1_run-2", "1_ses-2_run-1", "2_ses-1", "2_ses-2"]
    for name, scan in zip(names, SIGNALS, strict=False):
        write_series(f"{name}.tsv", scan)
    table = {"id": [1, 1, 2], "session": [2, 1, ""], "age": [12, 10, 20], "dx": [1, 1, 0]}
    cohort = bench.load_cohort(table, files="{subject}_*.tsv")
    assert cohort.scans.age.tolist() == [10, 12, 20, 20]
    assert cohort.scan_names[0] == "1_ses-1_run-1.tsv + 1_ses-1_run-2.tsv"


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("nowhere/{subject}.tsv", "matches no file"),
        ("x{subject}.tsv", "matches x99.tsv, but none of the rows"),
        ("{DX_GROUP}.tsv", "matches several rows"),
        ("{colour}.tsv", "colour"),
        ("{subject.tsv", "braces"),
        ("*.tsv", "a column in braces"),
        ("missing.npy", "the file is missing"),
    ],
)
def test_file_pattern_reports_invalid_pattern(pattern, message):
    write_series("1.tsv", SIGNALS[0])
    write_series("x99.tsv", SIGNALS[1])
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(TABLE, files=pattern)


def test_file_pattern_reads_npz_excel_and_gzip(monkeypatch):
    np.savez("1.npz", series=SIGNALS[0])
    pd.DataFrame(SIGNALS[1], columns=ROI_NAMES).to_excel("2.xlsx")
    write_series("3.tsv.gz", SIGNALS[2])
    cohort = bench.load_cohort(TABLE[:3], files="{subject}.*")
    np.testing.assert_array_equal(cohort.scans.signals, SIGNALS[:3])
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(BenchError, match="larger than the limit"):
        files.decompress_gzip(gzip.compress(bytes(1001)))


def make_cell_array(scans):
    cells = np.empty(len(scans), object)
    cells[:] = list(scans)
    return cells


STACK_WRITERS = {
    "plain.npy": lambda path: np.save(path, SIGNALS),
    "transposed.npy": lambda path: np.save(path, SIGNALS.transpose(0, 2, 1)),
    "with_labels.npz": lambda path: np.savez(path, series=SIGNALS, labels=np.arange(20)),
    "numbered.npz": lambda path: np.savez(path, *SIGNALS),
    "by_id.npz": lambda path: np.savez(
        path, **{f"sub-{20 - index}": SIGNALS[~index] for index in range(20)}
    ),
    "scans_last.mat": lambda path: savemat(path, {"x": np.moveaxis(SIGNALS, 0, -1), "tr": 2}),
    "cells.mat": lambda path: savemat(path, {"x": make_cell_array(SIGNALS)}),
}


@pytest.mark.parametrize("name", STACK_WRITERS)
def test_stack_is_joined_in_table_order(name):
    STACK_WRITERS[name](name)
    np.testing.assert_array_equal(bench.load_cohort(TABLE, files=name).scans.signals, SIGNALS)
    if name != "by_id.npz":
        with pytest.raises(BenchError, match="the table has 19 rows"):
            bench.load_cohort(TABLE[:19], files=name)


def test_stack_with_ambiguous_orientation_is_rejected():
    random_walks = np.random.default_rng(0).normal(size=(20, 16, 64)).cumsum(axis=2)
    with pytest.raises(BenchError, match="may be ROI × time"):
        bench.make_cohort(random_walks)
    assert bench.make_cohort(random_walks, roi_names=ROI_NAMES).scans.signals.shape == (20, 64, 16)


def test_stack_of_pickled_objects_is_rejected():
    np.save("abide.npy", {"timeseires": SIGNALS})
    with pytest.raises(BenchError, match=r"is not loaded.*np\.save"):
        bench.load_cohort(TABLE, files="abide.npy")
