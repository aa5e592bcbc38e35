"""A cohort in which patients have stronger connectivity between two networks."""

from dataclasses import replace
from functools import cache

import numpy as np

import bench
from bench.datasets.options import CohortOptions
from bench.models.explanation.loading import load_explanation
from bench.models.explanation.tables import build_tables

NETWORKS = tuple(name for name in "ABCD" for _ in range(3))
ROI_NAMES = tuple(f"{network}{index}" for index, network in enumerate(NETWORKS))


@cache
def make_planted_cohort(networks=NETWORKS, timepoint_count=48):
    rng, labels = np.random.default_rng(0), np.arange(32) % 2
    signals = rng.normal(size=(32, timepoint_count, 4))
    signals[labels == 1, :, 2] = signals[labels == 1, :, 0]  # C follows A
    series = signals.repeat(3, 2) + 0.8 * rng.normal(size=(32, timepoint_count, 12))
    cohort = bench.make_cohort(
        series,
        labels,
        roi_names=ROI_NAMES,
        site=np.where(np.arange(32) < 16, "East", "West"),
        age=rng.uniform(10, 30, 32),
        tr=2.0,
        orientation="time-by-roi",
    )
    return replace(cohort, atlas=replace(cohort.atlas, networks=networks))


def explain_as_tables(model, dataset=None, **options):
    """Return the tables by name, without the cost of figures."""
    return build_tables(load_explanation(model, CohortOptions(**options), dataset))
