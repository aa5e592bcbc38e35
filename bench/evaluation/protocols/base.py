"""Base class of the evaluation protocols, and the splits that they produce."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import ClassVar, Literal

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.datasets.cohort import Cohort
from bench.evaluation.splitting import GroupSplitter

EMPTY_INDICES = np.zeros(0, dtype=int)
DEFAULT_FOLD_COUNT = 5
INNER_FOLD_COUNT = 3
MIN_LABELLED_PER_CLASS = 2  # subjects


@dataclass(frozen=True, eq=False)
class Split:
    """Scan indices of each role in one fit.

    Attributes
    ----------
    labels : ndarray
        The labels of the whole cohort. They are permuted in a shuffled run.
    train : ndarray of int
        The whole training fold, regardless of the label fraction.
    pretrain : ndarray of int
        The scans for pre-training without labels.
    labelled : ndarray of int
        The training scans whose labels the method receives.
    borrowed : ndarray of int
        The labelled scans of source cohorts.
    """

    seed: int
    fold: int
    labels: Array
    train: Array
    pretrain: Array
    labelled: Array
    validation: Array
    test: Array
    borrowed: Array = field(default_factory=EMPTY_INDICES.copy)

    @cached_property
    def key(self) -> str:
        """Hash of the labels and indices. A stored fit is reused only if it matches."""
        roles = [self.pretrain, self.labelled, self.validation, self.test]
        if len(self.borrowed):
            roles.append(self.borrowed)
        is_continuous = self.labels.dtype.kind == "f"
        labels = self.labels.tolist() if is_continuous else self.labels.astype("<i8").tobytes()
        return compute_hash(labels, *(indices.astype("<i8").tobytes() for indices in roles))


@dataclass(frozen=True)
class SourceCounts:
    """Counts of the source scans appended to a cohort. They join every fit and are never tested."""

    borrowed: int = 0  # appended first, and used with their labels
    unlabelled: int = 0  # used only for pre-training


@dataclass(frozen=True)
class Protocol:
    """Base class of the evaluation protocols.

    A subclass defines `name`, `caption` and `make_test_folds`, and may override the other members.

    Attributes
    ----------
    caption : str
        Description for table captions. `{labels}` is replaced by the label fraction, and `{folds}`
        by an adjective such as "five-fold".
    accepts_fold_count : bool
        Whether the `folds` option applies.
    transductive : bool
        Whether pre-training includes the test scans.
    unit_of_inference : str
        The sampling unit of confidence intervals. Further seeds give new folds, but the same sites
        and subjects.
    pretrains : bool
        False if fits start from a stored encoder.
    source_only : bool
        Whether the borrowed scans replace the training fold.
    """

    name: ClassVar[str]
    caption: ClassVar[str]
    accepts_fold_count: ClassVar[bool] = True
    transductive: ClassVar[bool] = False
    unit_of_inference: ClassVar[Literal["fold", "site", "person"]] = "fold"
    min_training_per_class: ClassVar[int] = MIN_LABELLED_PER_CLASS

    label_fraction: float = 0.2
    fold_count: int = DEFAULT_FOLD_COUNT
    shuffled: bool = False
    source_counts: SourceCounts = SourceCounts()
    pretrains: bool = True
    source_only: bool = False

    def get_splits(self, cohort: Cohort, seed: int, supervised: bool = False) -> list[Split]:
        """Return one split per test fold. `supervised` is true for the supervised method family."""
        return _make_splits(self, cohort, seed, supervised)

    def permute_split(
        self, cohort: Cohort, split: Split, supervised: bool, permutation_index: int
    ) -> Split:
        """Return the fold of `split` with the label permutation `permutation_index`."""
        labels = _permute_labels(self, cohort, split.seed, permutation_index)
        splitter = GroupSplitter(cohort, split.seed, labels)
        return self._make_split(splitter, split.fold, split.test, supervised)

    def make_training_split(self, cohort: Cohort, seed: int) -> Split:
        """Return a split that trains on all scans of `cohort` and has no test set."""
        train = self.get_labelled_indices(cohort)
        split = Split(seed, 0, cohort.labels, train, train, train, EMPTY_INDICES, EMPTY_INDICES)
        return self._add_auxiliary_scans(split, GroupSplitter(cohort, seed, cohort.labels))

    def count_primary_scans(self, cohort: Cohort) -> int:
        """Count the scans of `cohort` that precede the source scans."""
        return len(cohort) - self.source_counts.borrowed - self.source_counts.unlabelled

    def get_labelled_indices(self, cohort: Cohort) -> Array:
        """Return the indices of the labelled scans, excluding source scans."""
        primary_labels = cohort.labels[: self.count_primary_scans(cohort)]
        return np.flatnonzero(cohort.target.is_known(primary_labels))

    def get_testable_indices(self, cohort: Cohort) -> Array:
        """Return the indices of the scans that may be in a test fold."""
        return self.get_labelled_indices(cohort)

    def make_test_folds(self, splitter: GroupSplitter, testable: Array) -> list[Array]:
        """Return the indices of each test fold, as subsets of `testable`."""
        raise NotImplementedError

    def get_untested_partitions(self, cohort: Cohort, test_folds: list[Array]) -> list[Array]:
        """Return the labelled indices outside `test_folds`, in blocks for label permutation."""
        return [np.setdiff1d(self.get_labelled_indices(cohort), np.concatenate(test_folds))]

    def get_training_indices(self, splitter: GroupSplitter, test: Array) -> Array:
        """Return the indices of the training fold for the test fold `test`."""
        testable = self.get_testable_indices(splitter.cohort)
        return np.setdiff1d(testable, splitter.expand_to_groups(test, testable))

    def get_withheld_indices(self, splitter: GroupSplitter, test: Array, auxiliary: Array) -> Array:
        """Return the source and unlabelled scans in `auxiliary` that would leak `test`."""
        return splitter.expand_to_groups(test, auxiliary)

    def assign_roles(self, split: Split, splitter: GroupSplitter, supervised: bool) -> Split:
        """Restrict the roles of `split`, whose `pretrain` and `labelled` start equal to `train`."""
        labelled = splitter.sample_groups(
            split.labelled, self.label_fraction, MIN_LABELLED_PER_CLASS, f"labels {split.fold}"
        )
        return replace(split, labelled=labelled)

    def _make_split(
        self, splitter: GroupSplitter, fold: int, test: Array, supervised: bool
    ) -> Split:
        train = self.get_training_indices(splitter, test)
        group_count, class_name = splitter.find_rarest_class(train)
        if group_count < self.min_training_per_class:
            raise BenchError(
                f"{splitter.cohort.name}: training fold {fold} has {group_count} {class_name}, but "
                f"the {self.name} protocol requires at least {self.min_training_per_class}."
            )
        split = Split(
            splitter.seed, fold, splitter.labels, train, train, train, EMPTY_INDICES, test
        )
        return self._add_auxiliary_scans(self.assign_roles(split, splitter, supervised), splitter)

    def _add_auxiliary_scans(self, split: Split, splitter: GroupSplitter) -> Split:
        """Add the source scans and the primary cohort's unlabelled scans to `split`."""
        cohort = splitter.cohort
        source_start = self.count_primary_scans(cohort)
        borrowed_end = source_start + self.source_counts.borrowed
        auxiliary = np.setdiff1d(np.arange(len(cohort)), self.get_labelled_indices(cohort))
        if not self.transductive:
            withheld = self.get_withheld_indices(splitter, split.test, auxiliary)
            auxiliary = np.setdiff1d(auxiliary, withheld)
        pretrain = np.union1d(split.pretrain, auxiliary) if self.pretrains else EMPTY_INDICES
        borrowed = auxiliary[(source_start <= auxiliary) & (auxiliary < borrowed_end)]
        borrowed = borrowed[cohort.target.is_known(cohort.labels[borrowed])]
        if not self.source_only:
            return replace(split, pretrain=pretrain, borrowed=borrowed)
        if not np.isin(split.test, pretrain).all():  # a transductive fit keeps the test scans
            pretrain = pretrain[pretrain >= source_start]
        return replace(
            split, train=borrowed, pretrain=pretrain, labelled=borrowed, validation=EMPTY_INDICES
        )


