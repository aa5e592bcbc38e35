"""Base classes of the methods that end in the linear probe."""

import math
from typing import ClassVar, override

import numpy as np

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import TARGET_TYPES
from bench.methods.base import Family, Method
from bench.methods.features.cache import FeatureCache, InputType
from bench.methods.probe.fitting import fit_probe
from bench.methods.probe.heads import make_probe_head
from bench.methods.probe.shrinkage import fit_shrinkage, shrink_logits
from bench.methods.probe.span import multiply_blockwise
from bench.methods.probe.transfer import Borrowing


class BaseProbeMethod(Method):
    """Base class of methods that fit the linear probe on the output of `extract_features`."""

    feature_cache: FeatureCache | None = None
    borrowing: Borrowing | None = None
    tells_cohorts_apart = applies_weights = True
    targets = frozenset(TARGET_TYPES)

    @property
    def has_pooled_features(self) -> bool:
        """Whether the features differ in scale, so that the probe standardizes each column."""
        return False

    @property
    def has_edge_features(self) -> bool:
        """Whether the first features are the ROI pairs, as `bench.explain` requires."""
        return False

    def extract_features(self, scans: Scans) -> Array:
        """Compute scans × features."""
        raise NotImplementedError

    @override
    def cache_features(self, scans: Scans) -> None:
        self.feature_cache = FeatureCache(
            scans, self.get_uncorrected_features(scans), self.settings
        )

    def get_corrected_features(self, scans: Scans) -> Array:
        """Return the probe's input: the features after any confound correction."""
        return self.fold_steps.correct_features(self, self.get_uncorrected_features(scans), scans)

    def get_uncorrected_features(self, scans: Scans) -> Array:
        """Return the features from `feature_cache`, or from `extract_features` on a cache miss."""
        if self.feature_cache and self.feature_cache.settings == self.settings:
            return self.feature_cache.get_features(scans, self.extract_features)
        return self.extract_features(scans)

    def get_feature_groups(self, scans: Scans) -> list[Array]:
        """Return the corrected features in groups, each of which gets a separate penalty."""
        return [self.get_corrected_features(scans)]

    @override
    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        held_out = (self.get_feature_groups(validation.scans), validation) if validation else None
        feature_groups = self.get_feature_groups(train.scans)
        probe = fit_probe(
            feature_groups, train, held_out, self.has_pooled_features, self.target, self.borrowing
        )
        self.set_state_group("probe", probe)
        self.set_state_group("shrinkage", fit_shrinkage(self.target, train, validation))

    @override
    def predict_proba(self, scans: Scans) -> Array:
        outputs = self.compute_logits(self.get_corrected_features(scans))
        if shrinkage := self.get_state_group("shrinkage"):
            outputs = shrink_logits(outputs, **shrinkage)
        return make_probe_head(self.target).to_predictions(outputs)

    def compute_logits(self, features: Array) -> Array:
        """Compute the probe's output for each row of `features`, before any shrinkage.

        The output is the log-odds of class 1, one logit per class, or the predicted value.
        """
        probe = self.get_state_group("probe")
        return np.asarray(multiply_blockwise(features, probe["weight"]) + probe["bias"])


class BaseConnectivityMethod(BaseProbeMethod):
    """Base class of probes on one feature per ROI pair, in the order of the upper triangle."""

    family: ClassVar[Family] = "reference"

    @property
    @override
    def reads(self) -> InputType:
        return "connectivity"

    @property
    @override
    def has_edge_features(self) -> bool:
        return True

    @override
    def estimate_memory(self, scan_count: int, roi_count: int, timepoint_count: int) -> int:
        # Means, variances, scales and weights. Features are omitted: few scans may have labels.
        return 4 * np.dtype(np.float64).itemsize * math.comb(roi_count, 2)


class BaseEstimatorMethod(Method):
    """Base class of methods that fit another estimator on the features of a probe method."""

    extractor: BaseProbeMethod

    @property
    @override
    def has_epochs(self) -> bool:
        return False

    @override
    def cache_features(self, scans: Scans) -> None:
        self.extractor.cache_features(scans)
