"""Detection of rounded copies of a time series."""

from unittest.mock import Mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_scans import simulate_noise

from bench.datasets.identity import copies


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    number_format=st.sampled_from(["%.1f", "%.2f", "%.6f", "%.2g", "%.3e"]),
    timepoint_count=st.integers(10, 60),
    roi_count=st.integers(4, 30),
)
def test_find_copies_detects_only_the_rounded_copy(seed, number_format, timepoint_count, roi_count):
    series = simulate_noise(30, seed, timepoint_count + 5, roi_count)
    series[:, 0] += 50  # every scan begins with the same artefact
    copy = np.char.mod(number_format, series[7, :timepoint_count]).astype(np.float32)
    assert copies.find_copies([*series, copy], True).tolist() == [[7, 30]]


def test_find_copies_verifies_fewer_pairs_than_scans(monkeypatch):
    series = simulate_noise(3000, timepoint_count=20).cumsum(axis=1)
    series[2000:2100] = series[:100].round(2)
    spy = Mock(wraps=copies._is_series_copy)
    monkeypatch.setattr(copies, "_is_series_copy", spy)
    assert copies.find_copies(series, True).tolist() == [[i, 2000 + i] for i in range(100)]
    assert spy.call_count < 3000
