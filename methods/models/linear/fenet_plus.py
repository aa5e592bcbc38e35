"""FENet+: tangent-space connectivity of the broadband signal and of temporal frequency bands."""

import math
from collections.abc import Iterator
from typing import ClassVar, override

import numpy as np

from bench.core.arrays import Array
from bench.core.threads import map_threaded
from bench.datasets.scans import Scans
from bench.methods.base import Family, setting
from bench.methods.features.cache import InputType, iter_per_scan
from bench.methods.features.covariates import encode_covariates, fit_covariate_encoding
from bench.methods.features.graphs import standardize_signals
from bench.methods.features.matrices import stack_upper_triangles
from bench.methods.features.spectra import TEMPORAL_BANDS, compute_temporal_masks
from bench.methods.features.tangent import (
    TangentSpace,
    compute_correlation_factor,
    compute_mean_log,
    iter_correlation_factors,
)
from bench.methods.probe.base import BaseConnectivityMethod
from bench.methods.probe.tangent import TangentSpaceMixin

MIN_VIEW_NORM = 1e-12  # below it, a band of a standardized ROI has only rounding errors


def compute_view_factors(
    signals: Array, normalize_volumes: bool, shrinkage: float, tr: float | None
) -> dict[str, Array]:
    """Compute the correlation factor of the broadband signal and, given `tr`, of each band."""
    x = standardize_signals(signals)
    if normalize_volumes:  # a volume with head motion has a large norm, and would dominate
        x /= np.linalg.norm(x, axis=0).clip(1e-12)
    views = {"broadband": x}
    if tr:
        masks = compute_temporal_masks(len(signals), np.array([tr]))
        masks[..., 0] = False  # the DC component
        filtered = np.fft.irfft(np.fft.rfft(x) * masks, len(signals))
        views |= zip(TEMPORAL_BANDS, filtered, strict=True)
    return {
        name: compute_correlation_factor(rows, shrinkage, MIN_VIEW_NORM)
        for name, rows in views.items()
    }


class FENetPlus(TangentSpaceMixin, BaseConnectivityMethod):
    """Linear probe on tangent vectors that are averaged over frequency views."""

    name, title = "fenet-plus", "FENet+"
    family: ClassVar[Family] = "self-supervised"
    citation = "This project's own method"
    departures = (
        "Unlike FENet, it uses temporal frequencies instead of graph frequencies, and has no "
        "encoder. Each view's tangent-space reference is estimated from unlabelled scans.",
        "Without a TR the frequency bands are omitted, and the result is marked.",
    )

    level = setting(True, "normalise each volume to unit norm")
    bands = setting(True, "add a view for each of three temporal frequency bands")
    learn_reference = setting(True, "whiten each view by its mean over the unlabelled scans")
    shrinkage = setting(0.4, "shrinkage of correlations toward the identity", low=0.001, high=1)
    covariates = setting(False, "add site, age and sex as predictors", late=True)

    reduced = {"tr": {"bands": False}, "series": {"bands": False, "level": False}}
    space = {"shrinkage": [0.2, 0.4, 0.7], "level": [True, False]}
    is_parameter_free = True

    @property
    @override
    def needs(self) -> set[str]:
        needs = set()
        if self.bands:
            needs.add("tr")
        if self.covariates:
            needs.add("covariates")
        return needs

    @property
    @override
    def reads(self) -> InputType:
        return "series" if self.level or self.bands else "connectivity"

    def iter_view_factors(self, scans: Scans) -> Iterator[list[Array]]:
        """Yield the correlation factors of all views, one scan at a time."""
        if self.reads == "connectivity":
            return ([factor] for factor in iter_correlation_factors(scans, self.shrinkage))
        trs = scans.tr.tolist() if self.bands else [None] * len(scans)
        results = iter_per_scan(
            compute_view_factors, scans, self.level, self.shrinkage, reads="series", scan_args=trs
        )
        return (list(factors.values()) for factors in results)

    @override
    def pretrain(self, scans: Scans) -> None:
        self.fit_references(scans)
        self.set_state_group("covariates", fit_covariate_encoding(scans))

    @override
    def compute_mean_log(self, scans: Scans) -> Array:
        """Compute the mean logarithm of each view, views × ROIs × ROIs."""
        if self.learn_reference:
            return compute_mean_log(self.iter_view_factors(scans), self.shrinkage)
        view_count = 1 + len(TEMPORAL_BANDS) if self.bands else 1
        return np.zeros((view_count, scans.rois, scans.rois))  # the logarithm of the identity

    @override
    def compute_tangent_features(self, scans: Scans, whitening: Array) -> Array:
        """Average the tangent vectors over the views."""
        spaces = [TangentSpace(view_whitening, self.shrinkage) for view_whitening in whitening]

        def average_views(factors: list[Array]) -> Array:
            logarithms = [space.compute_log(f) for space, f in zip(spaces, factors, strict=True)]
            return np.asarray(np.mean(logarithms, axis=0))

        return stack_upper_triangles(
            map_threaded(average_views, self.iter_view_factors(scans)), len(scans), scans.rois
        )

    @override
    def extract_features(self, scans: Scans) -> Array:
        """Concatenate the connectivity features and any covariates."""
        connectivity = super().extract_features(scans)
        if not self.covariates:
            return connectivity
        covariates = encode_covariates(
            scans, self.get_state_group("covariates"), include_motion=False
        )
        return np.concatenate([connectivity, covariates], axis=1)

    @override
    def get_feature_groups(self, scans: Scans) -> list[Array]:
        """Put the covariates in a separate group, which is calibrated on its held-out scores."""
        features, pair_count = self.get_corrected_features(scans), math.comb(scans.rois, 2)
        if not self.covariates:
            return [features]
        return [features[:, :pair_count], features[:, pair_count:]]
