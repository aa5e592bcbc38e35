"""Matching of the columns of a cohort's files to the ROIs of the atlas that the user gives."""

from dataclasses import replace

import numpy as np

from bench.core.errors import BenchError, format_truncated_list
from bench.datasets.atlases.catalogue import (
    NAMED_ATLASES,
    SCHAEFER_NAME_PATTERN,
    YEO_NETWORKS,
    identify_aal,
)
from bench.datasets.atlases.definitions import compute_roi_order
from bench.datasets.atlases.geometry import select_atlas_rois
from bench.datasets.atlases.roi_names import (
    are_consecutive_numbers,
    are_plain_numbers,
    argsort_by_number,
    find_columns,
    find_misplaced_names,
)
from bench.datasets.cohort import Atlas

# Schaefer's parcels are sorted by hemisphere, and then by these networks.
SCHAEFER_NETWORKS = (*YEO_NETWORKS, "TempPar")
# At 700 parcels or more, the 7-network order ends in up to two parcels of another network.
SCHAEFER_UNSORTED_COUNT = 2


def make_header_atlas(header: tuple[str, ...]) -> Atlas:
    """Build an atlas from `header`. Numeric labels are used as codes only, not as names."""
    return identify_aal(Atlas(names=() if are_plain_numbers(header) else header, codes=header))


def align_atlas(atlas: Atlas, header: tuple[str, ...], roi_count: int) -> tuple[Atlas, list[int]]:
    """Match `roi_count` columns to the ROIs of `atlas`, by name, by code or else by position.

    Parameters
    ----------
    atlas : Atlas
    header : tuple of str
        The column names; empty if the files have none. They may be a subset of the ROIs.
    roi_count : int
        The number of columns.

    Returns
    -------
    column_atlas : Atlas
        The ROIs in column order.
    indices : list of int
        The index in `atlas` of each column.

    Raises
    ------
    BenchError
        If the columns are not ROIs of `atlas`.
    """
    if _has_schaefer_names(atlas, header) and not _is_in_schaefer_order(atlas, header):
        # Only the atlas's table can tell the codes, so `resolve_geometry` matches these by name.
        return Atlas(header, header, name=atlas.name), list(range(roi_count))
    indices = _find_labelled_rois(atlas, header)
    if indices is None:
        atlas_size = len(atlas.names or atlas.codes)
        if atlas_size != roi_count:
            description = f"the atlas {atlas.name}".strip()
            hint = "; pass their own atlas"
            if roi_count < atlas_size:
                hint += ", or give them a header of this atlas's ROI names or codes"
            raise BenchError(
                f"{description} has {atlas_size} ROIs, but the scans have {roi_count}{hint}"
            )
        indices = _match_by_position(atlas, header) if header else list(range(roi_count))
    column_atlas = select_atlas_rois(atlas, indices)
    if not (atlas.names or are_plain_numbers(header)):
        column_atlas = replace(column_atlas, names=header)
    return column_atlas, indices


def _find_labelled_rois(atlas: Atlas, header: tuple[str, ...]) -> list[int] | None:
    """Return the index in `atlas` of each name or code in `header`, or None if any is absent."""
    # Columns numbered 1 to 116 are not the first 116 ROIs of a larger atlas.
    if are_consecutive_numbers(header) and len(header) != len(atlas.codes):
        return None
    header_atlas = make_header_atlas(header)
    for available in (atlas.names, atlas.codes):
        for requested in (header_atlas.names, header_atlas.codes):
            if indices := find_columns(available, requested):
                return indices
    return None


def _match_by_position(atlas: Atlas, header: tuple[str, ...]) -> list[int]:
    """Match as many columns as ROIs, unless their labels show that they do not correspond."""
    header_atlas = make_header_atlas(header)
    is_schaefer = all(map(SCHAEFER_NAME_PATTERN.fullmatch, header))
    if atlas.name and (header_atlas.name or (is_schaefer and not _get_schaefer_order(atlas))):
        raise BenchError(
            f"the scans' header does not match the atlas {atlas.name}: {header[0]} is an ROI of "
            f"{header_atlas.name or 'Schaefer'}"
        )
    try:
        order = compute_roi_order(header_atlas, atlas) or argsort_by_number(header)
    except BenchError as error:
        # The codes of a table may be row numbers, and its names synonyms for the header's.
        has_codes = atlas.voxels or atlas.name
        if has_codes and are_plain_numbers(header):
            raise BenchError(f"the scans' header does not match the atlas: it {error}") from None
        if misplaced_names := find_misplaced_names(header, atlas.names or header):
            raise BenchError(
                f"the scans' header does not match the atlas: it {error}, and has "
                f"{format_truncated_list(misplaced_names, 3)} at other positions"
            ) from None
        order = argsort_by_number(header)
    return [int(index) for index in np.argsort(order)]


def _get_schaefer_order(atlas: Atlas) -> str:
    return NAMED_ATLASES[atlas.name].schaefer_order if atlas.name else ""


def _has_schaefer_names(atlas: Atlas, header: tuple[str, ...]) -> bool:
    """Return whether `atlas` is Schaefer's by name, and `header` has ROI names of that atlas."""
    order = _get_schaefer_order(atlas)
    matches = [match for name in header if (match := SCHAEFER_NAME_PATTERN.fullmatch(name))]
    if not order or atlas.names or not header or len(matches) < len(header):
        return False
    # Without a prefix, only the 17-network order has networks such as SomMotA.
    has_subnetworks = any(match["network"] not in YEO_NETWORKS for match in matches)
    header_order = matches[0]["order"] or ("17" if has_subnetworks else "7")
    if header_order != order:
        raise BenchError(
            f"the scans' header has the {header_order}-network order ({header[0]}), so their "
            f"atlas is {NAMED_ATLASES[atlas.name].other_order_name}, not {atlas.name}"
        )
    # Every size has a parcel LH_Vis_1, so a smaller atlas's names are no subset of this one.
    return len(atlas.codes) - 100 < len(header) <= len(atlas.codes)


def _is_in_schaefer_order(atlas: Atlas, header: tuple[str, ...]) -> bool:
    """Return whether `header` names every parcel of `atlas`, sorted by hemisphere and network."""
    sort_keys = [
        (match["hemisphere"], [*map(match["network"].startswith, SCHAEFER_NETWORKS)].index(True))
        for name in header[:-SCHAEFER_UNSORTED_COUNT]
        if (match := SCHAEFER_NAME_PATTERN.fullmatch(name))
    ]
    return len(header) == len(atlas.codes) and sort_keys == sorted(sort_keys)
