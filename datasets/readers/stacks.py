"""Reader of stacks: files with all scans of a cohort, joined to a table by ID or position."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.limits import MAX_ROIS, MAX_TIMEPOINTS
from bench.datasets.normalization import make_natural_sort_key, normalize_scan_id
from bench.datasets.options import CohortOptions
from bench.datasets.readers.edge_tables import read_edge_table
from bench.datasets.readers.formats.files import (
    PICKLE_ERROR,
    load_numpy_arrays,
    read_bytes,
    wrap_errors,
)
from bench.datasets.readers.formats.matlab import (
    is_conn_result,
    load_matlab_variables,
    read_conn_matrices,
)
from bench.datasets.readers.formats.tables import NumericTable
from bench.datasets.readers.inference.matrix_layout import (
    is_connectivity_matrix,
    is_flattened_matrix,
)
from bench.datasets.readers.inference.orientation import ROI_BY_TIME, TIME_BY_ROI

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Stack:
    """The scans in one file, with their IDs if the file has any."""

    path: Path
    scans: Sequence[Array | NumericTable]
    subject_ids: Sequence[str] = ()


def read_stack(
    path: Path, subject_ids: Sequence[str], id_column: str, options: CohortOptions
) -> Stack:
    """Read the stack at `path` for a manifest whose column `id_column` contains `subject_ids`."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".pkl", ".pickle", ".pt"):
            raise BenchError(PICKLE_ERROR)
        if suffix in TEXT_SUFFIXES and "*" not in str(path):
            return Stack(path, *read_edge_table(read_bytes(path), id_column))
        if suffix in ARRAY_SUFFIXES:
            return _read_array_stack(path, subject_ids, options)
        raise BenchError(
            f"{format_option('files')} takes a pattern with a column in braces, as in "
            "'series/{subject}_*.tsv', or one file with every scan: "
            f"{', '.join(ARRAY_SUFFIXES + TEXT_SUFFIXES)}"
        )
    except BenchError as error:
        raise BenchError(f"{path}: {error}.") from error


def join_by_id(stack: Stack, subject_ids: Sequence[str]) -> list[int | None]:
    """Return the index in `stack` of each of `subject_ids`, or None for an ID without a scan."""
    if "" in stack.subject_ids:
        raise BenchError(f"{stack.path} has no ID in data row {stack.subject_ids.index('') + 1}.")
    keys = list(map(normalize_scan_id, stack.subject_ids))
    if duplicates := [key for key, count in Counter(keys).items() if count > 1]:
        raise BenchError(
            f"{stack.path} has the ID {stack.subject_ids[keys.index(duplicates[0])]} more than "
            "once. Add the session to the IDs in both tables, as in sub-01_ses-2."
        )
    index_by_key = {key: index for index, key in enumerate(keys)}
    indices = [index_by_key.get(normalize_scan_id(subject_id)) for subject_id in subject_ids]
    if all(index is None for index in indices):
        raise BenchError(
            f"{stack.path} has the IDs {format_truncated_list(stack.subject_ids, 3)}, and none of "
            f"the table's: {format_truncated_list(subject_ids, 3)}."
        )
    return indices


def join_by_position(
    stack: Stack, subject_ids: Sequence[str], stack_order: str | None
) -> list[int]:
    """Return the index in `stack` of each table row, for a stack without IDs.

    `stack_order` is "table", "id", or None, which requires sorted `subject_ids`.
    """
    rows = list(range(len(subject_ids)))
    if len(stack.scans) != len(rows):
        first_scan = stack.scans[0]
        shape = np.shape(first_scan.values if isinstance(first_scan, NumericTable) else first_scan)
        raise BenchError(
            f"{stack.path} contains {len(stack.scans)} scans of shape {shape}, but the table has "
            f"{len(rows)} rows. A stack needs one scan per row, in the table's order."
        )
    natural_order = sorted(rows, key=lambda row: make_natural_sort_key(subject_ids[row]))
    lexical_order = sorted(rows, key=subject_ids.__getitem__)
    if stack_order == "table" or (stack_order is None and rows in (natural_order, lexical_order)):
        return rows
    table_option, id_option = (format_option("stack_order", value) for value in ("table", "id"))
    if stack_order is None:
        row = next(
            row for row in rows[1:] if natural_order.index(row) < natural_order.index(row - 1)
        )
        raise BenchError(
            f"{stack.path} has no IDs, so its scans are joined to the rows by position, but the "
            f"table is not sorted: {subject_ids[row]} follows {subject_ids[row - 1]}. Set "
            f"{table_option} if the scans are in row order, or {id_option} if sorted by ID."
        )
    if natural_order != lexical_order:
        raise BenchError(
            f"{id_option} is ambiguous: the IDs sort differently as text (10 before 2) and as "
            f"numbers. Put the rows in the order of the stack, and set {table_option}."
        )
    return list(np.argsort(natural_order).tolist())


