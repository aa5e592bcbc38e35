"""The source-only control: trained on the borrowed cohorts alone, and tested on the same folds."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from bench.datasets.cohort import Cohort
from bench.evaluation.configuration import Configuration
from bench.evaluation.protocols.base import MIN_LABELLED_PER_CLASS
from bench.methods.features.sources import PRIMARY_SOURCE


def make_source_only_control(configuration: Configuration) -> Configuration:
    """Return the control of `configuration`, skipped if the source alone has too few labels."""
    borrowed_end = (
        configuration.protocol.count_primary_scans(configuration.cohort)
        + configuration.protocol.source_counts.borrowed
    )
    control = replace(
        configuration,
        cohort=_pool_sources(configuration.cohort, borrowed_end),
        protocol=replace(configuration.protocol, source_only=True),
        variant=configuration.variant.to_source_only(),
    )
    if configuration.skip_reason:
        return control
    target, groups = control.cohort.target, control.cohort.groups
    count, class_name = min(
        target.count_rarest_class(split.labels[split.labelled], groups[split.labelled])
        for split in control.get_splits(0)
    )
    if count < MIN_LABELLED_PER_CLASS:
        return replace(control, skip_reason=f"has {count} {class_name} in the source to learn from")
    return control


@lru_cache(maxsize=8)  # configurations that share a cohort object share their pre-training
def _pool_sources(cohort: Cohort, borrowed_end: int) -> Cohort:
    """Mark the borrowed scans as the primary source, as `test_on` does."""
    source = np.where(np.arange(len(cohort)) < borrowed_end, PRIMARY_SOURCE, cohort.scans.source)
    return replace(cohort, scans=replace(cohort.scans, source=source))
