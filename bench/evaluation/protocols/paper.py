"""The `paper` protocol: sections 5.3 and 5.4 of the FENet paper, on the test folds of `cv`."""

from dataclasses import replace
from typing import override

import numpy as np

from bench.evaluation.protocols.base import MIN_LABELLED_PER_CLASS, Split
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.splitting import GroupSplitter

VALIDATION_FRACTION = 1 / 8


class PaperProtocol(CrossValidation):
    """Transductive cross-validation with a labelled validation set."""

    name = "paper"
    caption = (
        "transductive stratified {folds} cross-validation; one eighth of the training fold is a "
        "labelled validation set for model selection; self-supervised and reference methods "
        "pre-train without labels on all subjects, including the test subjects, and use {labels} "
        "of the remaining labels; supervised methods use all of them (70/10/20 with five folds, "
        "where the paper has 80/10/10)"
    )
    transductive = True
    # The validation set takes one subject of each class.
    min_training_per_class = MIN_LABELLED_PER_CLASS + 1

    @override
    def assign_roles(self, split: Split, splitter: GroupSplitter, supervised: bool) -> Split:
        validation = splitter.sample_groups(
            split.train, VALIDATION_FRACTION, 1, f"validation {split.fold}"
        )
        labelled = np.setdiff1d(split.train, validation)
        split = replace(split, validation=validation, labelled=labelled)
        if supervised:
            return split
        split = replace(split, pretrain=self.get_testable_indices(splitter.cohort))
        return super().assign_roles(split, splitter, supervised)
