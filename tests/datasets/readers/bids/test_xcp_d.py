"""Tests of reading XCP-D's output."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from derivative_writers import (
    NAMING_SCHEMES,
    concatenate_runs,
    find_file,
    get_problems,
    read_directory,
    simulate_run,
    write_participants,
    write_tsv,
    write_xcp_d,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import make_named_frame

import bench
from bench.datasets.preparation.censoring import drop_censored_volumes

SESSION_ENTITIES = st.sampled_from([[""], ["_ses-1"], ["_ses-pre", "_ses-post"]])
RUN_ENTITIES = st.sampled_from(
    [
        [""],
        ["_run-1"],
        ["_run-2", "_run-10"],
        ["_dir-AP", "_dir-PA"],
        ["_dir-AP_run-1", "_dir-AP_run-2", "_dir-PA_run-1"],
    ]
)


@settings(max_examples=15)
@given(
    mode=st.sampled_from(["linc", "abcd"]),
    naming=st.sampled_from(list(NAMING_SCHEMES)),
    formats=st.sampled_from([["tsv"], ["cifti"], ["tsv", "cifti"]]),
    sessions=SESSION_ENTITIES,
    run_names=RUN_ENTITIES,
    has_concatenated_file=st.booleans(),
    outlier_count=st.integers(0, 9),
)
def test_xcp_d_reads_each_retained_volume_once(
    mode, naming, formats, sessions, run_names, has_concatenated_file, outlier_count
):
    directory, rng, expected = tempfile.mkdtemp(dir="."), np.random.default_rng(outlier_count), []
    for subject, session in product(["sub-00", "sub-01"], sorted(sessions)):
        prefix = f"{subject}{session}_task-rest"
        simulated_runs = [simulate_run(rng, outlier_count=outlier_count) for _ in run_names]
        for name, run in zip(run_names, simulated_runs, strict=True):
            write_xcp_d(directory, prefix + name, run, mode, naming, formats, tr=0.8)
            expected.append((subject, session.removeprefix("_ses-"), run))
        if has_concatenated_file and len(simulated_runs) > 1:
            write_xcp_d(directory, prefix, concatenate_runs(simulated_runs), mode, naming, formats)
    write_participants(directory, 2)
    for record, (subject, session, run) in zip(
        read_directory(directory).records, expected, strict=True
    ):
        assert (record.subject, record.session, record.problem) == (subject, session, "")
        assert (record.label, record.tr) == (int(subject[-1]), 0.8)
        assert record.motion == pytest.approx(run.displacement.mean())
        np.testing.assert_array_equal(drop_censored_volumes(record.series), run.censored_series)


@pytest.mark.parametrize("mode", ["linc", "abcd"])
def test_xcp_d_cohort_equals_manifest_cohort(rng, mode):
    rows = []
    for number, name in product(range(4), ["run-1", "run-2"]):
        run = simulate_run(rng, outlier_count=number)
        run.series[:, 2] = np.nan if number == 1 else run.series[:, 2]  # an uncovered ROI
        write_xcp_d("xcp_d", f"sub-{number:02d}_task-rest_{name}", run, mode)
        write_tsv(f"{number}_{name}.tsv", make_named_frame(run.censored_series))
        rows.append((f"sub-{number:02d}_{name}", f"{number}_{name}.tsv", number % 2, 20 + number))
    write_participants("xcp_d", 4, age=[20, 21, 22, 23])
    manifest = pd.DataFrame(rows, columns=["subject", "path", "label", "age"])
    cohort, expected = bench.load_cohort("xcp_d"), bench.load_cohort(manifest)
    np.testing.assert_array_equal(cohort.scans.signals, expected.scans.signals)
    assert cohort.labels.tolist() == expected.labels.tolist()
    assert cohort.scans.age.tolist() == expected.scans.age.tolist()
    assert cohort.atlas == expected.atlas


def test_xcp_d_reads_concatenated_file_only_without_its_runs(rng, xcp_d_runs):
    write_xcp_d("xcp_d", "sub-01_task-rest_run-1", xcp_d_runs[1])
    write_xcp_d("xcp_d", "sub-02_task-rest_acq-fast_run-1", simulate_run(rng))
    write_xcp_d("xcp_d", "sub-03_task-rest_run-1", simulate_run(rng), atlas="Glasser")
    records = read_directory(atlas="Gordon", entity="acq=fast,none").records
    prefixes = [Path(record.file).name.partition("_space")[0] for record in records]
    assert prefixes == [
        "sub-00_task-rest",
        "sub-01_task-rest_run-1",
        "sub-02_task-rest_acq-fast_run-1",
        "sub-02_task-rest",
        "sub-03_task-rest",
    ]


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("outliers.tsv", "framewise_displacement\n1\n" + "0\n" * 44, "should have 45, or 44"),
        ("outliers.tsv", "framewise_displacement\n" + "0.3\n" * 40, "values other than 0 and 1"),
        ("outliers.tsv", "", "outliers.tsv: has no values"),
        ("motion.tsv", "a\tframewise_displacement\n1\t2\n1", "motion.tsv: "),
        ("mean_timeseries.json", '{"RepetitionTime": 2000}', "not between"),
        ("timeseries.tsv", "", "contains no time series"),
    ],
)
def test_xcp_d_reports_corrupt_file(xcp_d_runs, suffix, content, message):
    for path in Path("xcp_d/sub-02").rglob(f"*{suffix}"):
        path.write_text(content)
    problems = get_problems(read_directory())
    assert list(problems) == ["sub-02"]
    assert message in problems["sub-02"]


def test_xcp_d_keeps_all_volumes_without_outliers_file(xcp_d_runs):
    for suffix in ("outliers.tsv", "motion.tsv"):
        find_file("sub-00", suffix).unlink()
    raw_cohort = read_directory()
    np.testing.assert_array_equal(raw_cohort.records[0].series, xcp_d_runs[0].series)
    assert np.isnan(raw_cohort.records[0].motion)
    assert "runs without an outliers file, of which every volume is used: 1" in raw_cohort.notes


@pytest.mark.parametrize("mode", ["abcd", "linc"])
def test_xcp_d_censors_by_denoising_column(rng, xcp_d_runs, mode):
    censored = xcp_d_runs[0].outlier_mask | (np.arange(40) < 5)
    path = write_xcp_d("xcp_d", "sub-00_task-rest", xcp_d_runs[0])
    write_tsv(
        path,
        make_named_frame(
            xcp_d_runs[0].series[~censored] if mode == "linc" else xcp_d_runs[0].series
        ),
    )
    flags = {"framewise_displacement": 1 * xcp_d_runs[0].outlier_mask, "denoising": 1 * censored}
    write_tsv(path.with_name("sub-00_task-rest_outliers.tsv"), flags)
    assert drop_censored_volumes(read_directory().usable_records[0].series) == pytest.approx(
        xcp_d_runs[0].series[~censored]
    )


def test_xcp_d_matches_outliers_by_hash_entity(rng):
    simulated_runs = {
        "0a": simulate_run(rng, outlier_count=2),
        "1b": simulate_run(rng, outlier_count=9),
    }
    for (label, run), number in product(simulated_runs.items(), range(2)):
        write_xcp_d("xcp_d", f"sub-0{number}_hash-{label}_task-rest", run)
    for label in simulated_runs:
        for path in Path("xcp_d").rglob(f"*hash-{label}*.tsv"):
            if path.stat().st_size:
                write_tsv(path, pd.read_table(path).add_suffix(f"_hash-{label}"))
    write_participants("xcp_d", 2)
    raw_cohort = read_directory(entity="hash=1b")
    assert raw_cohort.atlas.names == tuple(make_named_frame(simulated_runs["1b"].series).columns)
    assert drop_censored_volumes(raw_cohort.usable_records[0].series) == pytest.approx(
        simulated_runs["1b"].censored_series
    )
    assert raw_cohort.usable_records[0].motion == pytest.approx(
        simulated_runs["1b"].displacement.mean()
    )
