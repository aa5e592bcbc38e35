"""Connectome fingerprinting, which identifies a scan across pipelines and data formats.

A profile is the vector of a scan's partial correlations. Two scans are compared by the cosine
similarity of their profiles' deviations from the cohort mean. It is about 0.5 for one ABIDE scan
processed by C-PAC and DPARSF, and exceeds 0.2 for one in 10,000 pairs of different subjects.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from bench.core.arrays import Array
from bench.core.threads import limit_blas_threads, map_threaded
from bench.datasets.links import NO_PAIRS

MAX_ROIS = 128  # stored models contain profiles of this size
# Short scans have singular correlation matrices. The last digit keeps rounded ones invertible.
RIDGE = 0.50001
PRIOR_SCAN_COUNT = 5  # pseudo-count that shrinks a small cohort's mean toward the reference mean
MIN_COSINE, MIN_MARGIN = 0.27, 0.2
FALSE_MATCH_RATE = 1e-4  # per search, if the deviations of different subjects were isotropic
BASELINE_RANK = 5  # a match must exceed the similarity of the nearest neighbour of this rank
BLOCK_SIZE, SAMPLE_SIZE = 512, 128


def select_evenly(count: int, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced indices below `count`."""
    return np.unique(np.linspace(0, count - 1, max_count).round().astype(int))


def compute_correlations(values: Sequence[Array], are_series: bool, roi_indices: Array) -> Array:
    """Compute the Pearson matrices of the ROIs at `roi_indices`, for a batch of series or matrices.

    It uses single precision, which is sufficient here and faster than `compute_correlation_matrix`.
    """
    if not are_series:
        return np.array(
            [matrix.take(roi_indices, axis=0).take(roi_indices, axis=1) for matrix in values]
        )
    lengths = np.array([len(series) for series in values], np.float32)[:, None, None]
    padded = np.zeros((len(values), int(lengths.max()), len(roi_indices)), np.float32)
    for block, series in zip(padded, values, strict=True):
        columns = series.take(roi_indices, axis=1)
        np.subtract(columns, columns[0], out=block[: len(series)])  # a constant ROI becomes 0
    sums = np.ones((1, padded.shape[1]), np.float32) @ padded
    products = padded.mT @ padded - sums.mT * (sums / lengths)
    products[np.isnan(products)] = 0  # an uncovered ROI
    scale = products.diagonal(axis1=1, axis2=2).clip(1e-36) ** -0.5
    products *= scale[:, :, None] * scale[:, None, :]
    products[:, *np.diag_indices(len(roi_indices))] = 1
    return np.asarray(products)


@limit_blas_threads()
def compute_profiles(
    values: Sequence[Array], are_series: bool, roi_indices: Array | None = None
) -> Array:
    """Return unit vectors of partial correlations, as scans × connections."""
    if roi_indices is None:
        roi_indices = select_evenly(values[0].shape[1], MAX_ROIS)
    rows, columns = np.triu_indices(len(roi_indices), 1)
    ridge = RIDGE * np.eye(len(roi_indices), dtype=np.float32)
    profiles = np.empty((len(values), len(rows)), np.float32)

    def compute_batch(indices: Sequence[int]) -> None:
        matrices = compute_correlations(
            [values[index] for index in indices], are_series, roi_indices
        )
        precision = np.linalg.inv(matrices + ridge)
        scale = np.abs(precision.diagonal(axis1=1, axis2=2)).clip(1e-12) ** -0.5
        precision *= -scale[:, :, None] * scale[:, None, :]
        edges = precision.reshape(len(indices), -1).take(rows * len(roi_indices) + columns, axis=1)
        profiles[indices[0] : indices[-1] + 1] = normalize_rows(edges)

    list(map_threaded(compute_batch, batched(range(len(values)), 16, strict=False)))
    return profiles


def compute_deviations(profiles: Array, reference_mean: Array | None = None) -> Array:
    """Return unit vectors from the cohort mean to each of `profiles`."""
    total, count = profiles.sum(axis=0), len(profiles)
    if reference_mean is not None:
        total, count = total + PRIOR_SCAN_COUNT * reference_mean, count + PRIOR_SCAN_COUNT
    return normalize_rows(profiles - total / count)


