"""The table of a cohort's demographics by class, with tests of the classes' differences."""

from collections.abc import Sequence
from math import nan

import numpy as np
from scipy import stats

from bench.datasets.targets import DEFAULT_TARGET
from bench.reports.inference_text import format_p_value
from bench.reports.markup import MISSING_CELL, Cell, Table, build_header
from bench.storage.demographics import Demographics, GroupSummary
from bench.storage.records import CohortSummary

# Row titles by covariate name. Numeric covariates also have a number of decimals.
NUMERIC_ROWS = {"age": ("Age (years)", 1), "motion": ("Head motion (mm)", 3)}
CATEGORICAL_ROWS = {"sex": "Sex", "site": "Site"}
MIN_EXPECTED_COUNT = 5  # per cell, for the chi-squared approximation (Cochran, 1954)
MONTE_CARLO_RESAMPLES = 9999


def build_demographics_table(cohort: CohortSummary) -> Table:
    """Build a table with one column per class, one for the whole cohort, and the group tests."""
    demographics = get_demographics(cohort)
    classes = demographics.classes
    groups = [*classes, demographics.everybody]
    caption = "Mean ± standard deviation, or count."
    if cohort.scans > cohort.people:
        caption += " Each subject counts once per group, with the mean over their scans."
    names = [group.name if cohort.target.column else group.name.capitalize() for group in classes]
    table = Table(
        caption,
        build_header(["", "", *names, "All"]),
        [[Cell("Subjects"), Cell(), *(Cell(str(group.people)) for group in groups)]],
        text_column_count=2,
        title=f"Demographics of {cohort.name}",
    )
    tests_by_row = {}
    for covariate, (title, decimals) in NUMERIC_ROWS.items():
        if covariate in demographics.everybody.averages:
            tests_by_row[len(table.rows)] = compare_means(classes, covariate)
            cells = [_build_mean_cell(group, covariate, decimals) for group in groups]
            table.rows.append([Cell(title), Cell(), *cells])
    for covariate, title in CATEGORICAL_ROWS.items():
        counts = demographics.everybody.counts.get(covariate, {})
        values = sorted(counts, key=lambda value: (not value, value))  # unknown ("") is last
        if any(values):
            table.section_starts.add(len(table.rows))
            tests_by_row[len(table.rows)] = compare_counts(classes, covariate)
            for index, value in enumerate(values):
                cells = [_build_count_cell(group, covariate, value) for group in groups]
                table.rows.append([Cell("" if index else title), Cell(value or "unknown"), *cells])
    if sum(group.people for group in classes) > demographics.everybody.people:
        table.notes.append("Some subjects are in several groups, so the groups were not compared.")
    elif any(test_name for test_name, _ in tests_by_row.values()):
        _add_test_columns(table, tests_by_row)
    if not cohort.demographics:
        table.notes.append(
            "These results were stored without age, sex and head motion. Repeat their `bench run` "
            "to add them."
        )
    return table


def _add_test_columns(table: Table, tests_by_row: dict[int, tuple[str, float]]) -> None:
    table.header += build_header(["p", "Test"])
    for index, row in enumerate(table.rows):
        test_name, p_value = tests_by_row.get(index, ("", nan))
        row += [Cell(format_p_value(p_value) if index in tests_by_row else ""), Cell(test_name)]
    table.caption += (
        " The tests compare the groups. They are two-sided and unadjusted, omit unknown values, "
        "and treat subjects as independent."
    )


def compare_means(classes: Sequence[GroupSummary], covariate: str) -> tuple[str, float]:
    """Test whether the mean of `covariate` differs between `classes`, with unequal variances.

    Returns
    -------
    tuple of (str, float)
        The test's name and its p-value, or "" and NaN if a class has no variance.
    """
    summaries = [group.averages.get(covariate) for group in classes]
    # Only summaries are stored. Any sample with the same size, mean and variance has the same test.
    samples = [
        summary.mean + summary.deviation * stats.zscore(np.arange(summary.people), ddof=1)
        for summary in summaries
        if summary and summary.deviation > 0
    ]
    if len(samples) < max(2, len(classes)):
        return "", nan
    test_name = "Welch's t" if len(samples) == 2 else "Welch's ANOVA"
    return test_name, float(stats.f_oneway(*samples, equal_var=False).pvalue)


def compare_counts(classes: Sequence[GroupSummary], covariate: str) -> tuple[str, float]:
    """Test whether the categories of `covariate` are independent of the class.

    Returns
    -------
    tuple of (str, float)
        The test's name and its p-value, or "" and NaN with fewer than two classes or categories.
    """
    known_counts = [
        {value: count for value, count in group.counts[covariate].items() if value and count}
        for group in classes
    ]
    values = sorted(set[str]().union(*known_counts))
    observed = np.array([[row.get(value, 0) for value in values] for row in known_counts if row])
    if min(len(observed), len(values)) < 2:
        return "", nan
    if observed.shape == (2, 2):
        return "Fisher's exact", float(stats.fisher_exact(observed).pvalue)
    if stats.contingency.expected_freq(observed).min() >= MIN_EXPECTED_COUNT:
        return "χ²", float(stats.chi2_contingency(observed).pvalue)
    method = stats.MonteCarloMethod(MONTE_CARLO_RESAMPLES, rng=np.random.default_rng(0))
    result = stats.chi2_contingency(observed, correction=False, method=method)
    return "χ², Monte Carlo", float(result.pvalue)


def get_demographics(cohort: CohortSummary) -> Demographics:
    """Return `cohort.demographics` or, if none were stored, the counts per site and class."""
    if cohort.demographics:
        return cohort.demographics
    totals = {site: subject_count for site, (subject_count, _) in cohort.sites.items()}
    patients = {site: patient_count for site, (_, patient_count) in cohort.sites.items()}
    controls = {site: totals[site] - patients[site] for site in totals}
    class_sizes = (cohort.people - cohort.patients, cohort.patients)
    classes = zip(DEFAULT_TARGET.class_names, class_sizes, (controls, patients), strict=True)
    return Demographics(
        GroupSummary(name="all", people=cohort.people, counts={"site": totals}),
        [
            GroupSummary(name=name, people=size, counts={"site": site_counts})
            for name, size, site_counts in classes
        ],
    )


def _build_mean_cell(group: GroupSummary, covariate: str, decimals: int) -> Cell:
    if covariate not in group.averages:
        return MISSING_CELL
    summary = group.averages[covariate]
    missing_count = group.people - summary.people
    text = f"{summary.mean:.{decimals}f} ± {summary.deviation:.{decimals}f}"
    return Cell(text, suffix=f"({missing_count} unknown)" if missing_count else "")


def _build_count_cell(group: GroupSummary, covariate: str, value: str) -> Cell:
    count = group.counts[covariate].get(value, 0)
    return Cell(f"{count} ({count / group.people:.0%})" if count else "0")
