"""Tests of selecting rows with `where` and ROIs with `only_rois`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from writers import make_named_frame

import bench
from bench import BenchError

SERIES = np.random.default_rng(0).normal(size=(12, 40, 10)).astype(np.float32).cumsum(axis=1)
TABLE = pd.DataFrame(
    {
        "subject": [f"p{index // 2}" for index in range(12)],
        "visit": ["1", "2"] * 6,
        "label": np.arange(12) // 2 % 2,
        "Gender": ["M"] * 8 + ["F"] * 4,
        "study": ["a"] * 4 + ["b"] * 4 + ["c, late"] * 4,
    }
)
PATHS = [f"{row.subject}_ses-{row.visit}.csv" for row in TABLE.itertuples()]


@pytest.fixture(autouse=True)
def write_scans(isolate_test):
    for path, series in zip(PATHS, SERIES, strict=True):
        make_named_frame(series).to_csv(path, index=False)
    np.save("stack.npy", SERIES)


@given(
    st.sets(st.sampled_from(["a", "b", "c, late"]), min_size=1),
    st.sampled_from(["1", "2"]),
    st.sampled_from([None, "{subject}_*.csv", "stack.npy"]),
)
def test_where_equals_manifest_of_matching_rows(studies, visit, pattern):
    table = TABLE.assign(path=PATHS)
    where = [f"Visit=ses-0{visit}", *(f"study={study.upper()}" for study in sorted(studies))]
    cohort = bench.load_cohort(table, files=pattern, where=where, orientation="time-by-roi")
    expected = bench.load_cohort(table[table["study"].isin(studies) & (table["visit"] == visit)])
    assert cohort.fingerprint == expected.fingerprint
    assert f"where=visit={visit}" in cohort.name
    assert cohort.excluded == ()


def test_where_ignores_values_and_files_of_other_rows():
    table = TABLE.assign(path=[*PATHS[:8], *["missing.csv"] * 4], age=[20] * 8 + ["old"] * 4)
    table.loc[8:, "label"] = 7
    assert len(bench.load_cohort(table, where={"sex": "male"})) == 8


def test_where_resolves_row_of_single_file():
    table = TABLE.rename(columns={"visit": "event"}).assign(age=np.arange(12) + 10)
    cohort = bench.load_cohort(table, files="{subject}_ses-1.csv", where="event=2")
    assert cohort.scans.age.tolist() == list(range(11, 22, 2))
    with pytest.raises(BenchError, match="matches several rows"):
        bench.load_cohort(table, files="{subject}_*.csv", where="event=2")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("stuby=a", "Did you mean study"),
        ("study=d", "matches no row: the column has a, b"),
        (["study=a", "sex=F"], "No row of manifest matches all of"),
    ],
)
def test_where_rejects_invalid_condition(where, message):
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(TABLE.assign(path=PATHS), where=where)


def test_where_and_only_rois_apply_to_built_in_cohort():
    full_cohort = bench.load_cohort("synthetic")
    cohort = bench.load_cohort("synthetic", where="sex=female", only_rois="9-12,2")
    expected = full_cohort.scans[full_cohort.scans.sex == "F"].select_rois([1, 8, 9, 10, 11])
    assert cohort.scans.ids.tolist() == expected.ids.tolist()
    assert cohort.name == "synthetic[where=sex=F][only-rois=2-2+9-12]"
    assert cohort.atlas.names[:2] == ("ROI_01", "ROI_08")


def test_where_works_as_flag_and_experiment_key(command):
    TABLE.assign(path=PATHS).to_csv("m.csv", index=False)
    result = command("data check m.csv --folds 2 --where visit=1 --where sex=M")
    assert "4 scans" in result.out
    Path("e.toml").write_text('dataset = "synthetic"\nmethods = "majority"\nwhere.sex = "F"')
    assert bench.run("e.toml", dry_run=True)["dataset"].tolist() == ["synthetic[where=sex=F]"]


def test_only_rois_counts_empty_columns_in_files_of_any_width():
    for index, series in enumerate(SERIES):
        signals = np.column_stack([np.full(40, np.nan), series[:, : 8 + index % 3]])
        savemat(f"{index}.mat", {"ROISignals": signals})
    table = TABLE.assign(path=[f"{index}.mat" for index in range(12)])
    cohort = bench.load_cohort(table, only_rois="3-7")
    assert sorted(cohort.scans.ids) == sorted(bench.Scans.of(SERIES[:, :, 1:6]).ids)
    with pytest.raises(BenchError, match=r"has 9 ROIs.*only_rois.* 10"):
        bench.load_cohort(table, only_rois="3-10")


def test_only_rois_follows_column_names_of_series_and_matrices():
    make_named_frame(SERIES[3]).iloc[:, ::-1].to_csv(PATHS[3], index=False)
    cohort = bench.load_cohort(TABLE.assign(path=PATHS), only_rois="1-4")
    assert (cohort.scans.signals == SERIES[:, :, :4]).all()
    assert cohort.atlas.names == tuple(make_named_frame(SERIES[0]).columns[:4])
    np.save("matrices.npy", bench.Scans.of(SERIES).connectivity())
    matrices = bench.load_cohort(TABLE, files="matrices.npy", only_rois="1-4").scans.connectivity()
    assert matrices == pytest.approx(cohort.scans.connectivity(), abs=1e-6)
