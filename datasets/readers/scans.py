"""Loading of each record's time series or connectivity matrix, from a file or an array.

Some properties can only be inferred from the whole cohort: the time axis of unlabelled tables,
the unnamed non-ROI columns, and the ROI order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.core.progress import track_progress
from bench.datasets.atlases.alignment import align_atlas, make_header_atlas
from bench.datasets.atlases.catalogue import AAL, identify_aal
from bench.datasets.atlases.geometry import select_atlas_rois
from bench.datasets.atlases.roi_names import (
    are_column_indices,
    are_plain_numbers,
    is_out_of_order,
    make_roi_mismatch_error,
    match_columns,
)
from bench.datasets.cohort import Atlas
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.atlas_files import read_atlas
from bench.datasets.readers.formats.tables import AxisLabels, NumericTable
from bench.datasets.readers.images import ImageFile, is_image, read_images
from bench.datasets.readers.inference.non_rois import (
    find_shared_non_roi_columns,
    mask_empty_columns,
)
from bench.datasets.readers.inference.orientation import (
    ROI_BY_TIME,
    check_orientation,
    infer_orientations,
)
from bench.datasets.readers.matrix_cohorts import convert_matrices
from bench.datasets.readers.roi_selection import select_rois, take_rois
from bench.datasets.readers.series import (
    Series,
    extract_series,
    read_numeric_table,
    to_numeric_table,
)

MIXED_CONTENT_HINT = "a cohort must contain either series or matrices"
PARCELLATED_CIFTI_SUFFIXES = (".ptseries.nii", ".pconn.nii")
MIN_SCANS_FOR_SHARED_COLUMNS = 3  # with fewer, a pattern in all scans may be a coincidence


@dataclass(frozen=True)
class ScanFile:
    """Paths of a record's scan and of its optional confounds table."""

    record: Record
    path: Path
    confounds: Path | None = None


@dataclass(frozen=True)
class _RawScan:
    """A record's table, before its orientation or matrix type is known."""

    record: Record
    table: NumericTable
    is_image: bool = False
    array_index: int | None = None  # None for a scan with a file of its own


@dataclass
class _Scan:
    record: Record
    series: Series


def attach_files(
    raw_cohort: RawCohort, files: Sequence[ScanFile], options: CohortOptions, roi_count: int | None
) -> None:
    """Read each of `files` into its record. An invalid file is recorded as the record's problem.

    `roi_count` is the expected number of ROIs, if a model provides it.
    """
    if options.atlas:
        raw_cohort.atlas = read_atlas(options.atlas, options.atlas_labels)
    image_files = [ImageFile(file.path, file.confounds) for file in files if is_image(file.path)]
    # Parcellated files need no label image, which a table lacks and a name would download.
    has_volumes = any(
        not file.path.name.lower().endswith(PARCELLATED_CIFTI_SUFFIXES) for file in image_files
    )
    label_image = options.atlas if has_volumes else None
    image_results = iter(read_images(image_files, label_image))  # one parallel batch
    raw_scans = []
    for file in track_progress(files, "Scans read", len(files)):
        with _report_errors(file.record):
            result = next(image_results) if is_image(file.path) else read_numeric_table(file.path)
            if isinstance(result, BenchError):
                raise result
            raw_scans.append(_RawScan(file.record, result, is_image(file.path)))
    _attach_tables(raw_cohort, raw_scans, options, roi_count)
    if raw_cohort.has_series:
        images = [scan for scan in raw_scans if scan.is_image and not scan.table.is_matrix]
        _apply_header_trs(raw_cohort, images, options)
    if unused_count := sum(
        file.confounds is not None and not is_image(file.path) for file in files
    ):
        _add_note(raw_cohort, "confounds apply only to images, and are ignored", unused_count)


