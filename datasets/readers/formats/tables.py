"""Numeric table of one scan, before its orientation is known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import isnan, nan

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError

AxisLabels = tuple[str, ...]

# Common names of a column of row labels.
ROI_NAME_PATTERN = re.compile(r"(?i)(roi|node|region|parcel|label|area)s?([\W_]?(name|id))?")
INDEX_NAME_PATTERN = re.compile(r"(?i)|index|idx|unnamed: \d+")


@dataclass(frozen=True)
class NumericTable:
    """Numeric values with their axis labels, in the layout of the source file.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        The numeric part of the table.
    header, index : tuple of str
        One label per column and per row. Empty if the file has none.
    label_columns : tuple of str
        Names of the columns that contained row labels instead of values.
    rows_are_time : bool
        Whether the file format defines the rows as time points.
    ignored_names : tuple of str
        Names of the other variables in the file, which were dropped.
    tr : float
        Repetition time in seconds, or NaN.
    is_matrix : bool
        Whether `values` is a connectivity matrix, or a single row with one triangle of a matrix.
    default_matrix_type : str
        Matrix type that this layout implies if the values do not determine one.
    """

    values: Array
    header: AxisLabels = ()
    index: AxisLabels = ()
    label_columns: AxisLabels = ()
    rows_are_time: bool = False
    ignored_names: AxisLabels = ()
    tr: float = nan
    is_matrix: bool = False
    default_matrix_type: str = ""


def to_float_array(values: Array) -> Array:
    """Return `values` as floats, or raise `BenchError` unless it is a numeric 2-D array."""
    if values.ndim != 2 or values.dtype.kind not in "fiu" or not values.size:
        raise BenchError(f"contains {values.dtype} of shape {values.shape}, not a table of numbers")
    return values if values.dtype.kind == "f" else values.astype(float)


def extract_table(arrays: Mapping[str, Array], alternative: str = "") -> NumericTable:
    """Return the only 2-D array in `arrays`. A vector is accepted only as the sole array.

    `alternative` is inserted in the error message, to name another accepted content.
    """
    names = [name for name, array in arrays.items() if np.ndim(array) == 2 and min(array.shape) > 1]
    if len(arrays) == 1:
        names = list(arrays)
    if len(names) != 1:
        raise BenchError(f"must contain exactly one matrix{alternative}; it has {names}")
    return NumericTable(arrays[names[0]])


def format_labels(numbers: Array) -> AxisLabels:
    """Convert numeric axis labels to strings. NaN becomes ""."""
    return tuple("" if np.isnan(number) else f"{number:.15g}" for number in numbers.tolist())


def extract_numeric_labels(table: NumericTable) -> NumericTable:
    """Move a leading row of column numbers to `header`, and a column of row numbers to `index`."""
    if not table.header:
        table = _extract_numeric_header(table)
    if not table.index:
        table = _extract_numeric_index(table)
    return table


def are_roi_codes(numbers: Array) -> bool:
    """Return whether `numbers` are distinct non-negative integers, as ROI codes are."""
    if not (np.isfinite(numbers) & (numbers >= 0) & (numbers == np.round(numbers))).all():
        return False
    return len(np.unique(numbers)) == len(numbers)


def is_mostly_fractional(values: Array) -> bool:
    """Return whether most finite, non-zero `values` are not integers."""
    nonzero = values[np.isfinite(values) & (values != 0)]
    return bool(2 * np.count_nonzero(nonzero != np.round(nonzero)) > nonzero.size)


def _extract_numeric_header(table: NumericTable) -> NumericTable:
    values = table.values
    top = _find_first_nonempty_row(values)
    # The first cell is not tested, since it may be the name of an index column.
    left = _find_first_nonempty_row(values.T)
    if not _is_numbering(values[top, left + 1 :], values[top + 1 :, left + 1 :]):
        return table
    return replace(
        table,
        values=values[top + 1 :],
        header=format_labels(values[top]),
        index=table.index[top + 1 :],
        label_columns=table.index[top : top + 1],
    )


def _extract_numeric_index(table: NumericTable) -> NumericTable:
    values = table.values
    left = _find_first_nonempty_row(values.T)
    column, remainder = values[:, left], values[:, left + 1 :]
    column_name = table.header[left] if table.header else ""
    has_index_name = table.header and (
        INDEX_NAME_PATTERN.fullmatch(column_name) or ROI_NAME_PATTERN.fullmatch(column_name)
    )
    if not (_is_numbering(column, remainder.T) or (has_index_name and are_roi_codes(column))):
        return table
    if any(table.header[:left]):  # the preceding columns are uncovered ROIs, and must be kept
        return table
    return replace(
        table,
        values=remainder,
        header=table.header[left + 1 :],
        index=format_labels(column),
        label_columns=(*table.label_columns, column_name),
    )


def _find_first_nonempty_row(values: Array) -> int:
    if not isnan(values[0, 0]):
        return 0
    return next((i for i, row in enumerate(values) if not np.isnan(row).all()), 0)


def _is_numbering(row: Array, following_rows: Array) -> bool:
    """Return whether `row` enumerates volumes, seconds or ROIs."""
    row = row[~np.isnan(row)]
    if len(row) < 3 or not following_rows.size or not _is_increasing(row):
        return False
    steps = np.diff(row)
    is_evenly_spaced = np.allclose(steps, steps[0], rtol=1e-3)
    if are_roi_codes(row) and (is_evenly_spaced or is_mostly_fractional(following_rows)):
        return True
    # A row of signals increases too if the ROIs' baselines do, but then so does the next row.
    is_long_code_sequence = are_roi_codes(row) and len(row) > 12
    return (is_evenly_spaced or is_long_code_sequence) and not _is_increasing(following_rows[0])


def _is_increasing(vector: Array) -> bool:
    return bool((vector[1:] > vector[:-1]).all())
