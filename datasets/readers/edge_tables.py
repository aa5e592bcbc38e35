"""Reader of edge tables: text files with one flattened connectivity matrix or triangle per row."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.limits import MIN_ROIS
from bench.datasets.readers.formats.spreadsheet import find_column_indices
from bench.datasets.readers.formats.tables import (
    AxisLabels,
    NumericTable,
    extract_numeric_labels,
    format_labels,
)
from bench.datasets.readers.formats.text import parse_table
from bench.datasets.readers.inference.matrix_layout import is_flattened_matrix
from bench.datasets.readers.inference.matrix_types import PEARSON
from bench.datasets.readers.phenotypes.columns import COLUMN_ROLES

# A column name with two ROI numbers, such as 0throw_1thcolumn, ROI1-ROI2 or r_1_2.
ROI_PAIR_PATTERN = re.compile(r"\D*(\d+)\D+(\d+)\D*")


def read_edge_table(
    content: bytes, id_column: str
) -> tuple[Sequence[Array | NumericTable], AxisLabels]:
    """Return each row's matrix or edge vector, and the subject IDs if the table has any.

    The IDs are taken from `id_column`, from a column with a common ID name, or from the row labels.
    """
    table, subject_ids = _extract_subject_ids(parse_table(content), id_column)
    nonempty_rows = np.flatnonzero(~np.isnan(table.values).all(axis=1)).tolist()
    if subject_ids:  # without IDs, an empty row must keep its position
        table = replace(table, values=table.values[nonempty_rows])
        subject_ids = tuple(subject_ids[row] for row in nonempty_rows)
    if matrices := _build_matrices_from_header(table):
        return matrices, subject_ids
    if not nonempty_rows or not is_flattened_matrix(
        table.values[0 if subject_ids else nonempty_rows[0]]
    ):
        raise BenchError(
            f"its rows have {table.values.shape[1]:,} values, which are neither a symmetric matrix "
            "nor a triangle of one. Keep only the IDs and the connections. For one file per scan, "
            f"set a pattern, as in {format_option('files', 'series/{subject}_*.tsv')}"
        )
    return list(table.values), subject_ids


def _extract_subject_ids(table: NumericTable, id_column: str) -> tuple[NumericTable, AxisLabels]:
    aliases = [id_column, "subject", *COLUMN_ROLES["subject"]]
    has_text_ids = find_column_indices(table.label_columns, aliases)
    if not has_text_ids and (columns := find_column_indices(table.header, aliases)):
        header = table.header[: columns[0]] + table.header[columns[0] + 1 :]
        subject_ids = format_labels(table.values[:, columns[0]])
        table = NumericTable(np.delete(table.values, columns[0], axis=1), header)
        return extract_numeric_labels(table), subject_ids
    indexed = extract_numeric_labels(replace(table, index=()))
    if table.index:
        return indexed, table.index[-len(indexed.values) :]
    # An index that counts the rows from 0 or 1 does not contain IDs.
    row_numbers = [tuple(map(str, range(start, start + len(indexed.index)))) for start in (0, 1)]
    return indexed, () if indexed.index in row_numbers else indexed.index


def _build_matrices_from_header(table: NumericTable) -> list[NumericTable]:
    """Return the matrices if the header names every ROI pair, or []. Other columns are ignored."""
    matches = {index: ROI_PAIR_PATTERN.fullmatch(name) for index, name in enumerate(table.header)}
    pairs = {index: (int(match[1]), int(match[2])) for index, match in matches.items() if match}
    roi_numbers = sorted({number for pair in pairs.values() for number in pair})
    roi_count = len(roi_numbers)
    edges = {frozenset(pair) for pair in pairs.values() if pair[0] != pair[1]}
    if roi_count < MIN_ROIS or len(edges) != math.comb(roi_count, 2):
        return []
    rows, columns = np.searchsorted(roi_numbers, np.array(list(pairs.values()))).T
    matrices = np.full((len(table.values), roi_count, roi_count), np.nan, np.float32)
    values = table.values[:, list(pairs)]
    matrices[:, columns, rows] = values
    matrices[:, rows, columns] = values
    return [NumericTable(matrix, default_matrix_type=PEARSON) for matrix in matrices]
