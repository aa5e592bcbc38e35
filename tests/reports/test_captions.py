"""Row titles, captions and warning notes."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort
from report_helpers import TWO_FITS, simulate_results

import bench
from bench.evaluation.studies.base import MAIN_STUDY
from bench.reports.captions import describe_protocol, format_title
from bench.reports.options import TableOptions
from bench.reports.tables.assembly import render_tables
from bench.storage.store import PUBLISHED_REMARK


@pytest.mark.parametrize(
    ("quick", "expected"),
    [(False, "m0 (our reproduction)"), (True, "m0 (quick, our reproduction)")],
)
def test_format_title_marks_shipped_results_as_reproduction(quick, expected):
    (result,) = simulate_results(1.0)
    variant = replace(result.metadata.variant, quick=quick, remarks=(PUBLISHED_REMARK,))
    result = replace(result, metadata=replace(result.metadata, variant=variant))
    assert format_title(result) == expected
    assert result.identity.variant.endswith("published")


@pytest.mark.parametrize(
    ("fold_counts", "expected"), [([5], "five-fold"), ([12], "12-fold"), ([5, 10], "k-fold")]
)
def test_describe_protocol_names_fold_count(fold_counts, expected):
    (result,) = simulate_results(1.0)
    metadata = result.metadata
    results = [
        replace(result, metadata=replace(metadata, expected_fits=count * metadata.seeds))
        for count in fold_counts
    ]
    assert f"stratified {expected} cross-validation" in describe_protocol(results)


def test_describe_cohorts_counts_subjects_and_scans():
    subjects, sessions = np.divmod(np.arange(40), 2)
    signals = make_small_cohort().scans.signals
    cohort = bench.make_cohort(signals, subjects % 2, subject=subjects, session=sessions)
    bench.run("majority", cohort, **TWO_FITS)
    assert "arrays, 20 subjects (10 patients) with 40 scans" in bench.format_table()


@pytest.mark.parametrize("covariate", ["site", "tr", "motion"])
def test_collect_warnings_reports_confounds(covariate):
    cohort = make_small_cohort()
    labels = cohort.labels
    values = {"site": np.where(labels, "A", "B"), "tr": 2.0 + labels, "motion": 0.1 + labels}
    with pytest.warns(bench.ConfoundWarning, match="predicts the label"):
        cohort = bench.make_cohort(cohort.scans.signals, labels, **{covariate: values[covariate]})
    with pytest.warns(bench.ConfoundWarning, match="predicts the label"):
        bench.run("majority", cohort, **TWO_FITS)
    assert "predicts the label" in bench.format_table()


def test_collect_warnings_counts_uncorrected_scans():
    cohort = make_small_cohort()
    scans = cohort.scans
    age = np.where(np.arange(40) < 3, np.nan, scans.age)
    cohort = bench.make_cohort(scans.signals, cohort.labels, age=age, site=scans.site)
    options = {"adjust": "age", "harmonise": "site", "seeds": 1, **SERIAL}
    bench.run("correlation-lr", cohort, protocol="site", **options)
    table = bench.format_table()
    assert "3 of 40 test scans were not corrected for age" in table
    assert "40 of 40 test scans were not corrected for site" in table
    with pytest.raises(bench.BenchError, match="age"):
        bench.run("correlation-lr", cohort, harmonise="age")


def test_collect_warnings_reports_missing_subject_table_until_rerun(jobs):
    bench.run("correlation-lr", make_small_cohort(), **TWO_FITS)
    expected = bench.format_table()
    shutil.rmtree("results/runs/subjects")
    assert "stored without families" in bench.format_table()
    jobs.clear()
    bench.run("correlation-lr", make_small_cohort(), **TWO_FITS)
    assert (bench.format_table(), jobs) == (expected, [])


def test_table_shows_note_of_several_configurations_once(baseline_results):
    note = "The weights of a are mapped to the atlas of b."
    result = baseline_results["tangent-lr"]
    variant = replace(result.metadata.variant, borrow=("a",))
    results = [result] + [
        replace(result, metadata=replace(result.metadata, variant=item, notes=[note]))
        for item in (variant, variant.to_source_only())
    ]
    text = render_tables(results, MAIN_STUDY, TableOptions())
    assert text.count(note) == 1
    assert "class proportions and its unlabelled training scans" in text