def attach_arrays(
    raw_cohort: RawCohort,
    arrays: Sequence[tuple[int, Record, Any]],
    roi_names: Sequence[str] | None,
    options: CohortOptions,
    roi_count: int | None = None,
) -> None:
    """Store each array in its record. An invalid array raises `BenchError`.

    Parameters
    ----------
    raw_cohort : RawCohort
        Cohort that owns the records. Its atlas, notes and problems are updated.
    arrays : sequence of (int, Record, array-like)
        Each scan's index for error messages, its record, and its array, DataFrame or table.
    roi_names : sequence of str or None
        ROI names in column order, which are matched to those of the atlas, if there is one.
    options : CohortOptions
        Loading options.
    roi_count : int, optional
        Expected number of ROIs, if a model provides it.
    """
    if options.atlas:
        raw_cohort.atlas = read_atlas(options.atlas, options.atlas_labels)
    if roi_names and options.atlas:
        try:
            raw_cohort.atlas, _ = align_atlas(raw_cohort.atlas, tuple(roi_names), len(roi_names))
        except BenchError as error:
            raise BenchError(f"`roi_names` do not match `atlas`: {error}.") from None
    elif roi_names:
        raw_cohort.atlas = identify_aal(Atlas(tuple(roi_names), tuple(roi_names)))
    raw_scans = []
    for index, record, array in arrays:
        with _report_errors(record, index):
            raw_scans.append(_RawScan(record, to_numeric_table(array), array_index=index))
    _attach_tables(raw_cohort, raw_scans, options, roi_count)


def add_problem(record: Record, problem: str) -> None:
    """Append `problem` to `record.problem`."""
    record.problem = f"{record.problem}; {problem}" if record.problem else problem


def _add_note(raw_cohort: RawCohort, note: str, scan_count: int) -> None:
    raw_cohort.notes.append(f"{note} ({scan_count:,} scan{'' if scan_count == 1 else 's'})")


@contextmanager
def _report_errors(record: Record, array_index: int | None = None) -> Iterator[None]:
    """Record a `BenchError` as a problem of `record`, or re-raise it with the `array_index`."""
    try:
        yield
    except BenchError as error:
        if array_index is not None:
            raise BenchError(f"Scan {array_index} {error}.") from None
        add_problem(record, str(error))


def _attach_tables(
    raw_cohort: RawCohort, raw_scans: list[_RawScan], options: CohortOptions, roi_count: int | None
) -> None:
    """Convert the tables to series or matrices, and store them in their records."""
    # With `only_rois`, the tables may have more ROIs than the atlas or the model.
    roi_count = None if options.only_rois else len(raw_cohort.atlas.codes) or roi_count
    raw_scans = _select_majority_content(raw_cohort, raw_scans)
    if raw_cohort.has_series:
        scans = _orient_scans(raw_cohort, raw_scans, options.orientation, roi_count)
    else:
        tables = [(scan.record, scan.table) for scan in raw_scans]
        scans = [_Scan(*pair) for pair in convert_matrices(raw_cohort, tables, options.matrices)]
    _attach_scans(raw_cohort, scans, options, roi_count)


def _select_majority_content(raw_cohort: RawCohort, raw_scans: list[_RawScan]) -> list[_RawScan]:
    """Set `has_series` by majority, and return the scans that agree. The others get a problem."""
    matrix_count = sum(scan.table.is_matrix for scan in raw_scans)
    raw_cohort.has_series = 2 * matrix_count <= len(raw_scans)
    if raw_cohort.has_series:
        problem = "is a connectivity matrix among time series"
    else:
        problem = "is not square and symmetric, unlike the other scans"
    selected = []
    for scan in raw_scans:
        if scan.table.is_matrix == raw_cohort.has_series:
            add_problem(scan.record, f"{problem}; {MIXED_CONTENT_HINT}")
        else:
            selected.append(scan)
    return selected


def _orient_scans(
    raw_cohort: RawCohort,
    raw_scans: list[_RawScan],
    declared_orientation: str | None,
    roi_count: int | None,
) -> list[_Scan]:
    """Convert the tables to time × ROI series. Return [] if the orientation is ambiguous."""
    try:
        if declared_orientation:
            orientations = [declared_orientation] * len(raw_scans)
        else:
            orientations, is_assumed = infer_orientations(
                [scan.table for scan in raw_scans], roi_count
            )
            _note_orientations(raw_cohort, raw_scans, orientations, is_assumed)
    except BenchError as error:
        raw_cohort.problems.append(str(error))
        for scan in raw_scans:
            scan.record.excluded = Exclusion(Reason.UNKNOWN_ORIENTATION)
        return []
    scans = []
    for scan, orientation in zip(raw_scans, orientations, strict=True):
        with _report_errors(scan.record, scan.array_index):
            check_orientation(scan.table, orientation)
            if scan.is_image:  # every column is an ROI of the atlas
                scans.append(_Scan(scan.record, Series(scan.table.values, scan.table.header)))
            else:
                scans.append(_Scan(scan.record, extract_series(scan.table, orientation)))
    return scans


