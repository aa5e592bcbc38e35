"""Linear probes on A-GCL's ALFF node features, with and without ROI identity.

They test whether the features explain why A-GCL scores at chance.
"""

from typing import override

from bench import Scans
from bench.core.arrays import Array
from bench.methods.models.self_supervised.agcl import compute_alff
from bench.methods.probe.base import BaseProbeMethod


class RoiAlff(BaseProbeMethod):
    """Linear probe on the ALFF features of all ROIs, in atlas order."""

    title = "ALFF per ROI"
    family = "reference"

    @property
    @override
    def has_pooled_features(self) -> bool:
        return True

    @override
    def extract_features(self, scans: Scans) -> Array:
        return compute_alff(scans).flatten(1).numpy()


class SortedAlff(RoiAlff):
    """Linear probe on ALFF features sorted across ROIs, which removes ROI identity."""

    title = "ALFF sorted across ROIs"

    @override
    def extract_features(self, scans: Scans) -> Array:
        return compute_alff(scans).sort(dim=1).values.flatten(1).numpy()
