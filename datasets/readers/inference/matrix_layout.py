"""Detection of connectivity matrices among numeric tables, and their conversion to square form."""

import math

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.atlases.roi_names import are_plain_numbers
from bench.datasets.limits import MIN_ROIS
from bench.datasets.readers.formats.tables import (
    AxisLabels,
    NumericTable,
    are_roi_codes,
    format_labels,
)

SYMMETRY_TOLERANCE = 0.05  # mean asymmetry, relative to the median absolute deviation


def is_connectivity_matrix(values: Array) -> bool:
    """Return whether the 2-D `values` are symmetric or triangular, ignoring the diagonal."""
    # The first row or column may contain ROI codes, so only the lower right block is compared.
    row_count, column_count = values.shape
    size = min(row_count, column_count) - 1
    if abs(row_count - column_count) > 2 or size < 3:
        return False
    square = np.nan_to_num(values[-size:, -size:].astype(float), posinf=0, neginf=0)
    upper_indices = np.triu_indices(size, k=1)
    upper, lower = square[upper_indices], square.T[upper_indices]
    if upper.any() != lower.any():
        return bool(2 * np.count_nonzero(upper + lower) > len(upper))
    is_nonzero = (upper != 0) | (lower != 0)
    if not is_nonzero.any() or np.ptp(square) == 0:
        return False
    upper, lower = upper[is_nonzero], lower[is_nonzero]
    median_deviation = np.median(np.abs(upper - np.median(upper)))
    return bool(np.abs(upper - lower).mean() <= SYMMETRY_TOLERANCE * median_deviation)


def extract_labelled_matrix(table: NumericTable) -> NumericTable | None:
    """Return the matrix in a `table` with the same ROI names on both axes, or None.

    The rows may be in a different order than the columns, and may include others, such as totals.
    """
    row_by_name = {name: row for row, name in enumerate(table.index)}
    columns = [column for column, name in enumerate(table.header) if name]
    names = tuple(table.header[column] for column in columns)
    if not names or len(set(names)) < len(names) or not row_by_name.keys() >= set(names):
        return None
    if are_plain_numbers(names):  # on one axis they may be volume numbers
        return None
    values = table.values[[row_by_name[name] for name in names]][:, columns]
    return NumericTable(values, names, is_matrix=True) if is_connectivity_matrix(values) else None


def is_triangle_vector(values: Array) -> bool:
    """Return whether `values` is a vector with the size of a matrix triangle."""
    return _is_vector(values) and get_matrix_size(values.size) >= MIN_ROIS


def reshape_square_vector(values: Array) -> Array | None:
    """Return the square form of `values` if it is a flattened symmetric matrix, or else None."""
    size = math.isqrt(values.size)
    is_numeric = values.dtype.kind in "fiu"
    if not (_is_vector(values) and is_numeric) or size < MIN_ROIS or size**2 != values.size:
        return None
    square = values.reshape(size, size)
    return square if is_connectivity_matrix(square) else None


def is_flattened_matrix(values: Array) -> bool:
    """Return whether `values` is a flattened symmetric matrix, or one triangle of a matrix."""
    return is_triangle_vector(values) or reshape_square_vector(values) is not None


def get_matrix_size(edge_count: int) -> int:
    """Return the order of the matrix with `edge_count` values above its diagonal, or else 0."""
    size = (1 + math.isqrt(1 + 8 * edge_count)) // 2
    return size if size * (size - 1) == 2 * edge_count else 0


def to_symmetric_matrix(table: NumericTable) -> tuple[Array, AxisLabels]:
    """Return the symmetric matrix in `table`, and the names or codes of its ROIs."""
    values, names = table.values, table.header or table.index
    row_count, column_count = values.shape
    # ROI codes may remain in the first row, the first column, or both.
    if row_count == column_count + 1 and are_roi_codes(values[0]):
        values, names = values[1:], format_labels(values[0])
    elif column_count == row_count + 1 and are_roi_codes(values[:, 0]):
        values, names = values[:, 1:], table.header[1:] or format_labels(values[:, 0])
    elif (
        row_count == column_count and are_roi_codes(values[0, 1:]) and are_roi_codes(values[1:, 0])
    ):
        values, names = values[1:, 1:], format_labels(values[0, 1:])
    elif row_count != column_count:
        raise BenchError(f"looks like a connectivity matrix, but has shape {values.shape}")
    is_nonzero = np.nan_to_num(values) != 0
    upper_mask = np.triu(np.ones(values.shape, bool), k=1)
    if not is_nonzero[upper_mask].any():
        return np.where(upper_mask, values.T, values), names
    if not is_nonzero[upper_mask.T].any():
        return np.where(upper_mask.T, values.T, values), names
    with np.errstate(invalid="ignore"):
        return values / 2 + values.T / 2, names


def _is_vector(values: Array) -> bool:
    return bool(values.ndim in (1, 2) and values.size == max(values.shape))
