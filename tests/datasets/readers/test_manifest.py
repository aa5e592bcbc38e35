"""Tests of reading manifests from text files, workbooks and DataFrames."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifests import COVARIATES, RECORDS, read_frame, write_manifest
from writers import make_named_frame

import bench
from bench import BenchError
from bench.datasets.readers.formats import spreadsheet
from bench.datasets.readers.phenotypes.columns import COLUMN_ROLES

COLUMN_NAMES = {
    role: st.sampled_from([role, *COLUMN_ROLES[role]])
    for role in ("subject", "path", "label", *COVARIATES)
}
LABEL_PAIRS = [(0, 1), (2, 1), (False, True), ("HC", "ASD"), ("typical", "ADHD, combined")]


@pytest.fixture
def manifest():
    return write_manifest()


def write_workbook(table, path, variations):
    with pd.ExcelWriter(path) as workbook:
        if "stale sheet" in variations:
            table[:4].to_excel(workbook, sheet_name="Old", index=False)
        table.to_excel(
            workbook,
            sheet_name="People",
            index="index" in variations,
            startrow=2 * ("title" in variations),
        )
        if "stale sheet" in variations:
            workbook.sheets["Old"].sheet_state = "hidden"


def write_delimited(table, path, variations, separator):
    decimal = "," if "decimal commas" in variations else "."
    lines = table.to_csv(sep=separator, index="index" in variations, decimal=decimal).splitlines()
    if "spaces" in variations and '"' not in "".join(lines):
        lines = [f" {line} ".replace(separator, f" {separator} ") for line in lines]
    if "blank rows" in variations:
        lines[3:3] = ["", separator * 7]
    if "title" in variations:
        lines[:0] = ["Our study, 2026", ""]
    path.write_text("\r\n".join(lines), "utf-8-sig" if "bom" in variations else "utf-8")


@given(
    file_format=st.sampled_from([",", ";", "\t", "xlsx"]),
    column_names=st.fixed_dictionaries(COLUMN_NAMES),
    convert_case=st.sampled_from([str, str.upper, str.title]),
    label_pair=st.sampled_from(LABEL_PAIRS),
    variations=st.sets(
        st.sampled_from(
            [
                "bom",
                "title",
                "blank rows",
                "spaces",
                "decimal commas",
                "index",
                "stale sheet",
                "second label column",
            ]
        )
    ),
    seed=st.integers(0, 99),
)
@settings(max_examples=25)
def test_read_manifest_ignores_formatting_variations(
    manifest, file_format, column_names, convert_case, label_pair, variations, seed
):
    table = read_frame(manifest)
    table = table.assign(label=[label_pair[label] for label in table["label"]], hand="R")
    table = table.rename(columns=column_names)
    options = {} if label_pair[0] == 0 else {"positive": str(label_pair[1])}
    is_ambiguous = "second label column" in variations and column_names["label"] not in (
        "label",
        "group",
    )
    if "second label column" in variations and column_names["label"] != "group":
        table["group"] = np.arange(20) // 10
    table = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    path = manifest.with_name("saved.xlsx" if file_format == "xlsx" else "saved.csv")
    if file_format == "xlsx":
        write_workbook(table.rename(columns=convert_case), path, variations)
    else:
        write_delimited(table.rename(columns=convert_case), path, variations, file_format)
    if is_ambiguous:
        with pytest.raises(BenchError, match="each could be the label"):
            bench.load_cohort(path, **options)
        options["column"] = {"label": column_names["label"]}
    cohort = bench.load_cohort(path, **options)
    assert cohort.fingerprint == bench.load_cohort(manifest).fingerprint
    assert set(cohort.covariates[convert_case("hand")]) == {"R"}


def test_read_manifest_matches_across_workbook_frame_and_arrays(manifest):
    expected, table = bench.load_cohort(manifest), read_frame(manifest)
    assert expected.subjects[1] == "0001"
    assert bench.load_cohort(table).fingerprint == expected.fingerprint
    with pd.ExcelWriter("book.xlsx") as workbook:
        pd.DataFrame({"notes": ["read me"]}).to_excel(workbook, sheet_name="About")
        table.astype({"subject": int}).to_excel(
            workbook, sheet_name="People", index=False, startrow=2
        )
        for cell in workbook.sheets["People"]["B"]:
            cell.number_format = "0000"
    assert bench.load_cohort("book.xlsx").fingerprint == expected.fingerprint
    columns = {name: table[name] for name in ("subject", *COVARIATES)}
    from_arrays = bench.make_cohort(
        [make_named_frame(record.series) for record in RECORDS], table["label"], **columns
    )
    assert (from_arrays.fingerprint, from_arrays.atlas) == (expected.fingerprint, expected.atlas)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,label\n1,0\n", "not found: path"),
        ("subject,path,label,Label\na,a.csv,0,1\n", "label and Label differ"),
        (
            "subject,path,DX_1\n",
            r"not found: label \(it has subject, path, DX_1\).*column='label=DX'",
        ),
        ("subject,path,label\na,~$a.csv,1\nb,~no-such-user/b.csv,0\n", r"~\$a.csv\): .*missing"),
        ("subject,path,label\n", "no rows"),
        ("subject,path,label,age\na,a.csv,1,12,5\n", "row 2 has more cells"),
        ("subject,path,label,tr\na,a.csv,1,2000\nb,b.csv,0,2\n", "tr 2000 is not between"),
    ],
)
def test_read_manifest_reports_invalid_content(text, message, tmp_path):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(BenchError, match=message):
        bench.load_cohort("bad.csv")


def test_read_manifest_enforces_size_limits(manifest, monkeypatch):
    monkeypatch.setattr("bench.datasets.readers.formats.files.MAX_FILE_BYTES", 2000)
    with pytest.raises(BenchError, match="larger than the limit"):
        bench.load_cohort(manifest)
    monkeypatch.setattr(spreadsheet, "MAX_SCANS", 10)
    with pytest.raises(BenchError, match="limit of 10 rows"):
        bench.load_cohort(manifest)
    with pytest.raises(BenchError, match="5001 ROIs; the limits"):
        bench.make_cohort(np.random.default_rng(0).normal(size=(2, 12, 5001)), [0, 1])


def test_read_manifest_matches_rois_by_name(manifest, tmp_path):
    expected = bench.load_cohort(manifest)
    frame = make_named_frame(RECORDS[3].series)
    frame.iloc[:, ::-1].to_csv(tmp_path / "scans/0003.csv", index=False)
    assert bench.load_cohort(manifest).fingerprint == expected.fingerprint
    frame.rename(columns={"Region_2_L": "Elsewhere"}).to_csv(
        tmp_path / "scans/0003.csv", index=False
    )
    with pytest.raises(BenchError, match=r"0003.*other ROIs.*Elsewhere"):
        bench.load_cohort(manifest)


def test_read_manifest_fills_or_replaces_tr(manifest):
    table = read_frame(manifest)
    table.loc[0, "tr"] = np.nan
    assert bench.load_cohort(table, tr=3).scans.tr[:2].tolist() == [3, 2]
    assert set(bench.load_cohort(table, tr=3, column="tr=none").scans.tr) == {3}


def test_read_manifest_selects_visible_or_named_sheet(manifest):
    table = read_frame(manifest)

    def write_sheets(**states):
        with pd.ExcelWriter("book.xlsx") as workbook:
            table[["age"]].to_excel(workbook, sheet_name="Notes")
            for index, (name, state) in enumerate(states.items()):
                table[: 10 + index].to_excel(workbook, sheet_name=name)
                workbook.sheets[name].sheet_state = state

    def load_name_and_size(**options):
        cohort = bench.load_cohort("book.xlsx", **options)
        return cohort.name, len(cohort)

    write_sheets(Old="hidden", New="visible")
    assert load_name_and_size() == load_name_and_size(sheet="new") == ("book", 11)
    assert load_name_and_size(sheet="Old") == ("book[sheet=Old]", 10)
    write_sheets(Old="visible", New="visible")
    with pytest.raises(BenchError, match=r"Old, New all have the required columns.*`sheet`"):
        load_name_and_size()
    assert load_name_and_size(sheet="New") == ("book[sheet=New]", 11)
    write_sheets(Old="veryHidden")
    with pytest.raises(BenchError, match="only the hidden sheet Old"):
        load_name_and_size()


def test_read_manifest_parses_or_rejects_qc_ratings(manifest):
    table = read_frame(manifest).assign(qc=["exclude", "Bad", "N", "FALSE", "OK"] * 4)
    assert len(bench.load_cohort(table, exclude_failed_qc=True)) == 4
    table.loc[0, "qc"] = "borderline"
    assert len(bench.load_cohort(table)) == 20
    with pytest.raises(BenchError, match="unknown values: borderline"):
        bench.load_cohort(table, exclude_failed_qc=True, skip_unreadable=True)
    with pytest.raises(BenchError, match="needs quality control ratings"):
        bench.load_cohort(table.assign(qc=""), exclude_failed_qc=True)
