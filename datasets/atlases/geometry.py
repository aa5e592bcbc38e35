"""The centres, voxels and networks of an atlas's ROIs, on one MNI grid that all atlases share."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, make_unknown_name_error
from bench.core.options import format_option
from bench.datasets.atlases.catalogue import (
    NAMED_ATLASES,
    SCHAEFER_NAME_PATTERN,
    YEO_NETWORKS,
    find_named_atlas,
    identify_aal,
)
from bench.datasets.atlases.fetching import (
    fetch_named_atlas,
    get_atlas_path,
    is_atlas_ready,
    load_named_atlas,
    load_sphere_atlas,
)
from bench.datasets.atlases.label_images import compute_centres
from bench.datasets.atlases.roi_names import (
    are_plain_numbers,
    find_columns,
    make_roi_mismatch_error,
)
from bench.datasets.cache import get_cache_directory
from bench.datasets.cohort import Atlas

# Stored models contain labels on this grid, so it must never change.
GRID_ORIGIN_MM, GRID_SHAPE, VOXEL_SIZE_MM = (-90, -126, -72), (61, 73, 61), 3
LABEL_DTYPE = "<u2"
MAX_CENTRE_DISTANCE_MM = 25  # of a voxel from its ROI's centre, in an atlas without an image
SPHERE_RADIUS_MM = 6
# Yeo's networks cover only the cortex. An ROI with less than this fraction of its voxels in them
# belongs to `OTHER_NETWORK`.
MIN_CORTICAL_FRACTION = 0.4
OTHER_NETWORK = "Subcortical/other"


def has_geometry(atlas: Atlas) -> bool:
    """Return whether `resolve_geometry` can locate the ROIs of `atlas`, if need be by download."""
    return bool(atlas.centres or identify_aal(atlas).name)


def is_geometry_available(atlas: Atlas) -> bool:
    """Return whether `resolve_geometry` can locate the ROIs of `atlas` without a download."""
    name = identify_aal(atlas).name
    if atlas.voxels or not name:
        return bool(atlas.centres)
    return is_atlas_ready(NAMED_ATLASES[name])


def resolve_geometry(atlas: Atlas) -> Atlas:
    """Return `atlas` with its names, centres and, if it has an image, its voxels.

    A named atlas is downloaded if it is not in the cache. The ROIs stay in the order of `atlas`.
    """
    if not has_geometry(atlas):
        raise BenchError(f"The ROI locations are unknown. Pass {format_option('atlas')}.")
    if not atlas.centres or (atlas.name and not atlas.voxels):
        atlas = _resolve_named_atlas(identify_aal(atlas), get_cache_directory())
    numbers = tuple(str(number) for number in range(1, len(atlas.centres) + 1))
    return replace(atlas, names=atlas.names or atlas.codes or numbers)


def fetch_atlas(name: str, locations: Sequence[str]) -> Atlas:
    """Cache the atlas `name` from `locations`, or from its own URLs if needed, and return it."""
    definition = find_named_atlas(name)
    if definition is None:
        raise make_unknown_name_error("atlas", name, NAMED_ATLASES)
    if locations or (definition.urls and not get_atlas_path(definition).exists()):
        fetch_named_atlas(definition, locations or definition.urls)
        _resolve_named_atlas.cache_clear()
    return resolve_geometry(definition.to_atlas())


@lru_cache(maxsize=32)
def _resolve_named_atlas(atlas: Atlas, cache_directory: Path) -> Atlas:
    """Select the ROIs of `atlas` from its named atlas. `cache_directory` is only a cache key."""
    definition = NAMED_ATLASES[atlas.name]
    if definition.coordinates_file:
        complete = load_sphere_atlas(definition)
    else:
        image, roi_names = load_named_atlas(definition)
        codes, centres = compute_centres(image)
        voxels = encode_voxels(image, np.array(codes, int))
        complete = Atlas(roi_names, codes, centres, voxels=voxels, name=atlas.name)
    has_names = bool(atlas.names) and not are_plain_numbers(atlas.names)
    indices = find_columns(complete.names, atlas.names) if has_names else None
    indices = indices or find_columns(complete.codes, atlas.codes or complete.codes)
    if indices is None:
        if not complete.names:
            raise BenchError(
                f"{atlas.name} was imported without its ROI names, which the scans' header uses. "
                f"Run `bench data fetch-atlas {atlas.name}` with its image and its table of names."
            )
        mismatch = make_roi_mismatch_error(atlas.names or atlas.codes, complete.names)
        raise BenchError(f"The scans' header does not match {atlas.name}: it {mismatch}.")
    selected = select_atlas_rois(complete, indices)
    return replace(
        selected,
        names=atlas.names if has_names else selected.names,
        networks=atlas.networks or selected.networks,
    )


def select_atlas_rois(atlas: Atlas, indices: Sequence[int]) -> Atlas:
    """Return the ROIs of `atlas` at `indices`, in that order."""

    def take_items[T](items: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(items[index] for index in indices if index < len(items))

    if list(indices) == list(range(len(atlas.codes))):
        return atlas
    voxels = atlas.voxels and _encode_labels(get_voxel_labels(atlas), np.add(indices, 1))
    return replace(
        atlas,
        names=take_items(atlas.names),
        codes=take_items(atlas.codes),
        centres=take_items(atlas.centres),
        networks=take_items(atlas.networks),
        voxels=voxels,
    )


def resolve_networks(atlas: Atlas, download: bool = True) -> tuple[str, ...]:
    """Return the functional network of each ROI: the atlas's own, or else Yeo's by overlap.

    The result is empty if the atlas has neither networks nor geometry, or if `download` is false
    and a download would be needed.
    """
    if networks := _get_own_networks(atlas):
        return networks
    if not (has_geometry(atlas) if download else is_geometry_available(atlas)):
        return ()
    atlas, yeo = resolve_geometry(atlas), NAMED_ATLASES["yeo7"]
    if networks := _get_own_networks(atlas):
        return networks
    if not (download or is_atlas_ready(yeo)):
        return ()
    # Spheres and centres stand for their surroundings, not for all the grey matter nearest to them.
    labels = get_voxel_labels(atlas) if atlas.voxels else _label_nearest(atlas, SPHERE_RADIUS_MM)
    overlap = np.zeros((len(atlas.centres) + 1, len(YEO_NETWORKS) + 1))
    np.add.at(overlap, (labels, get_voxel_labels(resolve_geometry(yeo.to_atlas()))), 1)
    return tuple(
        YEO_NETWORKS[counts[1:].argmax()]
        if counts[1:].sum() > MIN_CORTICAL_FRACTION * counts.sum()
        else OTHER_NETWORK
        for counts in overlap[1:]
    )


def _get_own_networks(atlas: Atlas) -> tuple[str, ...]:
    """Return the networks of `atlas`, or those in Schaefer's ROI names if most ROIs have one."""
    matches = [SCHAEFER_NAME_PATTERN.fullmatch(name) for name in atlas.names]
    if atlas.networks or 2 * matches.count(None) >= len(matches):
        return atlas.networks
    return tuple(match["network"] if match else OTHER_NETWORK for match in matches)


