"""Chance-level baseline."""

from typing import ClassVar, override

import numpy as np

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import TARGET_TYPES
from bench.methods.base import Family, Method
from bench.methods.features.cache import InputType
from bench.methods.features.sources import PRIMARY_SOURCE


class Majority(Method):
    """Constant predictor of the class prevalences, or of the mean label."""

    name, title = "majority", "Majority class"
    family: ClassVar[Family] = "reference"
    citation = "Predicts the mean of the training labels for every subject"
    fixed_threshold = 0.5  # so that it always predicts the majority class
    tells_cohorts_apart = applies_weights = True
    targets = frozenset(TARGET_TYPES)

    @property
    @override
    def reads(self) -> InputType:
        return "nothing"

    @override
    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        primary = train[train.scans.source == PRIMARY_SOURCE]
        self.state["prevalence"] = np.array(
            self.target.compute_prior(primary.labels, primary.people)
        )

    @override
    def predict_proba(self, scans: Scans) -> Array:
        prevalence = np.asarray(self.state["prevalence"])
        return prevalence[None].repeat(len(scans), axis=0)
