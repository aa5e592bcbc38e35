"""Conversion of a cohort's connectivity matrices to Pearson correlation matrices."""

from collections.abc import Sequence

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.formats.tables import AxisLabels, NumericTable
from bench.datasets.readers.inference.matrix_layout import to_symmetric_matrix
from bench.datasets.readers.inference.matrix_types import (
    MATRIX_TYPE_DESCRIPTIONS,
    AmbiguousMatrixTypeError,
    are_semi_definite,
    find_matrix_problem,
    infer_matrix_type,
    to_pearson,
    unpack_triangles,
)
from bench.datasets.readers.series import Series


def convert_matrices(
    raw_cohort: RawCohort, tables: Sequence[tuple[Record, NumericTable]], declared_type: str | None
) -> list[tuple[Record, Series]]:
    """Return each record's Pearson correlations, or [] if the matrix type is invalid or unknown."""
    try:
        entries = _build_square_matrices(tables)
        if not entries:
            return []
        # Sort, so that the sample for type inference does not depend on the manifest's row order.
        entries.sort(key=lambda entry: (entry[0].subject, entry[0].file))
        matrices = [matrix for _, matrix, _ in entries]
        default_types = {table.default_matrix_type for _, table in tables}
        matrix_type = _resolve_matrix_type(raw_cohort, matrices, declared_type, default_types)
        scans = [
            (record, Series(to_pearson(matrix, matrix_type), names, is_matrix=True))
            for record, matrix, names in entries
        ]
    except BenchError as error:
        raw_cohort.problems.append(str(error))
        for record, _ in tables:
            record.excluded = Exclusion(Reason.INVALID_MATRIX)
        return []
    raw_cohort.matrix_kind = matrix_type
    raw_cohort.notes.append(
        f"matrices: {MATRIX_TYPE_DESCRIPTIONS[matrix_type]}; a method that needs time series runs "
        "in a reduced form or is skipped"
    )
    if not are_semi_definite([scan.values for _, scan in scans]):
        raw_cohort.notes.append(
            "the matrices are not positive semi-definite, so methods that take a matrix logarithm "
            "or inverse, such as tangent-lr, cannot use them; correlation-lr can"
        )
    return scans


def _resolve_matrix_type(
    raw_cohort: RawCohort,
    matrices: Sequence[Array],
    declared_type: str | None,
    default_types: set[str],
) -> str:
    """Return the declared or inferred type, or else the default of the tables' common layout."""
    try:
        return infer_matrix_type(matrices, declared_type)
    except AmbiguousMatrixTypeError:
        if len(default_types) > 1 or "" in default_types:
            raise
    (default_type,) = default_types
    raw_cohort.notes.append(
        "the matrix type cannot be inferred from the values, and this layout usually contains "
        f"{default_type}; {format_option('matrices')} overrides it"
    )
    return infer_matrix_type(matrices, default_type)


def _build_square_matrices(
    tables: Sequence[tuple[Record, NumericTable]],
) -> list[tuple[Record, Array, AxisLabels]]:
    """Return each record's square matrix and ROI names. An invalid matrix gets a problem."""
    vectors = [table.values for _, table in tables if len(table.values) == 1]
    unpacked = iter(unpack_triangles(vectors) if vectors else [])
    entries = []
    for record, table in tables:
        try:
            is_vector = len(table.values) == 1
            matrix, names = (next(unpacked), ()) if is_vector else to_symmetric_matrix(table)
            problem = find_matrix_problem(matrix)
        except BenchError as error:
            problem = str(error)
        if problem:
            record.problem = record.problem or problem
        else:
            entries.append((record, matrix, names))
    return entries
