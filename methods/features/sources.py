"""Alignment of several cohorts in one fit, so that a model learns no offset between cohorts."""

from collections.abc import Callable, Mapping

import numpy as np

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans

PRIMARY_SOURCE = 0  # `Scans.source` of the cohort under evaluation; borrowed cohorts count from 1
BORROWED_PSEUDO_COUNT = 30  # maximum weight of borrowed scans in the primary reference, in scans


def split_by_source(scans: Scans) -> dict[int, Scans]:
    """Group `scans` by their `source`."""
    sources = np.unique(scans.source).tolist()
    if len(sources) == 1:
        return {sources[0]: scans}
    return {source: scans[scans.source == source] for source in sources}


def apply_per_source(function: Callable[[int, Scans], Array], scans: Scans) -> Array:
    """Call `function(source, cohort)` for each source, and return the rows in scan order."""
    blocks = [function(source, cohort) for source, cohort in split_by_source(scans).items()]
    if len(blocks) == 1:
        return blocks[0]
    indices = np.argsort(np.argsort(scans.source, kind="stable"))
    rows: Array = np.concatenate(blocks)
    return rows[indices]


def align_source_means(features: Array, train: Labelled) -> Array:
    """Shift each borrowed cohort's rows of `features` to the mean of the primary cohort."""
    sources, weights = train.scans.source, train.weights
    if not sources.any():
        return features

    def compute_mean(source: int) -> Array:
        source_weights = weights * (sources == source)
        return np.asarray((source_weights / source_weights.sum()).astype(features.dtype) @ features)

    aligned = features.copy()
    for source in np.unique(sources[sources != PRIMARY_SOURCE]):
        aligned[sources == source] += compute_mean(PRIMARY_SOURCE) - compute_mean(source)
    return aligned


def shrink_primary_mean(means: Mapping[int, Array], scans: Scans) -> Array:
    """Shrink the primary cohort's entry of `means` toward the others, more so for fewer scans."""
    if means.keys() == {PRIMARY_SOURCE}:
        return means[PRIMARY_SOURCE]
    counts = np.bincount(scans.source).astype(float)
    counts[1:] *= min(1, BORROWED_PSEUDO_COUNT / counts[1:].sum())
    weights = (counts / counts.sum()).tolist()
    return np.asarray(sum(weights[source] * mean for source, mean in means.items()))
