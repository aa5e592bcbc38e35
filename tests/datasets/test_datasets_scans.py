"""Lengths, connectivity and memory isolation of `Scans`."""

import pickle

import numpy as np
import pytest

import bench
from bench import Scans

SERIES = np.random.default_rng(0).normal(100, 1, size=(40, 30, 5)).astype(np.float32)


def test_scans_keep_full_lengths_for_connectivity():
    series = [SERIES[0].copy(), SERIES[1, :25].copy()]
    series[1][:, 2] = np.nan
    scans = bench.make_cohort(series).scans
    assert (scans.lengths.tolist(), scans.signals.shape) == ([30, 25], (2, 25, 5))
    assert scans.ids.tolist() == Scans.of(scans.signals).ids.tolist()
    matrices = scans.connectivity()
    np.testing.assert_allclose(matrices[0], np.corrcoef(SERIES[0].T), atol=1e-6)
    assert matrices[1, 2].tolist() == [0, 0, 1, 0, 0]
    np.testing.assert_array_equal(scans.select_rois([4, 0]).series[0], SERIES[0][:, [4, 0]])
    assert scans[np.zeros(2, bool)].signals.shape == (0, 25, 5)


def test_signals_share_no_memory_with_inputs_or_subsets():
    input_series = SERIES.copy()
    for scans in (bench.make_cohort(input_series).scans, Scans.of(input_series)):
        scans[:5].signals[:] = 0
        input_series += 1
        assert (scans.signals != input_series).all()
        input_series[:] = SERIES
        np.testing.assert_array_equal(scans.signals, SERIES)
        pickled = pickle.dumps(scans)
        assert len(pickled) < 1.5 * SERIES.nbytes
        with pytest.raises(ValueError, match="read-only"):
            pickle.loads(pickled).series[0][:] = 0
