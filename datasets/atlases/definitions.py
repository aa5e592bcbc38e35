"""Label images as atlases, and the matching of ROIs between two cohorts on one atlas."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.atlases.catalogue import NAMED_ATLASES, find_named_atlas, identify_aal
from bench.datasets.atlases.fetching import load_extraction_image
from bench.datasets.atlases.geometry import (
    encode_voxels,
    has_geometry,
    resolve_geometry,
    select_atlas_rois,
)
from bench.datasets.atlases.label_images import compute_centres, is_atlas_table, load_label_image
from bench.datasets.atlases.roi_names import (
    are_column_indices,
    are_plain_numbers,
    argsort_by_number,
    have_common_roi,
    is_out_of_order,
    make_roi_mismatch_error,
    match_columns,
)
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.paths import expand_user_path

MAX_CENTROID_DISTANCE_MM = 10  # the median distance between two atlases' centres of one ROI


def load_atlas_image(source: str) -> Any:
    """Load the label image at the path `source`, or that of the atlas with this name."""
    if named_atlas := find_named_atlas(source):
        return load_extraction_image(named_atlas)
    if is_atlas_table(Path(source)):
        raise BenchError(
            f"Extracting signals from images needs a label image, but {source} is a table. Pass "
            f"the image as {format_option('atlas')}, and the table as "
            f"{format_option('atlas_labels')}."
        )
    return load_label_image(expand_user_path(source), source)


def extract_atlas(image: Any) -> Atlas:
    """Return the codes in the label `image`, and each region's centre of mass and voxels."""
    codes, centres = compute_centres(image)
    return identify_aal(
        Atlas(codes=codes, centres=centres, voxels=encode_voxels(image, np.array(codes, int)))
    )


def reorder_rois(cohort: Cohort, atlas: Atlas, roi_count: int) -> Cohort:
    """Return `cohort` with its ROIs in the order of `atlas`, keeping full series and matrices.

    Parameters
    ----------
    cohort : Cohort
    atlas : Atlas
        The expected ROIs. It may be empty.
    roi_count : int
        The expected number of ROIs.

    Raises
    ------
    BenchError
        If the ROIs differ. The message is a predicate, to which the caller adds the subject.
    """
    order = match_rois(cohort.atlas, cohort.scans.rois, atlas, roi_count)
    if order == list(range(roi_count)):
        return cohort
    return replace(cohort, scans=cohort.scans.select_rois(order), atlas=atlas)


def match_rois(actual: Atlas, actual_count: int, expected: Atlas, expected_count: int) -> list[int]:
    """Return the index in `actual` of each ROI of `expected`, or raise as `reorder_rois` does."""
    if actual_count != expected_count:
        raise BenchError(f"has {actual_count} ROIs, not {expected_count}")
    if actual.name and expected.name and actual.name != expected.name:
        raise BenchError(f"is on {actual.name}, not {expected.name}")
    if actual.codes != expected.codes and any(map(_has_unresolved_codes, (actual, expected))):
        actual, expected = (
            resolve_geometry(atlas) if atlas.name else atlas for atlas in (actual, expected)
        )
    order = compute_roi_order(actual, expected) or list(range(expected_count))
    if has_geometry(actual) and has_geometry(expected):
        _check_locations(select_atlas_rois(actual, order), expected)
    return order


def _has_unresolved_codes(atlas: Atlas) -> bool:
    """Return whether only the downloaded table of a named `atlas` can tell its ROIs' codes."""
    return bool(atlas.name) and not are_plain_numbers(atlas.codes)


def _check_locations(actual: Atlas, expected: Atlas) -> None:
    """Raise `BenchError` unless each ROI of `actual` lies where that of `expected` does."""
    if actual.name and actual.name == expected.name:
        return
    for named, other in ((actual, expected), (expected, actual)):
        # Landmarks need no download.
        if other.centres and named.name and not (named.centres or _has_unresolved_codes(named)):
            definition = NAMED_ATLASES[named.name]
            if displacement := definition.describe_displacement(named.codes, other.centres):
                raise BenchError(f"has other ROIs than expected: {displacement}")
            if not set(map(str, definition.landmarks)).isdisjoint(named.codes):
                return
    centres = [atlas.centres or resolve_geometry(atlas).centres for atlas in (actual, expected)]
    distance = np.median(np.linalg.norm(np.subtract(*centres), axis=1))
    if distance > MAX_CENTROID_DISTANCE_MM:
        raise BenchError(f"has ROIs that lie {distance:.0f} mm from those expected")


def compute_roi_order(actual: Atlas, expected: Atlas) -> list[int] | None:
    """Return the index in `actual` of each ROI of `expected`, or None to match them by position.

    Raises `BenchError`, as `reorder_rois` does, if the atlases have different ROIs.
    """
    # Names come first: the codes of a table, unlike its names, may be mere row numbers.
    candidates = product((actual.names, actual.codes), (expected.names, expected.codes))
    for actual_names, expected_names in candidates:
        order = match_columns(actual_names, expected_names)
        if order is not None:
            return order
    actual_names, expected_names = actual.names or actual.codes, expected.names or expected.codes
    if not actual_names:
        return None
    if not expected_names:
        if is_out_of_order(actual_names):
            raise BenchError(
                f"has its ROIs in the order {format_truncated_list(actual_names, 3)}, and the "
                "expected order was not recorded; put the columns in numeric order, or fit the "
                "model again"
            )
        return None
    if not (_is_positional(actual, expected) or _is_positional(expected, actual)):
        raise make_roi_mismatch_error(actual_names, expected_names)
    # Match by position, after sorting the columns of each atlas by their numbers.
    actual_order = argsort_by_number(actual_names)
    return [actual_order[rank] for rank in np.argsort(argsort_by_number(expected_names))]


def _is_positional(atlas: Atlas, other: Atlas) -> bool:
    """Return whether the numbers of `atlas` are not comparable with the ROI labels of `other`."""
    if atlas.names and not are_plain_numbers(atlas.names):
        return False
    codes = atlas.codes or atlas.names
    other_has_names = bool(other.names) and not are_plain_numbers(other.names)
    if has_geometry(atlas):  # the codes come from a label image
        return other_has_names or has_geometry(other) or are_column_indices(other.codes)
    if not are_column_indices(codes):
        return False
    # 1, 2, 3 may be atlas codes, whereas 0, 1, 2 and V1, V2, V3 are default column names.
    are_default_names = "0" in codes or not codes[0].isdecimal()
    return other_has_names or (are_default_names and not have_common_roi(codes, other.codes))
