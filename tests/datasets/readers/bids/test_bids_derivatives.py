"""Tests of the pipeline-independent reading of derivatives."""

import shutil
from pathlib import Path

import pytest
from derivative_writers import (
    get_problems,
    read_directory,
    simulate_run,
    write_participants,
    write_xcp_d,
)

import bench
from bench import BenchError


def test_read_derivatives_flags_duplicate_run(xcp_d_runs):
    write_xcp_d("xcp_d", "sub-01_task-rest", xcp_d_runs[1], naming="seg")
    assert "is the same run as sub-01/func/" in get_problems(read_directory())["sub-01"]


def test_read_derivatives_prefers_table_then_sidecar_then_tr_option(xcp_d_runs):
    write_xcp_d("xcp_d", "sub-01_task-rest", xcp_d_runs[1], tr=None)
    write_participants("xcp_d", 4, tr=[1.5, None, None, None])
    assert [record.tr for record in read_directory(tr=3).records] == [1.5, 3, 2, 2]


@pytest.mark.parametrize(
    "option",
    [{"denoise": "simple"}, {"orientation": "time-by-roi"}, {"sheet": "A"}, {"files": "*.tsv"}],
)
def test_read_derivatives_rejects_inapplicable_options(xcp_d_runs, option):
    with pytest.raises(BenchError, match=f"`{next(iter(option))}`"):
        bench.load_cohort("xcp_d", **option)


def test_read_derivatives_rejects_unrecognized_directory(xcp_d_runs):
    with pytest.raises(BenchError, match="Did you mean xcp_d"):
        read_directory(".")
    Path("empty").mkdir()
    with pytest.raises(BenchError, match="contains neither XCP-D's"):
        read_directory("empty")


def test_derivatives_support_check_fit_and_unlabelled_predict(rng, command):
    for number in range(20):
        write_xcp_d("xcp_d", f"sub-{number:02d}_task-rest", simulate_run(rng))
    shutil.copytree("xcp_d", "new")
    write_participants(".", 20)
    options = "--participants participants.tsv --task rest --atlas Gordon"
    result = command(f"data check xcp_d {options}")
    assert result.code == 0, result.err
    assert "20 subjects (10 patients, 10 controls)" in result.out + result.err
    model = bench.fit("correlation-lr", "xcp_d", participants="participants.tsv")
    assert len(bench.predict(model, "new")) == 20
