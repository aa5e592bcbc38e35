"""Reader of one scan's ROI time series, from a file or an array.

Reading has two steps. `read_numeric_table` returns the values and labels in the file's layout.
Once the orientation is known, which may require the whole cohort, `extract_series` returns the
ROI signals.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.datasets.atlases.roi_names import are_column_indices, strip_hashes, take_columns
from bench.datasets.readers.formats.files import (
    PICKLE_ERROR,
    decompress_gzip,
    is_workbook,
    iter_worksheet_rows,
    load_numpy_arrays,
    load_worksheets,
    read_bytes,
    wrap_errors,
)
from bench.datasets.readers.formats.matlab import parse_matlab
from bench.datasets.readers.formats.tables import (
    AxisLabels,
    NumericTable,
    are_roi_codes,
    extract_numeric_labels,
    extract_table,
    format_labels,
    is_mostly_fractional,
    to_float_array,
)
from bench.datasets.readers.formats.text import parse_table
from bench.datasets.readers.inference.matrix_layout import (
    extract_labelled_matrix,
    is_connectivity_matrix,
    is_triangle_vector,
    reshape_square_vector,
)
from bench.datasets.readers.inference.matrix_types import FISHER_Z
from bench.datasets.readers.inference.non_rois import find_afni_signal_columns, find_non_roi_columns
from bench.datasets.readers.inference.orientation import TIME_BY_ROI, find_orientation_hint


@dataclass(frozen=True)
class Series:
    """ROI signals or connectivity matrix of one scan.

    Attributes
    ----------
    values : float32 ndarray of shape (time points, ROIs), or (ROIs, ROIs) if `is_matrix`
        Censored volumes are included.
    names : tuple of str
        Name or code of each ROI. Empty if the file has no labels.
    ignored_names : tuple of str
        Names of the non-ROI columns and variables that were dropped.
    """

    values: Array
    names: AxisLabels = ()
    ignored_names: AxisLabels = ()
    is_matrix: bool = False

    def reorder_rois(self, order: list[int] | None, names: AxisLabels = ()) -> Series:
        """Return a copy with the ROIs at the indices `order`, labelled with `names`."""
        values = take_columns(self.values, order)
        if self.is_matrix:
            values = take_columns(values.T, order).T
        return replace(self, values=values, names=names)

    def drop_columns(self, columns: Collection[int]) -> Series:
        """Return the series without the non-ROI `columns`, and add them to `ignored_names`."""
        if not columns:
            return self
        names = self.names or ("",) * self.values.shape[1]
        dropped_names = [names[i] or f"unnamed column {i + 1}" for i in sorted(columns)]
        return Series(
            values=np.delete(self.values, list(columns), axis=1),
            names=tuple(name for i, name in enumerate(self.names) if i not in columns),
            ignored_names=(*self.ignored_names, *dropped_names),
        )

    def may_have_code_row(self) -> bool:
        """Return whether the first row may contain ROI codes instead of a volume."""
        first_row = self.values[0]
        if len(self.values) < 2 or float(first_row[-1]) % 1 > 0:  # fast path for most scans
            return False
        present = first_row[~np.isnan(first_row)]
        return len(present) >= 3 and are_roi_codes(present)

    def extract_code_row(self) -> Series:
        """Remove the first row, and use it as `names` unless those are already informative."""
        if self.names and not are_column_indices(self.names):
            return replace(self, values=self.values[1:])
        return Series(self.values[1:], format_labels(self.values[0]), self.ignored_names)


def read_numeric_table(path: Path) -> NumericTable:
    """Read the table in a text, Excel, .npy, .npz or .mat file, optionally gzipped."""
    content = read_bytes(path)
    if path.suffix.lower() == ".gz":
        content, path = decompress_gzip(content), path.with_suffix("")
    suffix = path.suffix.lower()
    if suffix in (".pkl", ".pickle"):
        raise BenchError(PICKLE_ERROR)
    if is_workbook(path):
        return _normalize_table(parse_table(_workbook_to_tsv(content)))
    if suffix not in (".npy", ".npz", ".mat"):
        return _normalize_table(parse_table(content))
    with wrap_errors(suffix):
        table = (
            parse_matlab(content) if suffix == ".mat" else extract_table(load_numpy_arrays(content))
        )
    return _normalize_table(table)


def to_numeric_table(scan: Any) -> NumericTable:
    """Convert an array, a DataFrame, or a table from a stack to a normalized `NumericTable`."""
    if isinstance(scan, NumericTable):
        return _normalize_table(scan)
    if not hasattr(scan, "columns"):
        return _normalize_table(NumericTable(np.asarray(scan)))
    if not hasattr(scan, "select_dtypes"):  # a data frame of another library, such as Polars
        header = tuple(map(str, scan.columns))
        return _normalize_table(NumericTable(to_float_array(np.asarray(scan)), header))
    frame = scan.infer_objects()
    numeric = frame.select_dtypes("number", exclude="timedelta")
    labels = frame.drop(columns=numeric.columns)
    for name, column in labels.items():
        if any(isinstance(value, float) and not np.isnan(value) for value in column):
            raise BenchError(f"has both text and numbers in its column {name}")
    index = ()
    if frame.index.inferred_type in ("string", "mixed-integer"):
        index = frame.index
    elif labels.shape[1]:
        index = labels.iloc[:, 0]
    elif frame.index.dtype.kind == "i" and not np.array_equal(frame.index, range(len(frame))):
        index = frame.index
    table = NumericTable(
        values=to_float_array(numeric.to_numpy(dtype=float, na_value=np.nan)),
        header=tuple(map(str, numeric.columns)),
        index=tuple(map(str, index)),
        label_columns=tuple(map(str, labels.columns)),
    )
    return _normalize_table(table)


def extract_series(table: NumericTable, orientation: str) -> Series:
    """Return the time × ROI signals of a `table` that has `orientation`."""
    if table.is_matrix:
        raise BenchError("is a connectivity matrix, not a time series")
    ignored_names = table.ignored_names
    if orientation == TIME_BY_ROI:
        ignored_names += tuple(name or "an index" for name in table.label_columns)
        series = Series(table.values, table.header, ignored_names)
    else:
        series = Series(table.values.T, table.index, ignored_names)
    if series.may_have_code_row() and is_mostly_fractional(series.values[1:]):
        series = series.extract_code_row()
    series = series.drop_columns(find_non_roi_columns(series.values, series.names))
    if not series.values.size:
        raise BenchError("contains no ROI")
    return _select_afni_signals(series)


def parse_series(content: bytes) -> Series:
    """Parse a text file as time × ROI, unless its labels indicate the other orientation."""
    table = _normalize_table(parse_table(content))
    hint = find_orientation_hint(table)
    return extract_series(table, hint.orientation if hint else TIME_BY_ROI)


def _workbook_to_tsv(content: bytes) -> bytes:
    """Convert the only visible, non-empty sheet of a workbook to tab-separated text."""
    rows_by_sheet = {}
    for name, sheet in load_worksheets(content).items():
        rows = list(iter_worksheet_rows(sheet)) if sheet.sheet_state == "visible" else []
        if any(map(any, rows)):
            rows_by_sheet[name] = rows
    if len(rows_by_sheet) != 1:
        raise BenchError(f"must have exactly one sheet with values; it has {list(rows_by_sheet)}")
    (rows,) = rows_by_sheet.values()
    width = max(map(len, rows))
    return "\n".join("\t".join(row + [""] * (width - len(row))) for row in rows).encode()


def _normalize_table(table: NumericTable) -> NumericTable:
    """Extract numeric axis labels, detect a connectivity matrix, and convert to float32."""
    table = replace(table, header=strip_hashes(table.header), index=strip_hashes(table.index))
    if (square := reshape_square_vector(table.values)) is not None:
        table = NumericTable(square, is_matrix=True, default_matrix_type=FISHER_Z)  # as in FSLNets
    elif is_triangle_vector(table.values):
        table = NumericTable(to_float_array(table.values.reshape(1, -1)), is_matrix=True)
    else:
        table = extract_numeric_labels(replace(table, values=to_float_array(table.values)))
        is_matrix = is_connectivity_matrix(table.values)
        table = extract_labelled_matrix(table) or replace(table, is_matrix=is_matrix)
    with np.errstate(over="ignore"):  # screening reports the resulting infinities
        return replace(table, values=np.array(to_float_array(table.values), np.float32))


def _select_afni_signals(series: Series) -> Series:
    """Keep one statistic per ROI, since AFNI's 3dROIstats may write several."""
    roi_by_column = find_afni_signal_columns(series.names)
    if not roi_by_column:
        return series
    other_statistics = {
        name.partition("_")[0] for i, name in enumerate(series.names) if i not in roi_by_column
    }
    ignored_names = (*series.ignored_names, *(f"{name}_*" for name in sorted(other_statistics)))
    values = series.values.take(list(roi_by_column), axis=1)
    return Series(values, tuple(roi_by_column.values()), ignored_names)
