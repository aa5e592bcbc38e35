"""Transfer learning protocols, on a concatenation of the tested cohort and a source cohort."""

from dataclasses import dataclass, replace
from typing import override

from bench.core.arrays import Array
from bench.datasets.cohort import Cohort
from bench.evaluation.protocols.base import Split
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.splitting import GroupSplitter


@dataclass(frozen=True, kw_only=True)
class ExternalPretraining(CrossValidation):
    """Cross-validation on the first `tested_scan_count` scans, with pre-training on the source."""

    tested_scan_count: int = 0

    @override
    def get_testable_indices(self, cohort: Cohort) -> Array:
        labelled = self.get_labelled_indices(cohort)
        return labelled[labelled < self.tested_scan_count]

    def get_source_indices(self, cohort: Cohort) -> Array:
        """Return the indices of the source cohort's labelled scans."""
        labelled = self.get_labelled_indices(cohort)
        return labelled[labelled >= self.tested_scan_count]

    @override
    def assign_roles(self, split: Split, splitter: GroupSplitter, supervised: bool) -> Split:
        split = replace(split, pretrain=self.get_source_indices(splitter.cohort))
        return super().assign_roles(split, splitter, supervised)


class ExternalValidation(ExternalPretraining):
    """Training on the source cohort only, with the whole tested cohort as the test set."""

    name = "external"
    caption = (
        "external validation; trained on another cohort with {labels} of its labels, and tested "
        "on all subjects of this cohort"
    )
    accepts_fold_count = False
    unit_of_inference = "person"

    @override
    def make_test_folds(self, splitter: GroupSplitter, testable: Array) -> list[Array]:
        return [testable]

    @override
    def get_training_indices(self, splitter: GroupSplitter, test: Array) -> Array:
        return self.get_source_indices(splitter.cohort)

    @override
    def get_withheld_indices(self, splitter: GroupSplitter, test: Array, auxiliary: Array) -> Array:
        return auxiliary[auxiliary < self.tested_scan_count]
