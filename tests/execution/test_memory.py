"""Tests of the memory limits."""

import numpy as np
import pytest

import bench
from bench.execution import memory

GIB = 2**30


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        pytest.param("0::/jobs/7/step", "jobs/7/memory.max", id="v2"),
        pytest.param("5:cpu,memory:/docker/7", "memory/memory.limit_in_bytes", id="v1"),
    ],
)
def test_get_shared_memory_limit_reads_cgroup(membership, limit_file, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    (tmp_path / "cgroup").write_text(membership)
    limit_path = tmp_path / limit_file
    limit_path.parent.mkdir(parents=True)
    limit_path.write_text("max\n")
    assert memory.get_shared_memory_limit() > GIB
    limit_path.write_text(f"{GIB}\n")
    assert memory.get_shared_memory_limit() == GIB


def test_check_memory_rejects_fit_above_slurm_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    cohort = bench.make_cohort(np.random.default_rng(0).normal(size=(8, 5000, 5)), [0, 1] * 4)
    with pytest.raises(bench.BenchError, match=r"at least \d\.\d GB.*is 1.1 GB.*`length`"):
        bench.run("fenet", cohort, folds=2, device="cpu")
    with pytest.raises(bench.BenchError, match="GB of memory"):
        bench.fit("fenet", cohort, device="cpu")
    assert not (tmp_path / "results").exists()
