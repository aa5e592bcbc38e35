"""The table of demographics."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_small_cohort
from report_helpers import get_cell_texts
from scipy import stats

from bench.execution.demographics import compute_demographics
from bench.reports.tables.demographics import (
    build_demographics_table,
    compare_counts,
    compare_means,
)
from bench.storage.demographics import GroupSummary, NumericSummary


def test_demographics_table_counts_subjects_once_and_reports_unknowns(baseline_results):
    cohort = make_small_cohort()[np.arange(10)]
    scans = replace(
        cohort.scans,
        age=np.array([10, 20, 14, 22, 20, 24, 30, np.nan, 40, 26.0]),
        sex=np.array(["", "M", "F", "M", "F", "M", "F", "", "M", "F"]),
        motion=np.array([0.1, 0.2, *[np.nan] * 8]),  # too few values to disclose their mean
    )
    cohort = replace(cohort, scans=scans, subjects=np.array(list("abadefghij")))
    summary = baseline_results["majority"].metadata.cohort
    summary = replace(summary, demographics=compute_demographics(cohort))
    assert [row[:5] for row in get_cell_texts(build_demographics_table(summary))[:5]] == [
        ["Subjects", "", "4", "5", "9"],
        ["Age (years)", "", "25.5 ± 12.2", "23.0 ± 2.6 (1 unknown)", "24.2 ± 8.2 (1 unknown)"],
        ["Sex", "F", "3 (75%)", "1 (20%)", "4 (44%)"],
        ["", "M", "1 (25%)", "3 (60%)", "4 (44%)"],
        ["", "unknown", "0", "1 (20%)", "1 (11%)"],
    ]


def test_demographics_table_falls_back_to_site_counts(baseline_results):
    summary = baseline_results["majority"].metadata.cohort
    full_rows = get_cell_texts(build_demographics_table(summary))
    table = build_demographics_table(replace(summary, demographics=None))
    assert get_cell_texts(table) == [full_rows[0], *full_rows[-3:]]
    assert "without age" in table.notes[0]


@pytest.mark.parametrize("class_count", [2, 3])
def test_compare_means_matches_welch_test_on_raw_values(class_count):
    rng = np.random.default_rng(0)
    samples = [rng.exponential(1 + index, 10 + 5 * index) for index in range(class_count)]
    classes = [
        GroupSummary(
            name="",
            people=len(x),
            averages={"age": NumericSummary(len(x), x.mean(), x.std(ddof=1))},
        )
        for x in samples
    ]
    test = stats.ttest_ind if class_count == 2 else stats.f_oneway
    assert compare_means(classes, "age")[1] == pytest.approx(test(*samples, equal_var=False).pvalue)


@pytest.mark.parametrize(
    ("counts", "test_name", "p_value"),
    [
        ([[3, 1], [1, 3]], "Fisher's exact", 34 / 70),
        ([[10, 20, 30], [30, 20, 10]], "χ²", np.exp(-10)),
        ([[2, 1, 0], [0, 0, 3]], "χ², Monte Carlo", 2 / 20),
        ([[5], [7]], "", np.nan),
    ],
)
def test_compare_counts_selects_test_and_omits_unknown_values(counts, test_name, p_value):
    classes = [
        GroupSummary(
            name="", people=0, counts={"site": {"": 9, **dict(zip("abc", row, strict=False))}}
        )
        for row in counts
    ]
    expected = test_name, pytest.approx(p_value, rel=0.08, nan_ok=True)
    assert compare_counts(classes, "site") == expected


def test_demographics_table_omits_tests_if_groups_share_subjects(baseline_results):
    summary = baseline_results["majority"].metadata.cohort
    everybody = replace(summary.demographics.everybody, people=100)
    overlapping = replace(summary, demographics=replace(summary.demographics, everybody=everybody))
    assert ("", "p") in build_demographics_table(summary).header
    assert ("", "p") not in build_demographics_table(overlapping).header