def encode_voxels(image: Any, codes: Array) -> str:
    """Resample a label `image` to the grid, and encode it for `Atlas.voxels`.

    Parameters
    ----------
    image : nibabel image
        A 3-D label image in MNI space.
    codes : ndarray of shape (ROIs,)
        The label of each ROI in `image`, in column order. Other labels become background.
    """
    return _encode_labels(sample_image(image), codes)


def _encode_labels(sampled: Array, codes: Array) -> str:
    order = np.argsort(codes)
    ranks = np.searchsorted(codes[order], sampled).clip(max=len(codes) - 1)
    labels = np.where(codes[order][ranks] == sampled, order[ranks] + 1, 0)
    return base64.b85encode(zlib.compress(labels.astype(LABEL_DTYPE).tobytes())).decode()


@lru_cache(maxsize=16)
def get_voxel_labels(atlas: Atlas) -> Array:
    """Return for each voxel of the flattened grid its ROI's index plus 1, or 0 for background.

    Without an image, each grey-matter voxel belongs to the nearest centre.
    """
    if atlas.voxels:
        return np.frombuffer(zlib.decompress(base64.b85decode(atlas.voxels)), LABEL_DTYPE)
    from nilearn.datasets import load_mni152_gm_mask

    is_grey_matter = sample_image(load_mni152_gm_mask()) > 0
    return np.asarray(_label_nearest(atlas, MAX_CENTRE_DISTANCE_MM) * is_grey_matter)


def _label_nearest(atlas: Atlas, radius_mm: float) -> Array:
    """Label each voxel of the grid with the nearest centre within `radius_mm`."""
    from scipy.spatial import KDTree

    tree = KDTree(atlas.centres)
    distances, nearest = tree.query(_get_coordinates(), distance_upper_bound=radius_mm + 1)
    return np.asarray(np.where(distances <= radius_mm, nearest + 1, 0), LABEL_DTYPE)


def sample_image(image: Any) -> Array:
    """Return the value of `image` nearest to each voxel of the flattened grid; 0 outside it."""
    values = np.asanyarray(image.dataobj).squeeze()
    inverse = np.linalg.inv(image.affine)
    indices = np.floor(_get_coordinates() @ inverse[:3, :3].T + inverse[:3, 3] + 0.5).astype(int)
    is_inside = ((indices >= 0) & (indices < values.shape)).all(axis=1)
    sampled = np.zeros(len(indices), values.dtype)
    sampled[is_inside] = values[*indices[is_inside].T]
    return sampled


@cache
def _get_coordinates() -> Array:
    """Return the MNI coordinates of the grid, voxels × 3."""
    return np.asarray(np.indices(GRID_SHAPE).reshape(3, -1).T * VOXEL_SIZE_MM + GRID_ORIGIN_MM)
