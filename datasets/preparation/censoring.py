"""Removal of volumes without signal: those censored in preprocessing, and trailing padding.

A few such volumes are enough to bias every correlation towards 1.
"""

import numpy as np

from bench.core.arrays import Array


def drop_censored_volumes(series: Array) -> Array:
    """Return `series` (time points × ROIs) without constant volumes and trailing padding."""
    # Comparing two ROIs rules out nearly every volume, so few are checked in full.
    candidates = np.flatnonzero(~((series[:, 0] < series[:, -1]) | (series[:, 0] > series[:, -1])))
    volumes = series[candidates]
    has_signal = np.fmax.reduce(volumes, axis=1) > np.fmin.reduce(volumes, axis=1)  # ignores NaN
    if not has_signal.all():
        series = np.delete(series, candidates[~has_signal], axis=0)
    return series[: _find_unpadded_length(series)]


def _find_unpadded_length(series: Array) -> int:
    """Return the length without trailing repeats of the last volume or of the mean volume."""
    start = len(series) - 1
    while start > 0 and np.array_equal(series[start - 1], series[-1], equal_nan=True):
        start -= 1
    if start <= 0 or start == len(series) - 1:
        return len(series)
    unpadded = np.nan_to_num(series[:start])
    distance = np.linalg.norm(np.nan_to_num(series[-1]) - unpadded.mean(axis=0))
    is_mean = distance <= 0.05 * np.linalg.norm(unpadded.std(axis=0))
    return start if is_mean else start + 1
