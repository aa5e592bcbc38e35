"""Detection of scans whose connectivity is unlike that of a model's training scans.

A scan has five summary statistics. Its outlier score is the root mean square of their z-scores
among the training scans. No label and no weight of the model is involved.
"""

from collections.abc import Iterator
from itertools import batched

import numpy as np

from bench.core.arrays import Array
from bench.datasets.identity import fingerprinting
from bench.datasets.scans import Scans
from bench.models.conformal import compute_conformal_quantile

FALSE_POSITIVE_RATE = 0.02
MIN_GROUP_COUNT = 5  # for the standard deviation of the statistics without one group
MIN_STD = 1e-6
STATISTIC_COUNT = 5
BATCH_SIZE = 16

type OutlierReference = dict[str, Array]


def fit_outlier_reference(scans: Scans, groups: Array) -> OutlierReference:
    """Summarize the training `scans`, and calibrate the threshold of the outlier score.

    Each scan is scored against the scans outside its group, as a new scan would be.

    Returns
    -------
    dict of str to ndarray
        Group-level arrays, with `threshold` and its `false_positive_rate`. Empty if there are fewer
        than `MIN_GROUP_COUNT` groups.
    """
    group_count = len(np.unique(groups))
    if group_count < MIN_GROUP_COUNT:
        return {}
    connectivity = _compute_connectivity(scans)
    statistics = np.empty((len(scans), STATISTIC_COUNT))
    for indices, mean in _iter_held_out_means(connectivity, groups):
        statistics[indices] = _compute_statistics(connectivity[indices], mean)
    centred = statistics - statistics.mean(axis=0)
    moments, scores = np.stack([centred, centred**2], axis=1), np.empty(len(scans))
    for indices, (mean, mean_square) in _iter_held_out_means(moments, groups):
        std = np.sqrt((mean_square - mean**2).clip(0))
        scores[indices] = _compute_scores(centred[indices], mean, std)
    rate = max(FALSE_POSITIVE_RATE, 1 / (group_count + 1))  # the lowest that the sample supports
    return {
        "mean_connectivity": connectivity.mean(axis=0),
        "mean": statistics.mean(axis=0),
        "std": statistics.std(axis=0),
        "threshold": np.array(compute_conformal_quantile(scores, groups, 1 - rate)),
        "false_positive_rate": np.array(rate),
    }


def mask_outliers(reference: OutlierReference, scans: Scans) -> Array:
    """Return a mask of the `scans` whose outlier score exceeds the threshold of `reference`."""
    statistics = _compute_statistics(_compute_connectivity(scans), reference["mean_connectivity"])
    scores = _compute_scores(statistics, reference["mean"], reference["std"])
    return np.asarray(scores > reference["threshold"])


def describe_outlier_threshold(reference: OutlierReference) -> str:
    """State the rule of `mask_outliers`, with its threshold and false positive rate."""
    return (
        f"A scan is atypical if its outlier score exceeds {reference['threshold']:.2f}, as "
        f"{reference['false_positive_rate']:.0%} of new scans from the training population do."
    )


def _compute_connectivity(scans: Scans) -> Array:
    """Return the partial and the Pearson correlations, scans × 2 × connections."""
    roi_indices = fingerprinting.select_evenly(scans.rois, fingerprinting.MAX_ROIS)
    rows, columns = np.triu_indices(len(roi_indices), 1)
    connectivity = np.empty((len(scans), 2, len(rows)), np.float32)
    for index, batch in enumerate(batched(scans.series, BATCH_SIZE, strict=False)):
        matrices = fingerprinting.compute_correlations(batch, scans.has_series, roi_indices)
        block = connectivity[index * BATCH_SIZE :][:BATCH_SIZE]
        block[:, 0] = fingerprinting.compute_profiles(list(matrices), are_series=False)
        block[:, 1] = matrices[:, rows, columns]
    return connectivity


def _compute_statistics(connectivity: Array, mean_connectivity: Array) -> Array:
    """Return five statistics per scan.

    Noise and artefacts lower the correlation of both measures with `mean_connectivity`. Global
    signal regression and motion shift the mean of both, and the spread of Pearson's correlations.
    """
    patterns, mean_pattern = (
        fingerprinting.normalize_rows(values - values.mean(axis=-1, keepdims=True))
        for values in (connectivity, mean_connectivity)
    )
    log_std = np.log(connectivity[:, 1].std(axis=1).clip(MIN_STD))
    columns = [np.vecdot(patterns, mean_pattern), connectivity.mean(axis=2), log_std]
    return np.column_stack(columns).astype(float)


def _compute_scores(statistics: Array, mean: Array, std: Array) -> Array:
    return np.asarray(np.sqrt((((statistics - mean) / std.clip(MIN_STD)) ** 2).mean(axis=1)))


def _iter_held_out_means(values: Array, groups: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the indices of each group, and the mean of `values` outside that group."""
    total = values.sum(axis=0)
    for group in np.unique(groups):
        indices = np.flatnonzero(groups == group)
        yield indices, (total - values[indices].sum(axis=0)) / (len(values) - len(indices))
