"""Linear baseline on tangent-space connectivity."""

from typing import override

import numpy as np

from bench.core.arrays import Array
from bench.core.threads import map_threaded
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.matrices import stack_upper_triangles
from bench.methods.features.tangent import TangentSpace, compute_mean_log, iter_correlation_factors
from bench.methods.probe.base import BaseConnectivityMethod
from bench.methods.probe.tangent import TangentSpaceMixin


class TangentLR(TangentSpaceMixin, BaseConnectivityMethod):
    """Linear probe on the tangent vectors of shrunk correlation matrices."""

    name, title = "tangent-lr", "Tangent LR"
    citation = "Varoquaux et al., MICCAI 2010; Dadi et al., NeuroImage 192, 2019"
    departures = (
        "The reference point is the log-Euclidean mean, which has a closed form, and shrinkage is "
        "fixed. nilearn uses the geometric mean and Ledoit-Wolf shrinkage.",
    )

    shrinkage = setting(0.3, "shrinkage of correlations toward the identity", low=0.001, high=1)
    space = {"shrinkage": [0.1, 0.3, 0.5]}
    is_parameter_free = True

    @override
    def pretrain(self, scans: Scans) -> None:
        self.fit_references(scans)

    @override
    def compute_mean_log(self, scans: Scans) -> Array:
        views = ([factor] for factor in iter_correlation_factors(scans, self.shrinkage))
        return np.asarray(compute_mean_log(views, self.shrinkage)[0])

    @override
    def compute_tangent_features(self, scans: Scans, whitening: Array) -> Array:
        space = TangentSpace(whitening, self.shrinkage)
        logs = map_threaded(space.compute_log, iter_correlation_factors(scans, self.shrinkage))
        return stack_upper_triangles(logs, len(scans), scans.rois)
