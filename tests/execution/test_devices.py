"""Tests of device selection."""

import pytest
import torch

from bench.execution.devices import find_devices


@pytest.fixture
def unusable_gpu(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("requires a machine on which CUDA cannot initialize")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    find_devices.cache_clear()
    yield
    find_devices.cache_clear()


def test_find_devices_falls_back_to_cpu_only_for_auto(unusable_gpu, command):
    line = "run --methods meanmlp --dataset synthetic --quick --jobs 1"
    result = command(line)
    assert result.code == 0
    assert "cuda:0 cannot be used" in result.err
    assert "Running on the CPU" in result.err
    assert "Use --device cpu to run without a GPU" in command(f"{line} --device cuda").err


def test_linear_method_does_not_probe_gpu_for_auto(unusable_gpu, command):
    result = command("run --methods majority --dataset synthetic --quick")
    assert result.code == 0
    assert "cuda" not in result.err
