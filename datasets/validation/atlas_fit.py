"""Validation of an atlas's geometry against the scans, without a reference cohort.

In a brain, an ROI's strongest partial correlations are with the ROIs next to it and to its mirror
image. Under a wrong atlas or ROI order, those partners appear to be far away.
"""

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.atlases.catalogue import NAMED_ATLASES
from bench.datasets.atlases.geometry import resolve_geometry
from bench.datasets.cohort import Cohort
from bench.datasets.identity.fingerprinting import (
    compute_correlations,
    compute_profiles,
    select_evenly,
)
from bench.datasets.scans import Scans
from bench.datasets.validation.roi_order import iter_common_permutations

PARTNER_COUNT = 4  # the strongest connections of each ROI
MIN_ROI_COUNT, MAX_SCAN_COUNT = 30, 32
# Limits of brain-like connectivity; see `_has_local_structure`.
MIN_RELIABILITY, MIN_SCALED_CONCENTRATION, MIN_DECLINE, MAX_DECLINE = 0.3, 3, 0.08, 0.8
# Limit of `compute_partner_rank`. Noise, and ROIs too few to have close neighbours, raise it.
MAX_RANK, NOISE_ALLOWANCE, SPARSITY_ALLOWANCE, DENSE_ROI_COUNT = 0.24, 0.2, 0.3, 100
# A common reordering is the cause if it lowers the rank by this difference and this factor.
MIN_REORDERING_GAIN, MIN_REORDERING_RATIO = 0.08, 1.5


def check_atlas_matches_scans(cohort: Cohort) -> None:
    """Raise `BenchError` if the scans of `cohort` contradict the geometry of its atlas.

    Nothing is rejected with one scan, with few ROIs, or without brain-like connectivity. A named
    atlas is downloaded if it is not in the cache.
    """
    if len(cohort) < 2 or cohort.scans.rois < MIN_ROI_COUNT:
        return
    pearson, partial = compute_half_means(cohort.scans)
    is_covered = partial.any(axis=2).all(axis=0)
    pearson, partial = (means[:, is_covered][:, :, is_covered] for means in (pearson, partial))
    if is_covered.sum() < MIN_ROI_COUNT or not _has_local_structure(pearson, partial):
        return
    centres = np.array(resolve_geometry(cohort.atlas).centres)
    partners = np.argsort(-partial.sum(axis=0))[:, :PARTNER_COUNT]
    rank = compute_partner_rank(partners, centres[is_covered])
    max_rank = (
        MAX_RANK
        + NOISE_ALLOWANCE * (1 - _compute_reliability(partial)) ** 2
        + SPARSITY_ALLOWANCE * max(0, 1 - len(partners) / DENSE_ROI_COUNT)
    )
    if rank < MIN_REORDERING_GAIN:
        return
    best_rank, best_order = min(
        (compute_partner_rank(partners, centres[indices][is_covered]), description)
        for description, order in iter_common_permutations(len(centres))
        for indices in (order, np.argsort(order))
    )
    if best_rank < min(rank - MIN_REORDERING_GAIN, rank / MIN_REORDERING_RATIO, max_rank):
        cause = f"They fit if the scans or the atlas have their ROIs {best_order}"
    elif rank > max_rank:
        cause = _describe_likely_cause(cohort.atlas.name)
    else:
        return
    raise BenchError(
        f"The scans of {cohort.name} contradict the atlas{f' {cohort.atlas.name}'.rstrip()}: an "
        "ROI should correlate most with its neighbours and its mirror image, but on average "
        f"{rank:.0%} of the ROIs are nearer than its strongest partners (about 5% with the right "
        f"atlas, 50% by chance). {cause}. Pass the atlas that the scans were extracted with as "
        f"{format_option('atlas')}, with its ROIs in the order of the columns."
    )


def compute_half_means(scans: Scans) -> tuple[Array, Array]:
    """Return the mean Pearson and partial correlations in two disjoint samples of `scans`.

    Each array is 2 × ROIs × ROIs, with zeros on the diagonal.
    """
    sample = [scans.series[index] for index in select_evenly(len(scans), MAX_SCAN_COUNT)]
    roi_indices, (rows, columns) = np.arange(scans.rois), np.triu_indices(scans.rois, 1)
    means = np.zeros((2, 2, scans.rois, scans.rois))
    for half in (0, 1):
        arguments = sample[half::2], scans.has_series, roi_indices
        means[0, half, rows, columns] = compute_correlations(*arguments).mean(axis=0)[rows, columns]
        means[1, half, rows, columns] = compute_profiles(*arguments).mean(axis=0)
    return means[0] + means[0].mT, means[1] + means[1].mT


def compute_partner_rank(partners: Array, centres: Array) -> float:
    """Return the mean fraction of ROIs that are nearer to an ROI than one of its `partners` is.

    `partners` has ROI indices, ROIs × `PARTNER_COUNT`. The hemispheres are superimposed.
    """
    from scipy.spatial.distance import cdist

    mirrored = np.column_stack([np.abs(centres[:, 0]), centres[:, 1:]])
    distances = cdist(mirrored, mirrored)
    np.fill_diagonal(distances, np.inf)
    partner_distances = np.take_along_axis(distances, partners, axis=1)
    return float(np.mean(distances[:, None, :] < partner_distances[:, :, None]))


def _has_local_structure(pearson: Array, partial: Array) -> bool:
    """Return whether each ROI has a few reproducible partners of graded strength, as in a brain.

    Noise is not reproducible, latent factors spread over all ROIs, and the members of a simulated
    module correlate equally. Partners are ranked in one half of the scans, and measured in the
    other.
    """
    if _compute_reliability(partial) < MIN_RELIABILITY:
        return False
    partners, shared_variance = np.argsort(-partial[0])[:, :PARTNER_COUNT], partial.prod(axis=0)
    concentration = np.take_along_axis(shared_variance, partners, 1).sum() / shared_variance.sum()
    ranked = np.take_along_axis(pearson[1], np.argsort(-pearson[0]), 1).mean(axis=0)
    decline = (ranked[0] - ranked[2]) / (ranked[0] - np.median(ranked))
    return bool(
        concentration * np.sqrt(len(partners)) > MIN_SCALED_CONCENTRATION
        and MIN_DECLINE < decline < MAX_DECLINE
    )


def _compute_reliability(half_means: Array) -> float:
    return float(np.corrcoef(half_means.reshape(2, -1))[0, 1])


def _describe_likely_cause(atlas_name: str) -> str:
    cause = "The scans may be on another atlas of this size, or have their ROIs in another order"
    if atlas_name and (other_order := NAMED_ATLASES[atlas_name].other_order_name):
        return f"{cause}, such as that of {other_order}"
    return cause