def _note_orientations(
    raw_cohort: RawCohort, raw_scans: list[_RawScan], orientations: list[str], is_assumed: bool
) -> None:
    """Report transposed scans, and files whose orientation is only the default."""
    if transposed_count := orientations.count(ROI_BY_TIME):
        _add_note(raw_cohort, "read as ROI × time, and transposed", transposed_count)
    elif is_assumed and raw_scans[0].array_index is None:  # arrays are time × ROI by convention
        row_count, column_count = raw_scans[0].table.values.shape
        raw_cohort.notes.append(
            f"no header identifies the time axis, so the files are read as {row_count} time points "
            f"× {column_count} ROIs; {format_option('orientation', ROI_BY_TIME)} transposes them"
        )


def _apply_header_trs(
    raw_cohort: RawCohort, images: list[_RawScan], options: CohortOptions
) -> None:
    """Set each image's TR from its header, unless the manifest or `options` provide one."""
    note_counts: Counter[str] = Counter()
    for image in images:
        record, header_tr = image.record, image.table.tr
        user_tr = options.tr if options.tr and isnan(record.tr) else record.tr
        if not isnan(user_tr):
            if abs(user_tr - header_tr) > 0.01:
                note_counts[
                    f"the given TR, {user_tr:g} s, overrides the header's {header_tr:g} s"
                ] += 1
        elif isnan(header_tr):
            note_counts[f"the image header has no valid TR; set {format_option('tr')}"] += 1
        else:
            record.tr = header_tr
            note_counts[f"the TR, {header_tr:g} s, is from the image header"] += 1
    for note, scan_count in note_counts.items():
        _add_note(raw_cohort, note, scan_count)


def _attach_scans(
    raw_cohort: RawCohort, scans: list[_Scan], options: CohortOptions, roi_count: int | None
) -> None:
    """Drop non-ROI columns, align the ROI order, and store each scan's values in its record."""
    if not scans:
        return
    if raw_cohort.has_series:
        _extract_shared_code_row(scans)
    roi_indices, atlas = options.roi_indices, raw_cohort.atlas
    atlas_size = len(atlas.names or atlas.codes)
    if roi_indices and atlas_size in (0, len(roi_indices)):  # otherwise the atlas has all columns
        scans, roi_indices = _select_columns(scans, roi_indices), []
        if not scans:
            return
    elif raw_cohort.has_series:
        roi_count = roi_count or atlas_size
        _drop_shared_non_roi_columns(scans, roi_count)
        _drop_surplus_empty_columns(scans, roi_count or _get_most_common_width(scans))
    for ignored_names, scan_count in Counter(scan.series.ignored_names for scan in scans).items():
        if ignored_names:
            note = f"ignored non-ROI columns: {format_truncated_list(ignored_names, 8)}"
            _add_note(raw_cohort, note, scan_count)

    roi_names = _get_most_common_names(scans)
    _align_rois(scans, roi_names)
    width = len(roi_names) or _get_most_common_width(scans)
    if not atlas_size:
        raw_cohort.atlas = make_header_atlas(roi_names)
    elif atlas_size != width and not options.atlas:
        raw_cohort.problems.append(
            f"the list of ROI names has {atlas_size} ROIs, but the scans have {width}"
        )
    else:
        _align_to_atlas(raw_cohort, scans, roi_names, width, options)
    for scan in scans:
        if raw_cohort.has_series:
            scan.record.series = scan.series.values
        else:
            scan.record.matrix = np.ascontiguousarray(scan.series.values)
    select_rois(raw_cohort, roi_indices)


def _select_columns(scans: list[_Scan], roi_indices: Sequence[int]) -> list[_Scan]:
    """Apply `only_rois`. Empty columns count as ROIs, and the scans' widths may differ."""
    _align_rois(scans, _get_most_common_names(scans))
    selected = []
    for scan in scans:
        series = scan.series
        with _report_errors(scan.record):
            values = take_rois(series.values, roi_indices, series.is_matrix)
            names = tuple(series.names[index] for index in roi_indices) if series.names else ()
            selected.append(_Scan(scan.record, replace(series, values=values, names=names)))
    return selected


def _extract_shared_code_row(scans: list[_Scan]) -> None:
    """Treat a first row that all `scans` share as ROI codes, even above integer signals."""
    if len(scans) < 2 or not all(scan.series.may_have_code_row() for scan in scans):
        return
    first_rows = {np.sort(scan.series.values[0]).tobytes() for scan in scans}
    second_rows = {scan.series.values[1].tobytes() for scan in scans}
    if len(first_rows) == 1 and len(second_rows) > 1:
        for scan in scans:
            scan.series = scan.series.extract_code_row()


