"""Tests of reading one scan's time series from each file format."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from writers import FORMATS, TIME_BY_ROI, make_roi_codes, write_afni, write_cohort

import bench
from bench import BenchError
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort
from bench.datasets.raw_cohort import Record
from bench.datasets.readers.formats.tables import NumericTable
from bench.datasets.readers.series import extract_series, parse_series, read_numeric_table

RECORDS = make_synthetic_raw_cohort(subject_count=4, roi_count=7, timepoint_count=30).records
SERIES = RECORDS[0].series
ROI_NAMES = list("ABCDEFG")


@given(
    seed=st.integers(0, 10**6),
    delimiter=st.sampled_from([",", ";", "\t", " "]),
    header=st.sampled_from([False, "names", "numbers"]),
    index=st.sampled_from([False, "count", "seconds"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    has_decimal_comma=st.booleans(),
    has_title=st.booleans(),
)
def test_parse_series_reads_any_text_dialect(
    seed, delimiter, header, index, newline, has_decimal_comma, has_title
):
    values = np.random.default_rng(seed).normal(0, 100, (15, 6)).astype(np.float32)
    frame = pd.DataFrame(values, columns=list("ABCDEF") if header == "names" else None)
    frame.index = pd.Index(np.arange(15) * (2.5 if index == "seconds" else 1), name="time")
    text = frame.to_csv(
        sep=delimiter,
        header=bool(header),
        index=bool(index),
        decimal="," if has_decimal_comma and delimiter != "," else ".",
        lineterminator=newline,
    )
    title = f"Resting run 1{newline * 2}" if has_title else ""
    series = parse_series(f"\ufeff{title}{text}{newline}".encode())
    assert (series.values == values).all()
    assert series.names == {"names": tuple("ABCDEF"), "numbers": tuple("012345"), False: ()}[header]


@pytest.mark.parametrize("file_format", FORMATS)
def test_load_cohort_reads_each_format(file_format, tmp_path):
    manifest, options = write_cohort(tmp_path, RECORDS, file_format)
    cohort = bench.load_cohort(manifest, **options)
    assert (cohort.scans.signals == [record.series for record in RECORDS]).all()


def test_parse_series_drops_unnamed_index_in_last_column():
    frame = pd.DataFrame(SERIES, columns=ROI_NAMES).assign(**{"": range(30)})
    series = parse_series(frame.to_csv(index=False).encode())
    assert series.names == tuple(ROI_NAMES)
    assert (series.values == SERIES).all()


def test_parse_series_skips_row_of_units():
    series = parse_series(b"A,B,C\nau,au,au\n1.5,2.5,1.1\n2.5,0.5,1.5\n0.1,0.3,0.2\n0.5,0.1,1")
    assert (series.values.shape, series.names) == ((4, 3), ("A", "B", "C"))


def test_parse_series_keeps_increasing_first_row_of_integer_signals():
    values = np.random.default_rng(0).integers(900, 1100, (20, 5))
    values[0] = [901, 950, 990, 1000, 1099]
    text = pd.DataFrame(values).to_csv(header=False, index=False)
    assert (parse_series(text.encode()).values == values).all()


@pytest.mark.parametrize("column", [0, 3, 6])
@pytest.mark.parametrize("missing_value", ["n/a", "", "NaN"])
def test_parse_series_keeps_uncovered_roi(column, missing_value):
    frame = pd.DataFrame(SERIES.copy(), columns=ROI_NAMES)
    frame.iloc[:, column] = np.nan
    for header in (True, False) if missing_value else (True,):
        text = frame.to_csv(sep="\t", index=False, header=header, na_rep=missing_value)
        np.testing.assert_array_equal(parse_series(text.encode()).values, frame)


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        (
            "a.csv",
            b"1.5,2.5,1.1\n2.5,0.5,1.5\n0.1,0.3,0.2\n0.5,1",
            "truncated: data row 4 has 2 of 3",
        ),
        ("a.csv", b"1.5,2.5,1.1\n2.5,0.5,1.5\n0.1,0.3,0.2\n0.5,text,1", "data row 4.*'text'"),
        ("a.csv", b"1.5,text,1.1\n2.5,0.5,1.5\n0.1,0.3,0.2\n0.5,0.1,1", "data row 1.*'text'"),
        ("a.csv", b"text,2.5,1.1\n2.5,0.5,1.5\n0.1,0.3,0.2\n0.5,0.1,1", "'text'"),
        ("a.csv", b"A,B,C\n#DIV/0!,2.5,1.1\n2.5,0.5,1.5\n0.1,0.3,0.2\n0.5,0.1,1", "DIV"),
        ("a.1D", b"File\tSub-brick\tMean_2001\n", "no time series"),
        ("a.txt", bytes(range(256)) * 4, "is a binary file, not text$"),
        ("a.txt", np.arange(40.0).tobytes(), "is a binary file, not text$"),
        ("a.npy", b"\x93NUMPY\x01", "truncated"),
        ("a.mat", b"MATLAB 7.3 header only", "truncated"),
    ],
)
def test_read_numeric_table_reports_invalid_file(filename, content, message, tmp_path):
    (tmp_path / filename).write_bytes(content)
    with pytest.raises(BenchError, match=message):
        read_numeric_table(tmp_path / filename)


def test_read_numeric_table_rejects_pickle(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]], dtype=object))
    with pytest.raises(BenchError, match="allow_pickle"):
        read_numeric_table(tmp_path / "a.npy")


@pytest.mark.parametrize("layout", ["default", "1D", "1DR"])
@pytest.mark.parametrize(
    "statistics", [["Mean"], ["Mean", "NZMean"], ["NZMean", "NZcount", "Sigma"], ["Med", "Max"]]
)
@pytest.mark.parametrize("roi_names", [range(1, 8), [f"ctx_lh_{letter}" for letter in "abcdefg"]])
def test_parse_series_reads_each_3droistats_layout(layout, statistics, roi_names, tmp_path):
    for has_labels in (True, False):
        write_afni(tmp_path / "a.1D", SERIES, layout, statistics, has_labels, roi_names)
        series = parse_series((tmp_path / "a.1D").read_bytes())
        np.testing.assert_array_equal(series.values, SERIES)
        assert series.names == tuple(map(str, roi_names))


def test_parse_series_rejects_3droistats_without_mean(tmp_path):
    write_afni(tmp_path / "a.1D", SERIES, statistics=["Sigma", "NZcount"])
    with pytest.raises(BenchError, match=r"Sigma_2001.*no mean or median"):
        parse_series((tmp_path / "a.1D").read_bytes())


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("censored_value", ["0", "n/a", ""])
@pytest.mark.parametrize("header", [False, ROI_NAMES, make_roi_codes(SERIES)])
def test_parse_series_keeps_censored_volumes(delimiter, censored_value, header):
    expected = SERIES.copy()
    expected[[0, 7, 20, 21, 29]] = 0 if censored_value == "0" else np.nan
    frame = pd.DataFrame(expected)
    for index in (True, False):
        text = frame.to_csv(sep=delimiter, header=header, index=index, na_rep=censored_value)
        np.testing.assert_array_equal(parse_series(text.encode()).values, expected)


@pytest.mark.parametrize("censored_value", [0, np.nan])
def test_extract_series_drops_time_column_despite_censored_volumes(censored_value):
    values = np.insert(SERIES, 4, 2.0 * np.arange(30), axis=1)
    values[[0, 5, 6, 11, 17, 23]] = censored_value
    series = extract_series(NumericTable(values), TIME_BY_ROI)
    np.testing.assert_array_equal(series.values, np.delete(values, 4, axis=1))


def test_parse_series_reads_real_cpac_export_with_aal_codes(real_data):
    series = parse_series(next((real_data / "formats").glob("*.csv")).read_bytes())
    assert series.names == AAL.codes
    assert series.values[1, 0] == np.float32(5.937167)
    table = pd.read_csv(real_data / "aal116.tsv", sep="\t", dtype=str)
    assert (AAL.codes, AAL.names) == (tuple(table["code"]), tuple(table["name"]))


def test_real_scans_give_same_signals_and_predictions_in_each_format(real_cohort, tmp_path):
    adhd = real_cohort("adhd")
    indices = [np.flatnonzero(adhd.labels == label)[::35][:4] for label in (0, 1)]
    adhd = adhd[np.sort(np.concatenate(indices))]
    signals = adhd.scans.signals[..., ::10]  # CIFTI files with many parcels are slow to write
    records = list(map(Record, adhd.subjects, adhd.labels, signals, strict=True))
    cohorts = {}
    for file_format in FORMATS:
        manifest, options = write_cohort(tmp_path / file_format, records, file_format)
        cohorts[file_format] = bench.load_cohort(manifest, **options)
        np.testing.assert_array_equal(cohorts[file_format].scans.signals, signals, file_format)
    exports = []
    # Equal signals may still differ in their ROI names and memory layout, as in these formats.
    for file_format in ("csv", "npy-roi-rows"):
        options = {"labels": 1, "folds": 2, "seeds": 1, "jobs": 1, "results": file_format}
        bench.run("tangent-lr", cohorts[file_format], **options)
        exports.append(bench.export(file_format)[["fold", "subject", "probability"]])
    assert len(exports[0]) == 8
    assert exports[0]["probability"].std() > 0
    assert exports[1].equals(exports[0])
