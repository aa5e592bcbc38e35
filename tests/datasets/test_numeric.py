"""Parsing of numeric columns, which must be identical in every column role."""

import json
from itertools import batched, cycle

import numpy as np
import pandas as pd
import pytest

import bench
from bench import BenchError
from bench.datasets.numeric import QUANTITIES, parse_numeric_column
from bench.datasets.preparation.nuisance import attach_nuisance_columns, get_covariate_values

ROW_COUNT = 16
AGES = np.random.default_rng(0).permutation(np.arange(ROW_COUNT) * 1.25 + 8.5)
FORMATTERS = [
    str,
    lambda number: f" {number} ",
    lambda number: f"{number:.2f}".replace(".", ","),
    "{:.4e}".format,
]
MISSING_VALUES = ["", "n/a", "NaN", "-999", "-9999.0", "?"]
INVALID_VALUES = ["999", "pending", "9999.0", "12 y", "-99", "20-25", "99", "1_0", "777"]
INVALID_VALUES += ["inf", "-9"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    paths = [directory / f"{index}.csv" for index in range(ROW_COUNT)]
    for path in paths:
        pd.DataFrame(rng.normal(size=(30, 5)), columns=list("abcde")).to_csv(path, index=False)
    subjects = [f"s{index:02}" for index in range(ROW_COUNT)]
    return pd.DataFrame({"subject": subjects, "path": paths, "label": np.arange(ROW_COUNT) % 2})


ROLE_READERS = [
    lambda table: bench.load_cohort(table, target="x").labels,
    lambda table: bench.load_cohort(table, column="age=x").scans.age,
    lambda table: bench.load_cohort(table, column="motion=x").scans.motion,
    lambda table: bench.load_cohort(table, column="tr=x").scans.tr,
    lambda table: get_covariate_values(
        attach_nuisance_columns(bench.load_cohort(table), ["x"]).scans, "x"
    ),
]


# An error message lists at most three distinct values.
@pytest.mark.parametrize("substitutes", [MISSING_VALUES, *batched(INVALID_VALUES, 3, strict=False)])
def test_numeric_column_has_the_same_result_in_every_role(table, substitutes):
    raw_values = [formatter(age) for formatter, age in zip(cycle(FORMATTERS), AGES.tolist())]
    replacements = {3 * index: value for index, value in enumerate(substitutes)}
    expected = AGES.copy()
    for index, value in replacements.items():
        raw_values[index], expected[index] = value, np.nan
    invalid_values = {
        index: value for index, value in replacements.items() if value in INVALID_VALUES
    }
    for read_role in ROLE_READERS:
        if not invalid_values:
            np.testing.assert_equal(read_role(table.assign(x=raw_values)), expected)
            continue
        with pytest.raises(BenchError) as error:
            read_role(table.assign(x=raw_values))
        for index, value in invalid_values.items():
            assert f"s{index:02}" in str(error.value)
            assert f" {value} " in str(error.value)


@pytest.mark.parametrize(
    "raw_values",
    [
        ["-1", "0", "1"] * 6,
        [str(iq) for iq in range(80, 120)],
        [str(volume) for volume in range(555, 1400, 37)],
        ["99", "110"],
        ["+999", *map(str, AGES)],
        ["1,250", "2,5"],
    ],
)
def test_parse_numeric_column_accepts_real_values_that_resemble_codes(raw_values):
    column = parse_numeric_column(raw_values, "x")
    assert column.values.tolist() == [float(value.replace(",", ".")) for value in raw_values]


@pytest.mark.parametrize("raw_values", [["1,250", "1,300"], ["1,250", "2.5"], ["1.250", "2,5"]])
def test_parse_numeric_column_rejects_ambiguous_separators_unless_the_range_resolves_them(
    raw_values,
):
    assert "decimals or thousands" in parse_numeric_column(raw_values, "x").errors[0]
    assert parse_numeric_column(raw_values, "tr", QUANTITIES["tr"]).values[0] == 1.25


def test_check_reports_binned_ages_once_with_advice(table):
    binned_table = table.assign(age=["20-25", "35-40"] * (ROW_COUNT // 2))
    findings = bench.check(binned_table).findings
    (error,) = findings["finding"][findings["level"] == "error"]
    assert "column='age=none'" in error
    assert bench.check(binned_table, column="age=none").ok


@pytest.mark.parametrize(
    ("column_name", "sidecar", "units_per_year"),
    [
        ("age", {"age": {"Units": "month"}}, 12),
        ("Age", {"age": {"units": "Days"}}, 365.25),
        ("age", {"age": {"Units": "years (rounded)"}, "sex": "unused"}, 1),
        ("Age (months)", {}, 12),
        ("age_weeks", {}, 365.25 / 7),
        ("age_at_6_months", {}, 1),
    ],
)
def test_load_cohort_converts_age_to_years(table, tmp_path, column_name, sidecar, units_per_year):
    path = tmp_path / "participants.tsv"
    table.assign(**{column_name: AGES * units_per_year}).to_csv(path, sep="\t", index=False)
    path.with_suffix(".json").write_text(json.dumps(sidecar))
    assert bench.load_cohort(path, column={"age": column_name}).scans.age == pytest.approx(AGES)


@pytest.mark.parametrize("sidecar", ['{"age": {"Units": "trimester"}}', '{"age": '])
def test_load_cohort_rejects_an_invalid_age_unit(table, tmp_path, sidecar):
    table.assign(age=AGES).to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
    (tmp_path / "participants.json").write_text(sidecar)
    with pytest.raises(BenchError, match=r"participants\.json.*age=none"):
        bench.load_cohort(tmp_path / "participants.tsv")
