"""Stability selection: how often a connection is among the strongest in half of the subjects."""

import math

import numpy as np

from bench.core.arrays import Array
from bench.datasets.cohort import Cohort

RESAMPLE_COUNT = 50
TOP_FRACTION = 0.1


def sample_halves(cohort: Cohort, seed: int) -> Array:
    """Sample a resamples × scans mask of complementary halves (Shah and Samworth, 2013).

    The halves are stratified by label, and never split a subject or a family.
    """
    rng = np.random.default_rng(seed)
    _, first_scans, groups = np.unique(cohort.groups, return_index=True, return_inverse=True)
    strata = cohort.target.compute_strata(cohort.labels, groups)[first_scans]
    stratum_indices = np.unique(strata, return_inverse=True)[1]
    ranks = (stratum_indices + rng.random((RESAMPLE_COUNT // 2, len(strata)))).argsort().argsort()
    halves = ranks[:, groups] % 2 == 0
    return np.concatenate([halves, ~halves])


def compute_stability(strengths: Array, is_consistent: Array) -> Array:
    """Return the fraction of resamples in which a connection is consistent and in the top fraction.

    Both arguments are resamples × connections.
    """
    top_count = math.ceil(TOP_FRACTION * strengths.shape[1])
    thresholds = np.partition(strengths, -top_count)[:, -top_count, None]
    return np.asarray(((strengths >= thresholds) & is_consistent).mean(0, np.float32))