def normalize_rows(vectors: Array) -> Array:
    """Scale each vector along the last axis to length 1. A zero vector stays zero."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def estimate_null_std(cosines: Array) -> float:
    """Estimate the standard deviation of `cosines` between subjects, robustly to true matches."""
    return float(1.48 * np.median(np.abs(cosines)))


def find_similar_between(cosines: Array, connection_count: int, attenuation: float = 1) -> Array:
    """Return the (row, column) pairs of `cosines` that belong to one scan or subject.

    `attenuation` is the cosine of a scan with itself, which is below 1 if only signs were stored.
    """
    dimension = min(connection_count, max(estimate_null_std(cosines), 1e-6) ** -2)
    threshold = _compute_threshold(np.zeros(1), dimension, cosines.size)
    return np.argwhere(cosines > np.maximum(threshold, attenuation * MIN_COSINE))


@limit_blas_threads()
def find_similar_within(deviations: Array) -> Array:
    """Return the index pairs (lower first) within a cohort that belong to one scan or subject.

    Scans of one site or class are similar too, so a pair must also be more similar than the other
    neighbours of both scans.
    """
    scan_count = len(deviations)
    if scan_count < 3:
        return NO_PAIRS
    sample = _sort_neighbour_cosines(deviations, select_evenly(scan_count, SAMPLE_SIZE))
    dimension = min(deviations.shape[1], _estimate_dimension(sample))
    pair_count = scan_count * (scan_count - 1) // 2
    min_cosine = max(MIN_COSINE, _compute_threshold(np.zeros(1), dimension, pair_count)[0])
    pairs, cosines = [], []
    for start in range(0, scan_count, BLOCK_SIZE):
        block = deviations[start : start + BLOCK_SIZE] @ deviations[start:].T
        block[np.tril_indices(len(block))] = -1
        rows = np.flatnonzero(block.max(axis=1) > min_cosine)
        count = min(BASELINE_RANK, block.shape[1])
        columns = np.argpartition(block[rows], -count, axis=1)[:, -count:].ravel()
        pairs.append(start + np.column_stack([rows.repeat(count), columns]))
        cosines.append(block[rows.repeat(count), columns])
    is_candidate = np.concatenate(cosines) > min_cosine
    candidates, candidate_cosines = (
        np.concatenate(pairs)[is_candidate],
        np.concatenate(cosines)[is_candidate],
    )
    baselines = np.zeros(scan_count)
    for batch in batched(np.unique(candidates), BLOCK_SIZE, strict=False):
        indices = np.array(batch)
        baselines[indices] = _sort_neighbour_cosines(deviations, indices)[:, :BASELINE_RANK][:, -1]
    baseline = baselines[candidates].max(axis=1).clip(0)
    threshold = _compute_threshold(baseline, dimension, pair_count)
    is_match = candidate_cosines > np.maximum(threshold, baseline + MIN_MARGIN * (1 - baseline))
    return np.asarray(candidates[is_match])


def _sort_neighbour_cosines(deviations: Array, indices: Array) -> Array:
    """Return the cosines of the scans at `indices` with all others, sorted in descending order."""
    cosines = deviations[indices] @ deviations.T
    cosines[np.arange(len(indices)), indices] = -np.inf
    return np.asarray(np.sort(cosines, axis=1)[:, :0:-1])


def _estimate_dimension(sorted_cosines: Array) -> float:
    """Estimate the intrinsic dimension as the larger of two estimates that are biased downward."""
    dimension = max(estimate_null_std(sorted_cosines), 1e-6) ** -2
    if sorted_cosines.shape[1] < 4 * BASELINE_RANK:
        return dimension
    # In d dimensions, twice as many neighbours lie within 2 ** (1 / d) times the distance.
    near_distances, far_distances = (
        (1 - sorted_cosines[:, [BASELINE_RANK - 1, 2 * BASELINE_RANK - 1]]).clip(1e-6).T
    )
    return max(
        dimension,
        2 * np.log(2) / max(float(np.median(np.log(far_distances / near_distances))), 1e-6),
    )


def _compute_threshold(baseline: Array, dimension: float, pair_count: int) -> Array:
    """Return the cosine that no pair is expected to reach by chance, given the cosines `baseline`.

    On a sphere in d dimensions, the tail probability of the cosine c decays as (1 - c²) ** (d / 2).
    """
    tail = (FALSE_MATCH_RATE / pair_count) ** (2 / dimension)
    return np.asarray(np.sqrt(1 - tail * (1 - baseline.clip(max=1) ** 2)))
