"""The linear map between two atlases, from the overlap of their ROIs."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.hashing import compute_hash
from bench.core.threads import limit_blas_threads
from bench.datasets.atlases.definitions import match_rois
from bench.datasets.atlases.geometry import get_voxel_labels, has_geometry, resolve_geometry
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.scans import FIELD_DEFAULTS, Scans

MIN_ROI_OVERLAP = 0.2  # the fraction of an ROI's voxels that the other atlas must contain
MIN_COVERAGE = 0.5  # the fraction of each atlas's ROIs that must be covered


@dataclass(frozen=True, eq=False)
class AtlasMap:
    """Correspondence between the ROIs of a source atlas and a target atlas.

    Attributes
    ----------
    overlap : ndarray of int, shape (source ROIs, target ROIs)
        The number of shared voxels. The row or column of an uncovered ROI is zero.
    is_same_atlas : bool
        Whether both atlases have the same ROIs. `overlap` is then a permutation matrix.
    """

    overlap: Array
    is_same_atlas: bool = False

    @cached_property
    def operator(self) -> Array:
        """`overlap`, divided by the square roots of its row and column sums."""
        sums = np.outer(self.overlap.sum(axis=1), self.overlap.sum(axis=0))
        return np.asarray(self.overlap / np.sqrt(sums.clip(1)))

    @property
    def content_hash(self) -> str:
        """A hash of `overlap`."""
        return compute_hash(self.overlap.shape, self.overlap.astype("<i8").tobytes())

    def invert(self) -> AtlasMap:
        """Return the map from the target atlas to the source atlas."""
        return replace(self, overlap=self.overlap.T)

    def describe_coverage(self, source_name: str, target_name: str) -> str:
        """Describe how many ROIs of each atlas the other covers."""
        source, target = self.overlap.any(axis=1), self.overlap.any(axis=0)
        return (
            f"{source.sum()} of the {len(source)} ROIs of {source_name} and {target.sum()} of "
            f"the {len(target)} ROIs of {target_name}"
        )

    def map_matrices(self, matrices: Array) -> Array:
        """Map symmetric `matrices` M, … × ROIs × ROIs, to QᵀMQ, where Q is `operator`."""
        operator = self.operator.astype(matrices.dtype)
        return np.asarray(operator.T @ matrices @ operator)

    def map_edges(self, edges: Array) -> Array:
        """Map values of ROI pairs, … × pairs in the order of the upper triangle."""
        source_count, target_count = self.overlap.shape
        upper = np.zeros((*edges.shape[:-1], source_count, source_count), edges.dtype)
        upper[..., *np.triu_indices(source_count, 1)] = edges
        return self.map_matrices(upper + upper.mT)[..., *np.triu_indices(target_count, 1)]

    @limit_blas_threads()
    def map_scans(self, scans: Scans) -> Scans:
        """Estimate each target ROI as the overlap-weighted mean of standardized source ROIs."""
        weights = self.overlap / self.overlap.sum(axis=0).clip(1)
        roi_count = weights.shape[1]
        columns = {name: getattr(scans, name) for name in FIELD_DEFAULTS}
        if scans.has_series:
            series = [(_standardize(scan) @ weights).astype(np.float32) for scan in scans.series]
            return Scans.from_series(series, scans.points, roi_count, **columns)
        matrices = (_normalize(weights.T @ matrix @ weights) for matrix in scans.series)
        return Scans.from_matrices(matrices, roi_count, **columns)

    def map_cohort(self, cohort: Cohort, atlas: Atlas) -> Cohort:
        """Return `cohort` on the target `atlas`. On the same atlas, its ROIs are only reordered."""
        if not self.is_same_atlas:
            return replace(cohort, scans=self.map_scans(cohort.scans), atlas=atlas)
        order = self.overlap.argmax(axis=0)
        if (order == np.arange(len(order))).all():
            return cohort
        return replace(cohort, scans=cohort.scans.select_rois(order), atlas=atlas)


@lru_cache(maxsize=32)
def match_atlases(source: Atlas, source_count: int, target: Atlas, target_count: int) -> AtlasMap:
    """Return the map from `source` to `target`, whose ROI counts are given too.

    Raises
    ------
    BenchError
        If the atlases differ, and either their ROI locations are unknown or they overlap too
        little. The message is a predicate, to which the caller adds the name of the source.
    """
    can_map = has_geometry(source) and has_geometry(target)
    is_same_name = bool(source.name) and source.name == target.name
    if can_map and not (is_same_name and source_count == target_count):
        source, target = resolve_geometry(source), resolve_geometry(target)
    try:
        order = match_rois(source, source_count, target, target_count)
    except BenchError:
        if not can_map:
            raise
        return _compute_overlap(resolve_geometry(source), resolve_geometry(target))
    return AtlasMap(np.eye(source_count, dtype=int)[:, order], is_same_atlas=True)


def _compute_overlap(source: Atlas, target: Atlas) -> AtlasMap:
    counts = np.zeros((len(source.centres) + 1, len(target.centres) + 1), int)
    np.add.at(counts, (get_voxel_labels(source), get_voxel_labels(target)), 1)
    overlap = counts[1:, 1:]  # index 0 is the background
    is_source_covered = overlap.sum(axis=1) > MIN_ROI_OVERLAP * counts[1:].sum(axis=1)
    is_target_covered = overlap.sum(axis=0) > MIN_ROI_OVERLAP * counts[:, 1:].sum(axis=0)
    atlas_map = AtlasMap(overlap * np.outer(is_source_covered, is_target_covered))
    if min(atlas_map.overlap.any(axis=axis).mean() for axis in (0, 1)) < MIN_COVERAGE:
        raise BenchError(
            f"overlaps too little for a map, which would cover "
            f"{atlas_map.describe_coverage('its atlas', 'the other')}, and needs "
            f"{MIN_COVERAGE:.0%} of each; check that both are in MNI millimetres"
        )
    return atlas_map


def _standardize(series: Array) -> Array:
    centered = series - series.mean(axis=0, dtype=np.float64)
    return np.asarray(centered / np.where(np.ptp(series, axis=0) > 0, centered.std(axis=0), np.inf))


def _normalize(covariance: Array) -> Array:
    """Convert `covariance` to correlations. An uncovered ROI has 0 with every other."""
    deviations = np.sqrt(covariance.diagonal().clip(1e-12))
    correlations = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(correlations, 1)
    return np.asarray(correlations)