@lru_cache(maxsize=256)
def _make_splits(protocol: Protocol, cohort: Cohort, seed: int, supervised: bool) -> list[Split]:
    testable = protocol.get_testable_indices(cohort)
    if not len(testable):
        raise BenchError(f"{cohort.name} has no labels.")
    splitter = GroupSplitter(cohort, seed, cohort.labels)
    test_folds = protocol.make_test_folds(splitter, testable)
    if protocol.shuffled:
        untested = protocol.get_untested_partitions(cohort, test_folds)
        splitter.shuffle_labels([*test_folds, *untested])
    return [
        protocol._make_split(splitter, fold, test, supervised)
        for fold, test in enumerate(test_folds)
    ]


@lru_cache(maxsize=2048)
def _permute_labels(protocol: Protocol, cohort: Cohort, seed: int, permutation_index: int) -> Array:
    """Permute the labels between subjects, within each fold and site."""
    splits = protocol.get_splits(cohort, seed)
    test_folds = [split.test for split in splits]
    untested = protocol.get_untested_partitions(cohort, test_folds)
    splitter = GroupSplitter(cohort, seed, splits[0].labels)
    blocks = splitter.split_by_site([*test_folds, *untested])
    splitter.shuffle_labels(blocks, f"permutation {permutation_index}")
    return splitter.labels


def make_inner_splits(cohort: Cohort, split: Split) -> list[Split]:
    """Return the inner splits on which a nested search scores its trials.

    They test on the validation set of `split` if it has one, and otherwise cross-validate within
    its labelled scans. The outer test subjects are excluded from pre-training too.
    """
    splitter = GroupSplitter(cohort, split.seed, split.labels)
    outer_test = splitter.expand_to_groups(split.test, split.pretrain)
    inner_split = replace(split, pretrain=np.setdiff1d(split.pretrain, outer_test))
    if len(split.validation):
        return [replace(inner_split, test=split.validation)]
    fold_count = min(INNER_FOLD_COUNT, splitter.find_rarest_class(split.labelled)[0])
    return [
        replace(inner_split, labelled=np.setdiff1d(split.labelled, held_out), test=held_out)
        for held_out in splitter.assign_folds(split.labelled, fold_count, f"inner {split.fold}")
    ]
