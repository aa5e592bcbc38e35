"""Tests of the per-scan feature cache."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import make_small_cohort

from bench.methods.features import cache
from bench.methods.nn import inputs

SCAN_BYTES = 4 * 10 * 3
CAPACITY = 20 * SCAN_BYTES
CALLS = []


@pytest.fixture
def calls(monkeypatch):
    """Return the arguments of `scale_signals`, with an empty cache that has room for 20 results."""
    monkeypatch.setattr(inputs, "CPU_CACHE", cache.ScanCache(CAPACITY, np.asarray))
    CALLS.clear()
    return CALLS


def scale_signals(signals, factor):
    CALLS.append(signals)
    return {"x": signals * factor}


def make_scans(scan_count, seed=0):
    signals = np.random.default_rng(seed).standard_normal((scan_count, 10, 3), dtype=np.float32)
    return SimpleNamespace(signals=signals, ids=np.arange(scan_count))


def count_cached_bytes():
    namespaces = inputs.CPU_CACHE.namespaces.values()
    return sum(result["x"].nbytes for results in namespaces for result in results.values())


def test_compute_per_scan_computes_each_scan_once(calls):
    for _ in range(2):
        inputs.compute_per_scan(scale_signals, make_scans(5), 2)
    assert len(calls) == 5


def test_compute_per_scan_keys_on_signals_and_not_ids(calls):
    scans = make_scans(5)
    inputs.compute_per_scan(scale_signals, scans, 2)
    scans.signals[1, 4, 2] += 1
    reshaped = SimpleNamespace(signals=scans.signals.reshape(5, 3, 10), ids=scans.ids)
    for other in (scans, make_scans(5, seed=1), reshaped):
        assert np.array_equal(
            inputs.compute_per_scan(scale_signals, other, 2)["x"], 2 * other.signals
        )


def test_compute_per_scan_returns_copies(calls):
    inputs.compute_per_scan(scale_signals, make_scans(1), 2)["x"].zero_()
    assert inputs.compute_per_scan(scale_signals, make_scans(1), 2)["x"].all()


def test_cache_hits_when_one_namespace_exceeds_capacity(calls):
    scans = make_scans(50)
    for _ in range(2):
        assert np.array_equal(
            inputs.compute_per_scan(scale_signals, scans, 2)["x"], 2 * scans.signals
        )
        assert count_cached_bytes() == CAPACITY
    assert len(calls) == 50 + 30


def test_cache_evicts_least_recently_used_namespace(calls):
    for factor in (1, 2, 1, 3, 1, 3):
        inputs.compute_per_scan(scale_signals, make_scans(10), factor)
    assert len(calls) == 30
    assert count_cached_bytes() == CAPACITY


def test_feature_cache_extracts_only_missing_scans():
    scans, requested_ids = make_small_cohort().scans, []

    def extract_features(missing):
        requested_ids.extend(missing.ids)
        return missing.signals[:, 0]

    feature_cache = cache.FeatureCache(scans[:10], scans.signals[:10, 0].copy(), {})
    indices = [12, 3, 11, 0]
    actual = feature_cache.get_features(scans[indices], extract_features)
    assert np.array_equal(actual, scans.signals[indices, 0])
    assert requested_ids == scans.ids[[12, 11]].tolist()
    assert np.array_equal(feature_cache.features, scans.signals[:10, 0])
