"""Linear baseline on Pearson connectivity."""

from typing import override

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.features.cache import iter_per_scan
from bench.methods.features.graphs import wrap_correlation
from bench.methods.features.matrices import stack_upper_triangles
from bench.methods.probe.base import BaseConnectivityMethod


class CorrelationLR(BaseConnectivityMethod):
    """Linear probe on the Pearson correlations between ROIs."""

    name, title = "correlation-lr", "Correlation LR"
    citation = "A linear model of the Pearson correlations between ROIs"

    @override
    def extract_features(self, scans: Scans) -> Array:
        results = iter_per_scan(wrap_correlation, scans, reads=self.reads)
        matrices = (result["r"] for result in results)
        return stack_upper_triangles(matrices, len(scans), scans.rois)
