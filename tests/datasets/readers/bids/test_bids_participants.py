"""Tests of joining the participants table with the runs."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from derivative_writers import (
    get_problems,
    read_directory,
    simulate_run,
    write_participants,
    write_tsv,
    write_xcp_d,
)

import bench
from bench import BenchError
from bench.datasets.options import CohortOptions
from bench.datasets.readers.bids import read_derivatives


def test_participants_join_reports_unmatched_rows_and_files(rng, xcp_d_runs):
    write_participants("xcp_d", 5)
    write_xcp_d("xcp_d", "sub-77_task-rest", simulate_run(rng))
    Path("xcp_d/sub-88/anat").mkdir(parents=True)
    assert dict(bench.load_cohort("xcp_d").excluded) == {
        "sub-04": "no matching file",
        "sub-77": "no row in the participants table",
        "sub-88": "no matching file",
    }
    write_tsv("xcp_d/participants.tsv", {"id": ["A", "B"], "group": [0, 1]})
    assert "the table has A, B, and the directory has sub-00" in read_directory().problems[0]


def test_participants_table_accepts_manifest_options(xcp_d_runs):
    table = {"ID": [3, 2, 1, 0], "Status": ["ASD", "TD"] * 2, "Site": "A", "Gender": "female"}
    pd.DataFrame(table).to_excel("phenotypes.xlsx", sheet_name="Baseline", index=False)
    options = {"column": "label=Status", "positive": "ASD", "sheet": "Baseline"}
    raw_cohort = read_directory(participants="phenotypes.xlsx", **options)
    assert [
        (record.subject, record.label, record.site, record.sex) for record in raw_cohort.records
    ] == [(f"sub-0{number}", number % 2, "A", "F") for number in range(4)]
    assert raw_cohort.name.endswith("[participants=phenotypes.xlsx][label=Status]")


def test_participants_join_matches_rows_by_session(rng):
    for subject, session in product(["00", "01"], ["01", "02"]):
        write_xcp_d("xcp_d", f"sub-{subject}_ses-{session}_task-rest", simulate_run(rng))
    table = {"participant_id": ["sub-00", "sub-00", "sub-01"], "dx": [0, 0, 1], "age": [9, 7, 8]}
    write_tsv("xcp_d/participants.tsv", table | {"participant_id": ["00_ses-02", "00_ses-1", "01"]})
    assert [record.age for record in read_directory().records] == [7, 9, 8, 8]
    write_tsv("xcp_d/participants.tsv", table | {"participant_id": ["0_ses-2", "0_ses-3", "1"]})
    assert "only for other sessions" in read_directory().records[0].excluded.detail
    write_tsv("xcp_d/participants.tsv", table)
    assert "has 2 different rows" in get_problems(read_directory())["sub-00"]


def test_participants_table_is_optional_without_labels(xcp_d_runs):
    write_participants("xcp_d", 2, age=[7, 8])
    records = read_directory(labelled=False).usable_records
    np.testing.assert_array_equal([record.age for record in records], [7, 8, np.nan, np.nan])
    assert [record.label for record in read_directory(keep_unlabelled=True).usable_records] == [
        0,
        1,
        -1,
        -1,
    ]
    Path("xcp_d/participants.tsv").unlink()
    assert [record.label for record in read_directory(labelled=False).usable_records] == [-1] * 4
    with pytest.raises(BenchError, match="participants='FILE'"):
        read_directory()


def test_participants_join_filters_sessions_by_where(rng):
    for number, session in product(range(4), ("pre", "post")):
        write_xcp_d("xcp_d", f"sub-0{number}_ses-{session}_task-rest", simulate_run(rng))
    rows = [
        (f"sub-0{number}", session, number % 2)
        for number, session in product(range(3), ("pre", "post"))
    ]
    write_tsv("xcp_d/participants.tsv", pd.DataFrame(rows, columns=["id", "session", "group"]))
    for labelled in (True, False):
        raw_cohort = read_derivatives(Path("xcp_d"), CohortOptions(where="session=post"), labelled)
        assert [record.session for record in raw_cohort.usable_records] == ["post"] * 3
        assert raw_cohort.name.endswith("[where=session=post]")
