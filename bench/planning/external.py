"""External validation on another atlas, with the fitted weights mapped to that atlas."""

from dataclasses import dataclass, replace
from typing import Self, override

from bench.core.arrays import Array
from bench.datasets.atlases.mapping import AtlasMap
from bench.datasets.scans import Scans
from bench.evaluation.configuration import Configuration
from bench.methods.base import FoldSteps, Method
from bench.methods.probe.atlas_transfer import map_method


@dataclass(frozen=True)
class MappedPredictionSteps(FoldSteps):
    """Fold steps that predict test scans from their original data, with a mapped method.

    A cohort has one atlas, so it contains the test scans in mapped form. Their IDs are the keys
    of `scan_indices`, whose values are indices into `original_scans`.
    """

    original_scans: Scans
    scan_indices: dict[str, int]
    atlas_map: AtlasMap

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @override
    def predict_proba(self, method: Method, scans: Scans) -> Array:
        scan_ids = scans.ids.tolist()
        if scan_ids[0] not in self.scan_indices:  # an inner fold of the training cohort
            return method.predict_proba(scans)
        originals = self.original_scans[[self.scan_indices[scan_id] for scan_id in scan_ids]]
        return map_method(method, self.atlas_map).predict_proba(originals)


def use_mapped_weights(
    configuration: Configuration, test_scans: Scans, atlas_map: AtlasMap
) -> Configuration:
    """Return `configuration` with a method whose weights are mapped for `test_scans`.

    `atlas_map` leads from the training atlas to that of `test_scans`.
    """
    mapped_ids = configuration.cohort.scans.ids[: len(test_scans)].tolist()
    indices = {scan_id: index for index, scan_id in enumerate(mapped_ids)}
    method = configuration.method.copy()
    method.fold_steps = MappedPredictionSteps(test_scans, indices, atlas_map)
    return replace(configuration, method=method)
