"""The `cv` protocol: stratified group k-fold cross-validation."""

from typing import override

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.evaluation.protocols.base import Protocol
from bench.evaluation.splitting import GroupSplitter


class CrossValidation(Protocol):
    """Inductive k-fold cross-validation, with the same labelled scans for every method."""

    name = "cv"
    caption = (
        "stratified {folds} cross-validation; test subjects are excluded from all fitting; every "
        "method uses {labels} of the training fold's labels, with model selection nested within "
        "them"
    )

    @override
    def make_test_folds(self, splitter: GroupSplitter, testable: Array) -> list[Array]:
        group_count, class_name = splitter.find_rarest_class(testable)
        if group_count < self.fold_count:
            raise BenchError(
                f"{splitter.cohort.name}: {group_count} {class_name} are too few for "
                f"{self.fold_count} folds."
            )
        return splitter.assign_folds(testable, self.fold_count, "test")