def split_stack(stack: Array, scan_count: int | None = None) -> list[Array]:
    """Split `stack` along its first axis, or along its last axis, as is usual in MATLAB.

    The last axis is used if its slices are symmetric, or if it alone has `scan_count` entries.
    """
    if stack.ndim != 3 or not stack.size or is_connectivity_matrix(stack[0]):
        return list(stack)
    is_last_axis = stack.shape[-1] == scan_count and len(stack) != scan_count
    if is_last_axis or is_connectivity_matrix(stack[..., 0]):
        return list(np.moveaxis(stack, -1, 0))
    return list(stack)


def _read_array_stack(path: Path, subject_ids: Sequence[str], options: CohortOptions) -> Stack:
    suffix = path.suffix.lower()
    with wrap_errors(suffix):
        if suffix == ".mat":
            arrays = load_matlab_variables(read_bytes(path))
            if is_conn_result(arrays):
                return Stack(path, read_conn_matrices(arrays))
        elif suffix == ".npy" and path.is_file():  # memory-mapped, so no size limit applies
            arrays = {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        else:
            arrays = load_numpy_arrays(read_bytes(path))
    stack_names = [name for name, array in arrays.items() if _is_stack(array)]
    if len(stack_names) > 1:
        raise BenchError(
            f"it has several stacks, {format_truncated_list(stack_names)}; save the one to use in "
            "a separate file"
        )
    if not stack_names:
        return _collect_scans(path, arrays, subject_ids)
    stack = arrays[stack_names[0]]
    if stack.dtype == object:
        return Stack(path, list(stack.ravel()))
    is_last_axis = stack.shape[-1] == len(subject_ids) != len(stack)
    _check_scan_shape(stack.shape[:-1] if is_last_axis else stack.shape[1:], options)
    return Stack(path, split_stack(stack, len(subject_ids) if suffix == ".mat" else None))


def _check_scan_shape(shape: tuple[int, ...], options: CohortOptions) -> None:
    """Raise `BenchError` if `shape` exceeds the limits, before a memory-mapped stack is loaded."""
    shapes = {TIME_BY_ROI: shape, ROI_BY_TIME: shape[::-1]}
    candidates = [shapes[options.orientation]] if options.orientation else shapes.values()
    if not any(
        timepoint_count <= MAX_TIMEPOINTS and (roi_count <= MAX_ROIS or options.only_rois)
        for timepoint_count, roi_count in candidates
    ):
        raise BenchError(
            f"its scans are {shape[0]:,} × {shape[1]:,}, and the limits are {MAX_TIMEPOINTS:,} "
            f"time points and {MAX_ROIS:,} ROIs"
        )


def _is_stack(array: Array) -> bool:
    """Return whether `array` is numeric and 3-D, or a MATLAB cell vector of 2-D arrays."""
    if not array.size:
        return False
    if array.dtype == object:
        return bool(array.size == max(array.shape, default=0) and np.ndim(array.flat[0]) == 2)
    return array.dtype.kind in "fiu" and array.ndim == 3


def _collect_scans(path: Path, arrays: dict[str, Array], subject_ids: Sequence[str]) -> Stack:
    """Build a stack from arrays named by ID, from `np.savez`'s arr_N, or from one array's rows."""
    if ({*map(normalize_scan_id, subject_ids)} - {""}) & {*map(normalize_scan_id, arrays)}:
        return Stack(path, list(arrays.values()), list(arrays))
    if len(arrays) > 1 and all(name.startswith("arr_") for name in arrays):
        return Stack(path, [arrays[name] for name in sorted(arrays, key=make_natural_sort_key)])
    tables = [
        array
        for array in arrays.values()
        if array.ndim == 2 and array.size and array.dtype.kind in "fiu"
    ]
    if excess_widths := [table.shape[1] for table in tables if table.shape[1] > MAX_ROIS**2]:
        raise BenchError(
            f"its rows have {excess_widths[0]:,} values; the limit is {MAX_ROIS:,} ROIs"
        )
    edge_tables = [table for table in tables if is_flattened_matrix(table[0])]
    if len(edge_tables) == 1:
        return Stack(path, list(edge_tables[0]))
    shapes = [f"{name} {array.shape}".strip() for name, array in arrays.items()]
    raise BenchError(
        "a stack is scans × time points × ROIs, scans × ROIs × ROIs, one flattened matrix or "
        f"triangle per row, or one array per subject ID; it has {format_truncated_list(shapes)}"
    )
