"""The `fixed` protocol: a predefined split, read from the manifest's `split` column."""

from dataclasses import replace
from functools import lru_cache
from typing import override

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.cohort import Cohort
from bench.datasets.normalization import normalize_category
from bench.evaluation.protocols.base import Protocol, Split
from bench.evaluation.splitting import GroupSplitter

SPLIT_COLUMN = "split"
PARTITION_ALIASES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val"),
    "test": ("test", "testing"),
}


class FixedSplit(Protocol):
    """Hold-out evaluation on predefined training, validation and test partitions."""

    name = "fixed"
    caption = (
        "hold-out evaluation on the manifest's predefined split; test subjects are excluded from "
        "all fitting; every method uses {labels} of the training set's labels, with model "
        "selection on the validation set if there is one, and otherwise nested within those labels"
    )
    accepts_fold_count = False
    unit_of_inference = "person"

    @override
    def make_test_folds(self, splitter: GroupSplitter, testable: Array) -> list[Array]:
        cohort = splitter.cohort
        for partition in PARTITION_ALIASES:
            indices = self._get_partition_indices(cohort, partition)
            group_count, class_name = splitter.find_rarest_class(indices)
            if group_count == 0 and (len(indices) or partition != "validation"):
                raise BenchError(f"{cohort.name}: the {partition} partition has no {class_name}.")
        return [self._get_partition_indices(cohort, "test")]

    @override
    def get_untested_partitions(self, cohort: Cohort, test_folds: list[Array]) -> list[Array]:
        return [self._get_partition_indices(cohort, name) for name in ("train", "validation")]

    @override
    def get_training_indices(self, splitter: GroupSplitter, test: Array) -> Array:
        return self._get_partition_indices(splitter.cohort, "train")

    @override
    def get_withheld_indices(self, splitter: GroupSplitter, test: Array, auxiliary: Array) -> Array:
        partitions = read_partitions(splitter.cohort, self.count_primary_scans(splitter.cohort))
        return np.intersect1d(auxiliary, np.flatnonzero(partitions != "train"))

    @override
    def assign_roles(self, split: Split, splitter: GroupSplitter, supervised: bool) -> Split:
        validation = self._get_partition_indices(splitter.cohort, "validation")
        return super().assign_roles(replace(split, validation=validation), splitter, supervised)

    def _get_partition_indices(self, cohort: Cohort, partition: str) -> Array:
        """Return the indices of the labelled scans in `partition`."""
        is_member = read_partitions(cohort, self.count_primary_scans(cohort)) == partition
        return np.intersect1d(self.get_labelled_indices(cohort), np.flatnonzero(is_member))


@lru_cache(maxsize=8)
def read_partitions(cohort: Cohort, primary_scan_count: int) -> Array:
    """Return "train", "validation" or "test" for each of the first `primary_scan_count` scans."""
    table = cohort.covariates[:primary_scan_count]
    column_names = [name for name in table if normalize_category(name) == SPLIT_COLUMN]
    if not column_names:
        raise BenchError(
            f"{format_option('protocol', 'fixed')} requires a column named {SPLIT_COLUMN}, with "
            f"train, validation or test for each scan, but {cohort.name} has none. To test on a "
            f"second manifest instead, use {format_option('test_on')}."
        )
    partition_by_alias = {
        alias: partition for partition, aliases in PARTITION_ALIASES.items() for alias in aliases
    }
    values = [normalize_category(value) for value in table[column_names[0]]]
    if invalid := {value or "(empty)" for value in values if value not in partition_by_alias}:
        raise BenchError(
            f"{cohort.name}: the column {SPLIT_COLUMN} must be train, validation or test, but "
            f"contains {format_truncated_list(sorted(invalid))}."
        )
    partitions = np.array([partition_by_alias[value] for value in values])
    is_inconsistent = partitions != partitions[cohort.groups[:primary_scan_count]]
    if is_inconsistent.any():
        subject_ids = sorted(set(cohort.subjects[:primary_scan_count][is_inconsistent].tolist()))
        raise BenchError(
            f"{cohort.name}: a subject, a family or duplicates of one scan occur in two partitions "
            f"of the split: {format_truncated_list(subject_ids)}. Assign each to one partition."
        )
    return partitions