def _drop_shared_non_roi_columns(scans: list[_Scan], roi_count: int | None) -> None:
    """Drop the unnamed columns that are empty, or head motion, in every scan of one width."""
    scans_by_layout = defaultdict(list)
    for scan in scans:
        scans_by_layout[scan.series.names, scan.series.values.shape[1]].append(scan)
    for (names, width), layout_scans in scans_by_layout.items():
        if names and not are_column_indices(names):
            continue
        # One scan's empty column is an uncovered ROI if the other scans have as many columns.
        arrays = [scan.series.values for scan in scans if scan.series.values.shape[1] == width]
        columns = find_shared_non_roi_columns(arrays, include_empty=not names)
        if roi_count:
            is_confirmed = width - len(columns) == roi_count
        else:
            is_confirmed = len(arrays) >= MIN_SCANS_FOR_SHARED_COLUMNS and len(columns) < width
        if is_confirmed:
            for scan in layout_scans:
                scan.series = scan.series.drop_columns(columns)


def _drop_surplus_empty_columns(scans: list[_Scan], roi_count: int) -> None:
    """Drop the empty columns beyond `roi_count`, which a spreadsheet may add to single files."""
    for scan in scans:
        values = scan.series.values
        if not scan.series.names and values.shape[1] > roi_count:
            empty_columns = np.flatnonzero(mask_empty_columns(values)).tolist()
            if values.shape[1] - len(empty_columns) == roi_count:
                scan.series = scan.series.drop_columns(empty_columns)


def _get_most_common_width(scans: list[_Scan]) -> int:
    return int(Counter(scan.series.values.shape[1] for scan in scans).most_common(1)[0][0])


def _get_most_common_names(scans: list[_Scan]) -> AxisLabels:
    """Return the most common ROI names, preferring the order V1, V2, V10 to V1, V10, V2."""
    width = _get_most_common_width(scans)
    counts = Counter(scan.series.names for scan in scans if len(scan.series.names) == width)
    if not counts:
        return ()
    most_common = counts.most_common(1)[0][0]
    if are_plain_numbers(most_common) and is_out_of_order(most_common):
        for names in counts:
            if not is_out_of_order(names) and match_columns(names, most_common):
                return names
    return most_common


def _align_rois(scans: list[_Scan], roi_names: AxisLabels) -> None:
    """Reorder each scan's columns to `roi_names`. A scan with different ROIs gets a problem."""
    get_order = cache(lambda names: match_columns(names, roi_names))
    is_permuted = are_column_indices(roi_names) and is_out_of_order(roi_names)
    for scan in scans:
        series = scan.series
        if series.values.shape[1] != len(roi_names):  # screening reports a wrong ROI count
            continue
        if not series.names:
            if is_permuted:
                order = format_truncated_list(roi_names, 3)
                add_problem(scan.record, f"has no header, and other scans are ordered {order}")
        elif get_order(series.names) is None:
            add_problem(scan.record, str(make_roi_mismatch_error(series.names, roi_names)))
        else:
            scan.series = series.reorder_rois(get_order(series.names), roi_names)


def _align_to_atlas(
    raw_cohort: RawCohort,
    scans: list[_Scan],
    roi_names: AxisLabels,
    roi_count: int,
    options: CohortOptions,
) -> None:
    """Give the scans labelled with `roi_names` and the user's atlas the same ROI order."""
    atlas, header_atlas = raw_cohort.atlas, make_header_atlas(roi_names)
    if options.is_atlas_inherited and header_atlas.name not in ("", atlas.name):
        raw_cohort.atlas = header_atlas
        return
    try:
        raw_cohort.atlas, indices = align_atlas(atlas, roi_names, roi_count)
    except BenchError as error:
        if options.is_atlas_inherited:
            raw_cohort.atlas = header_atlas
        elif options.atlas:  # a list of ROI names may have synonyms for the same ROIs
            raw_cohort.problems.append(str(error))
        return
    # The keys of stored fits hash the columns in order. They were always sorted to a label image,
    # to "aal" and to a list of names. Any other atlas follows the columns, and changes no key.
    if atlas.voxels or (options.atlas or AAL.name).lower() == AAL.name:
        order = [int(column) for column in np.argsort(indices)]
        raw_cohort.atlas = select_atlas_rois(raw_cohort.atlas, order)
        for scan in scans:
            if roi_names and scan.series.names == roi_names:
                scan.series = scan.series.reorder_rois(order)
