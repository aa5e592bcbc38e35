"""Tangent-space features with one reference point per cohort."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import ClassVar, override

import numpy as np

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.features.cache import compute_content_key, compute_per_cohort
from bench.methods.features.matrices import compute_whitening
from bench.methods.features.sources import (
    PRIMARY_SOURCE,
    apply_per_source,
    shrink_primary_mean,
    split_by_source,
)
from bench.methods.probe.base import BaseProbeMethod


class TangentSpaceMixin(BaseProbeMethod):
    """Mixin for probes on tangent vectors.

    A subclass implements `compute_mean_log` and `compute_tangent_features`, and calls
    `fit_references` in `pretrain`.
    """

    # Without trained parameters, the features of a borrowed cohort are the same in every fold.
    is_parameter_free: ClassVar[bool] = False

    def compute_mean_log(self, scans: Scans) -> Array:
        """Compute the mean matrix logarithm over `scans`, … × ROIs × ROIs."""
        raise NotImplementedError

    def compute_tangent_features(self, scans: Scans, whitening: Array) -> Array:
        """Compute scans × ROI pairs, at the reference point of `whitening`."""
        raise NotImplementedError

    @cached_property
    def other_whitenings(self) -> dict[int, Array]:
        """Whitening matrices of the borrowed cohorts, by source.

        They are not in `state`, since a stored model applies to scans like the primary cohort's.
        """
        return {}

    def fit_references(self, scans: Scans) -> None:
        """Set each cohort's reference point to the log-Euclidean mean of its scans."""
        means = {
            source: self._call_cached(
                source, cohort, partial(self.compute_mean_log, cohort), "mean"
            )
            for source, cohort in split_by_source(scans).items()
        }
        self.state["whitening"] = compute_whitening(shrink_primary_mean(means, scans))
        self.other_whitenings = {
            source: compute_whitening(means[source]) for source in means.keys() - {PRIMARY_SOURCE}
        }

    @override
    def extract_features(self, scans: Scans) -> Array:
        return apply_per_source(self._extract_source_features, scans)

    def _extract_source_features(self, source: int, scans: Scans) -> Array:
        whitening = self.other_whitenings.get(source, np.asarray(self.state["whitening"]))
        function = partial(self.compute_tangent_features, scans, whitening)
        return self._call_cached(source, scans, function, compute_content_key(whitening))

    def _call_cached(
        self, source: int, scans: Scans, function: Callable[[], Array], key: Hashable
    ) -> Array:
        """Call `function`, and cache its result under `key` if it is the same in every fold."""
        if source == PRIMARY_SOURCE or not self.is_parameter_free:
            return function()
        method_key = (type(self), *self.settings.items())
        return compute_per_cohort(function, scans, method_key, key)
