"""Detection of copies of a scan that were rounded, rescaled, truncated or shifted in time.

Rounding and rescaling preserve the order of values, so 32 fixed comparisons between two time points
of an ROI form a hash key for each window of a time series. Only scans that share keys at one time
shift are verified in full, so the cost is linear in the number of scans.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.datasets.limits import MAX_TIMEPOINTS, MIN_ROIS, MIN_TIMEPOINTS
from bench.datasets.links import NO_PAIRS

# Stored models contain keys, so their definition must not change.
WINDOW_LENGTH, KEY_BITS = MIN_TIMEPOINTS, 32
MIN_KEY_COUNT = 64  # short scans and matrices reach it with additional blocks of comparisons
NEIGHBOUR_COUNT = 4  # each scan is paired with this many of the scans that share its key
MIN_SHARED_KEYS = 2
SUFFICIENT_OVERLAP = 50  # time points; half of the shorter scan is also sufficient
MAX_VERIFIED_ROIS, MIN_UNTIED_COUNT = 32, 100
# The fraction of untied comparisons that may disagree. With enough values to rule out chance,
# the limit admits a copy with added noise, down to a correlation near 0.95.
MAX_DISAGREEMENT, MAX_NOISY_DISAGREEMENT, MIN_NOISY_VALUE_COUNT = 0.005, 0.1, 400
# Correlations rounded to one decimal identify a scan only if there are enough of them.
ONE_DECIMAL_TOLERANCE, TWO_DECIMAL_TOLERANCE = 0.051, 0.0051
MIN_ROIS_FOR_ONE_DECIMAL = 10
# RandomState, unlike Generator, has the same stream in every NumPy version.
_RANDOM_INTEGERS = np.random.RandomState(0).randint(2**31 - 1, size=(MIN_KEY_COUNT * KEY_BITS, 3))


def find_copies(values: Sequence[Array], are_series: bool, allow_noise: bool = True) -> Array:
    """Return the index pairs (pairs × 2, lower first) of the copies among series or matrices."""
    if len(values) < 2 or values[0].shape[1] < MIN_ROIS:
        return NO_PAIRS
    pairs = _find_series_copies(values, allow_noise) if are_series else _find_matrix_copies(values)
    return np.unique(pairs, axis=0)


def compute_window_keys(series: Array, block_count: int = 1) -> Array:
    """Return the hash keys of `series`, as windows × blocks."""
    first, second = _compute_comparison_indices(*series.shape, block_count)
    values = series.ravel()
    return _pack_keys(values.take(first) > values.take(second))


@lru_cache(maxsize=16)
def _compute_comparison_indices(
    length: int, roi_count: int, block_count: int
) -> tuple[Array, Array]:
    """Return the flat indices of the values that are compared, as windows × comparisons."""
    integers = _RANDOM_INTEGERS[: block_count * KEY_BITS]
    first = integers[:, 1] % WINDOW_LENGTH
    second = (first + 1 + integers[:, 2] % (WINDOW_LENGTH - 1)) % WINDOW_LENGTH
    starts = np.arange(length - WINDOW_LENGTH + 1)[:, None] * roi_count + integers[:, 0] % roi_count
    return starts + first * roi_count, starts + second * roi_count


def _pack_keys(comparisons: Array) -> Array:
    return np.ascontiguousarray(np.packbits(comparisons, axis=-1)).view("<u4")


def _find_series_copies(series: Sequence[Array], allow_noise: bool) -> Array:
    min_length = max(WINDOW_LENGTH, min(map(len, series)))
    block_count = -(-MIN_KEY_COUNT // (min_length - WINDOW_LENGTH + 1))
    keys, times = [], []
    for scan in series:
        parts = [compute_window_keys(scan)]
        if block_count > 1:
            parts.append(compute_window_keys(scan[:min_length], block_count)[:, 1:])
        keys.append(np.concatenate([part.ravel() for part in parts]))
        times.append(np.concatenate([np.arange(len(part)).repeat(part.shape[1]) for part in parts]))
    pairs: set[tuple[int, int]] = set()
    for first, second, shift in _find_candidates(keys, np.concatenate(times)).tolist():
        if (first, second) not in pairs and _is_series_copy(
            series[first], series[second], shift, allow_noise
        ):
            pairs.add((first, second))
    return np.array([*pairs], dtype=int).reshape(-1, 2)


def _is_series_copy(first: Array, second: Array, shift: int, allow_noise: bool) -> bool:
    """Return whether time point `shift + t` of `first` matches time point `t` of `second`."""
    min_overlap = min(SUFFICIENT_OVERLAP, len(first) / 2, len(second) / 2)
    first, second = first[max(shift, 0) :], second[max(-shift, 0) :]
    overlap = min(len(first), len(second))
    if overlap < min_overlap:
        return False
    step = -(-first.shape[1] // MAX_VERIFIED_ROIS)
    stacked: Array = np.stack([first[:overlap, ::step], second[:overlap, ::step]])
    differences = [stacked[:, lag:] - stacked[:, :-lag] for lag in range(1, WINDOW_LENGTH)]
    agreement = np.sign(np.hstack(differences)).prod(axis=0)
    discordant_count = np.count_nonzero(agreement < 0)
    untied_count = discordant_count + np.count_nonzero(agreement > 0)
    allows_noise = allow_noise and untied_count >= MIN_NOISY_VALUE_COUNT * (WINDOW_LENGTH - 1)
    max_disagreement = MAX_NOISY_DISAGREEMENT if allows_noise else MAX_DISAGREEMENT
    return bool(
        untied_count >= MIN_UNTIED_COUNT and discordant_count <= max_disagreement * untied_count
    )


def _find_matrix_copies(matrices: Sequence[Array]) -> Array:
    roi_count = len(matrices[0])
    edges = np.flatnonzero(np.triu(np.ones((roi_count, roi_count), bool), 1))
    rng = np.random.default_rng(0)
    edges = rng.choice(edges, min(len(edges), 512), replace=False)
    values = np.array([matrix.ravel().take(edges) for matrix in matrices])
    first, second = rng.integers(len(edges), size=(2, MIN_KEY_COUNT * KEY_BITS))
    keys = _pack_keys(values.take(first, axis=1) > values.take(second, axis=1))
    candidates = _find_candidates([*keys], np.zeros(keys.size, int))[:, :2]
    tolerance = (
        ONE_DECIMAL_TOLERANCE if roi_count >= MIN_ROIS_FOR_ONE_DECIMAL else TWO_DECIMAL_TOLERANCE
    )
    for column in values.T[:KEY_BITS]:  # rules out most candidates in vectorised form
        candidates = candidates[np.ptp(column[candidates], axis=1) <= tolerance]
    is_copy = [
        np.abs(matrices[index] - matrices[other_index]).max() <= tolerance
        and _have_same_order(values[[index, other_index]], first, second)
        for index, other_index in candidates
    ]
    return np.asarray(candidates[np.array(is_copy, dtype=bool)])


def _have_same_order(values: Array, first: Array, second: Array) -> bool:
    agreement = np.sign(values[:, first] - values[:, second]).prod(axis=0)
    return bool((agreement < 0).sum() <= MAX_DISAGREEMENT * np.count_nonzero(agreement))


def _find_candidates(keys_by_scan: Sequence[Array], times: Array) -> Array:
    """Return a row (first scan, second scan, time shift) for scans that share enough keys."""
    scan_count, keys = len(keys_by_scan), np.concatenate(keys_by_scan)
    order = np.argsort(keys, kind="stable")
    scan_indices = np.repeat(np.arange(scan_count), [len(keys) for keys in keys_by_scan])[order]
    keys, times = keys[order], times[order]
    max_shift = max(MAX_TIMEPOINTS, int(times.max(initial=0)))
    shape = (scan_count, scan_count, 2 * max_shift + 1)
    pair_codes = []
    for step in range(1, NEIGHBOUR_COUNT + 1):
        left = np.flatnonzero(
            (keys[:-step] == keys[step:]) & (scan_indices[:-step] != scan_indices[step:])
        )
        shifts = times[left] - times[left + step] + max_shift
        pair_codes.append(
            np.ravel_multi_index((scan_indices[left], scan_indices[left + step], shifts), shape)
        )
    distinct_codes, counts = np.unique(np.concatenate(pair_codes), return_counts=True)
    first, second, shifts = np.unravel_index(distinct_codes[counts >= MIN_SHARED_KEYS], shape)
    return np.column_stack([first, second, shifts - max_shift])
