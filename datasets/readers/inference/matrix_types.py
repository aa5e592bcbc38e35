"""Inference of the type of a cohort's connectivity matrices, and conversion to Pearson's r.

The type is inferred for the whole cohort, since a single matrix may be uninformative. The evidence
is the diagonal, the range of the values, and the eigenvalues: a correlation matrix is positive
semi-definite, up to rounding error.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.options import MATRIX_TYPES
from bench.datasets.readers.inference.matrix_layout import get_matrix_size

PEARSON, FISHER_Z, COVARIANCE, PARTIAL, PRECISION = MATRIX_TYPES
MATRIX_TYPE_DESCRIPTIONS = {
    PEARSON: "Pearson correlations",
    FISHER_Z: "Fisher z, converted to Pearson correlations",
    COVARIANCE: "covariances, converted to Pearson correlations",
    PRECISION: "inverse covariances, converted to Pearson correlations",
    PARTIAL: "partial correlations, converted to Pearson correlations",
}
INPUT_HINT = "Provide each scan's full correlation or covariance matrix, or its time series"

MAX_SAMPLE_SIZE = 12  # number of matrices whose eigenvalues are computed
UNIT_TOLERANCE = 1e-3  # absolute tolerance for comparisons with 1
EIGENVALUE_TOLERANCE = 0.01
# Ranges of arctanh(r) for a diagonal r that differs from 1 by float32 or float64 rounding error.
ROUNDED_DIAGONAL_Z_RANGES = ((7, 8.7), (17, 18.8))
CLIPPED_DIAGONAL_Z_RANGE = (2, 20)  # r clipped at 0.96 or above
# Fisher z does not have this many values in (0.9, 1] without any above 1.
MIN_NEAR_ONE_COUNT = 50
MAX_ZERO_FRACTION = 0.05
INVERSE_EIGENVALUE_RATIO = 1.1  # see `_resemble_precision_matrices`
WEAK_CORRELATION = 0.1


class AmbiguousMatrixTypeError(BenchError):
    """The values are consistent with both Pearson's r and Fisher z, or with neither."""


class MatrixStatistics:
    """Statistics of one matrix that indicate its type, computed over the covered ROIs."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.covered_mask = mask_covered_rois(matrix)
        magnitudes = np.abs(self.get_edge_values())
        is_above_one = magnitudes > 1 + UNIT_TOLERANCE
        self.exceeds_one = bool(is_above_one.any())
        self.has_finite_excess = bool((is_above_one & np.isfinite(magnitudes)).any())
        self.near_one_count = int(np.count_nonzero((magnitudes > 0.9) & (magnitudes <= 1)))
        diagonal = matrix.diagonal()[self.covered_mask]
        # Subtracting the identity from a correlation matrix leaves rounding errors.
        is_rounding_error = np.abs(diagonal) < 1e-6 * min(magnitudes.max(initial=0), 1)
        self.diagonal_type = _classify_diagonal(np.where(is_rounding_error, 0, diagonal))

    def get_edge_values(self) -> Array:
        """Return the upper triangle of the covered ROIs, without the diagonal."""
        return self.matrix[np.triu(np.outer(self.covered_mask, self.covered_mask), k=1)]

    @cached_property
    def pearson_eigenvalues(self) -> Array:
        """The ascending eigenvalues, with the values interpreted as Pearson's r."""
        return np.linalg.eigvalsh(to_pearson(self.matrix, PEARSON))

    @cached_property
    def fisher_z_eigenvalues(self) -> Array:
        """The ascending eigenvalues, with the values interpreted as Fisher z and converted to r."""
        return np.linalg.eigvalsh(to_pearson(self.matrix, FISHER_Z))

    @cached_property
    def tolerance(self) -> float:
        """The eigenvalue error that rounding of the values can cause."""
        values = self.get_edge_values().clip(-10, 10)
        roi_count = float(self.covered_mask.sum())
        for decimals in (1, 2, 3):
            if np.allclose(values, values.round(decimals), rtol=0, atol=1e-6):
                return max(EIGENVALUE_TOLERANCE, 0.7 * 0.1**decimals * roi_count**0.5)
        return EIGENVALUE_TOLERANCE

    def is_semi_definite(self, eigenvalues: Array) -> bool:
        """Return whether the ascending `eigenvalues` are non-negative within `tolerance`."""
        return bool(eigenvalues[0] >= -self.tolerance)

    def is_singular_as_pearson(self) -> bool:
        """Return whether the smallest eigenvalue is 0 as Pearson's r, but not as Fisher z.

        Filtered or short scans give singular correlation matrices.
        """
        smallest = abs(self.pearson_eigenvalues[0])
        return bool(smallest <= self.tolerance and 3 * smallest < abs(self.fisher_z_eigenvalues[0]))


def mask_covered_rois(matrix: Array) -> Array:
    """Return a mask of the ROIs that have an off-diagonal value other than 0 and NaN."""
    has_value = (matrix != 0) & ~np.isnan(matrix)
    np.fill_diagonal(has_value, False)
    return np.asarray(has_value.any(axis=0))


def find_matrix_problem(matrix: Array) -> str:
    """Return the reason why the square `matrix` is invalid for every type, or ""."""
    covered_mask = mask_covered_rois(matrix)
    is_missing = np.isnan(matrix) & np.outer(covered_mask, covered_mask)
    np.fill_diagonal(is_missing, False)
    if is_missing.any():
        row, column = np.argwhere(is_missing)[0] + 1
        return f"has missing values between covered ROIs, such as ROI {row} and ROI {column}"
    return "" if covered_mask.any() else "has no off-diagonal values"


def infer_matrix_type(matrices: Sequence[Array], declared_type: str | None) -> str:
    """Return the common type of `matrices`: `declared_type` if given, or else the inferred one.

    Raises `BenchError` if the values contradict `declared_type`, or determine no type.
    """
    statistics = [MatrixStatistics(matrix) for matrix in matrices]
    sample = _take_sample(statistics)
    if declared_type != PRECISION:  # a sparse precision matrix has a dense inverse
        _check_not_thresholded(sample)
    diagonal_types = {stats.diagonal_type for stats in statistics}
    matrix_type = declared_type or _infer_type_from_statistics(statistics, diagonal_types)
    if matrix_type in (PEARSON, PARTIAL) and any(stats.exceeds_one for stats in statistics):
        raise BenchError(
            f"the matrices have values beyond -1 or 1, which contradicts "
            f"{_format_types(matrix_type)}"
        )
    if matrix_type in (COVARIANCE, PRECISION) and diagonal_types & {"empty", "other"}:
        raise BenchError(f"{matrix_type} matrices need a positive diagonal, and some lack one")
    if matrix_type == FISHER_Z:
        if np.quantile(np.abs(sample[0].get_edge_values()).clip(max=10), 0.95) > 3:
            raise BenchError(
                "the matrices' values are too large for Fisher z, as z statistics are, and their "
                f"diagonals contain no variances. {INPUT_HINT}"
            )
        _check_all_fisher_z(statistics, diagonal_types)
    return matrix_type


def to_pearson(matrix: Array, matrix_type: str) -> Array:
    """Convert `matrix` to float32 correlations with a unit diagonal and 0 for uncovered ROIs."""
    values = np.nan_to_num(matrix.astype(float), posinf=1e30, neginf=-1e30)
    if matrix_type == FISHER_Z:
        values = np.tanh(values)
    elif matrix_type == PARTIAL:
        values = _scale_to_unit_diagonal(_invert_precision(_partial_to_precision(values), PARTIAL))
    elif matrix_type == PRECISION:
        values = _scale_to_unit_diagonal(_invert_precision(values, PRECISION))
    elif matrix_type == COVARIANCE:
        values = _scale_to_unit_diagonal(values)
        if np.abs(values).max() > 1.05:
            raise BenchError(
                "the matrices are neither correlations nor covariances. Set "
                f"{_format_types(*MATRIX_TYPES)}"
            )
    np.fill_diagonal(values, 1)
    return np.asarray(values.clip(-1, 1), dtype=np.float32)


def are_semi_definite(correlations: Sequence[Array]) -> bool:
    """Return whether a sample of `correlations` is positive semi-definite, up to rounding."""
    sample = map(MatrixStatistics, _take_sample(correlations))
    return all(stats.is_semi_definite(stats.pearson_eigenvalues) for stats in sample)


def unpack_triangles(vectors: Sequence[Array]) -> list[Array]:
    """Rebuild symmetric matrices from row-major triangles, with or without the diagonal."""
    sample = _take_sample(vectors)
    # A layout is the pair (is_upper, has_diagonal).
    layouts = [
        (is_upper, True)
        for is_upper in (True, False)
        if all(_has_correlation_diagonal(_unpack_triangle(v, is_upper, True)) for v in sample)
    ]
    if not layouts:
        layouts = [
            (is_upper, False)
            for is_upper in (True, False)
            if all(_may_be_correlations(_unpack_triangle(v, is_upper, False)) for v in sample)
        ]
    if len(layouts) != 1:
        raise BenchError(
            "each scan is a vector with the size of a matrix triangle, but its values do not "
            "determine whether it is the upper or the lower triangle. Provide square matrices"
        )
    return [_unpack_triangle(vector, *layouts[0]) for vector in vectors]


def _take_sample[T](items: Sequence[T]) -> Sequence[T]:
    """Return at most `MAX_SAMPLE_SIZE` evenly spaced `items`."""
    return items[:: len(items) // MAX_SAMPLE_SIZE + 1]


def _format_types(*matrix_types: str) -> str:
    """Format the option `matrices` with each of `matrix_types`, as alternatives."""
    return " or ".join(format_option("matrices", matrix_type) for matrix_type in matrix_types)


def _unpack_triangle(vector: Array, is_upper: bool, has_diagonal: bool) -> Array:
    size, offset = get_matrix_size(vector.size), 1
    if has_diagonal:
        size, offset = size - 1, 0
    rows, columns = np.triu_indices(size, offset) if is_upper else np.tril_indices(size, -offset)
    matrix = np.zeros((size, size), np.float32)
    matrix[rows, columns] = matrix[columns, rows] = vector.ravel()
    if np.allclose(matrix.diagonal(), 0.5**0.5, atol=UNIT_TOLERANCE):  # nilearn divides it by √2
        np.fill_diagonal(matrix, 1)
    return matrix


def _has_correlation_diagonal(matrix: Array) -> bool:
    return MatrixStatistics(matrix).diagonal_type in ("unit", "empty", "infinite")


def _may_be_correlations(matrix: Array) -> bool:
    stats = MatrixStatistics(matrix)
    return stats.is_semi_definite(stats.fisher_z_eigenvalues) or (
        not stats.exceeds_one and stats.is_semi_definite(stats.pearson_eigenvalues)
    )


def _classify_diagonal(diagonal: Array) -> str:
    """Return "unit", "empty" (0 or NaN), "infinite" (Fisher z of 1), "variances" or "other"."""
    finite = diagonal[np.isfinite(diagonal)]
    if np.isinf(diagonal).any():
        return "infinite"
    if not finite.any():
        return "empty"
    minimum, maximum = finite.min(), finite.max()
    if 1 - UNIT_TOLERANCE <= minimum <= maximum <= 1 + UNIT_TOLERANCE:
        return "unit"
    is_constant = maximum - minimum < UNIT_TOLERANCE
    z_ranges = [CLIPPED_DIAGONAL_Z_RANGE] if is_constant else ROUNDED_DIAGONAL_Z_RANGES
    if any(low <= minimum and maximum <= high for low, high in z_ranges):
        return "infinite"
    return "variances" if minimum > 0 else "other"


def _infer_type_from_statistics(
    statistics: Sequence[MatrixStatistics], diagonal_types: set[str]
) -> str:
    sample = _take_sample(statistics)
    if "other" in diagonal_types:
        raise BenchError(
            "the matrices' diagonals vary and are not all positive, as in tangent matrices, which "
            f"are not supported. {INPUT_HINT}. To ignore the diagonal, set "
            f"{_format_types(PEARSON, FISHER_Z)}"
        )
    if "variances" in diagonal_types:
        _check_unambiguous_covariances(sample)
        return COVARIANCE
    if any(stats.has_finite_excess for stats in statistics):
        return FISHER_Z
    if any(stats.exceeds_one for stats in statistics):
        raise BenchError(
            "the only values beyond -1 or 1 are infinite. Correct them, or set "
            f"{_format_types(FISHER_Z)}"
        )
    is_bounded_at_one = sum(stats.near_one_count for stats in statistics) >= MIN_NEAR_ONE_COUNT
    is_singular = all(stats.is_singular_as_pearson() for stats in sample)
    if "infinite" in diagonal_types:
        return PEARSON if is_bounded_at_one or is_singular else FISHER_Z
    if _resemble_partial_correlations(sample):
        raise BenchError(
            "the matrices look like partial correlations, which no method accepts directly. Set "
            f"{_format_types(PARTIAL)} to convert them to Pearson correlations, or else "
            f"{_format_types(PEARSON, FISHER_Z)}"
        )
    is_valid_pearson = all(stats.is_semi_definite(stats.pearson_eigenvalues) for stats in sample)
    is_valid_fisher_z = all(stats.is_semi_definite(stats.fisher_z_eigenvalues) for stats in sample)
    if is_valid_pearson:
        if diagonal_types == {"unit"} or is_bounded_at_one or is_singular or not is_valid_fisher_z:
            return PEARSON
    elif is_bounded_at_one:
        return PEARSON
    elif is_valid_fisher_z:
        return FISHER_Z
    raise AmbiguousMatrixTypeError(
        "cannot infer whether the matrices contain Pearson's r or Fisher z. Set "
        f"{_format_types(*MATRIX_TYPES)}"
    )


def _check_unambiguous_covariances(sample: Sequence[MatrixStatistics]) -> None:
    """Raise `BenchError` if `sample` may be of another type that has a positive diagonal."""
    scaled = [
        _scale_to_unit_diagonal(np.nan_to_num(stats.matrix.astype(float))) for stats in sample
    ]
    for matrix in scaled:
        np.fill_diagonal(matrix, 1)
    spectra = [np.linalg.eigvalsh(matrix) for matrix in scaled]
    is_indefinite = not all(
        stats.is_semi_definite(spectrum) for stats, spectrum in zip(sample, spectra, strict=True)
    )
    if is_indefinite or _may_be_correlations_with_other_diagonal(sample):
        raise BenchError(
            "the matrices may be covariances, or correlations with another quantity on the "
            f"diagonal, as giga_connectome writes them. Set {_format_types(COVARIANCE)}, or "
            f"{_format_types(PEARSON, FISHER_Z)} to ignore the diagonal"
        )
    if all(spectrum[0] > 0 for spectrum in spectra) and _resemble_precision_matrices(scaled):
        raise BenchError(
            "the matrices look like inverse covariances, whose connections have the opposite "
            f"sign. Set {_format_types(PRECISION)} to invert them, or else "
            f"{_format_types(COVARIANCE)}"
        )


def _may_be_correlations_with_other_diagonal(sample: Sequence[MatrixStatistics]) -> bool:
    diagonals = [stats.matrix.diagonal()[stats.covered_mask] for stats in sample]
    if all(np.ptp(diagonal) < UNIT_TOLERANCE and diagonal[0] > 0.95 for diagonal in diagonals):
        return False  # covariances of standardized series
    if not all(np.nanmax(diagonal) <= 1 + UNIT_TOLERANCE for diagonal in diagonals):
        return False
    return bool(max(np.abs(stats.get_edge_values()).max() for stats in sample) > WEAK_CORRELATION)


def _resemble_precision_matrices(scaled: Sequence[Array]) -> bool:
    """Return whether the mean inverse of `scaled` has a larger top eigenvalue than their mean.

    Networks shared across subjects give the mean correlation matrix a large eigenvalue, which the
    mean precision matrix lacks.
    """
    sizes = [len(matrix) for matrix in scaled]
    matrices = [matrix for matrix in scaled if len(matrix) == max(sizes, key=sizes.count)]
    inverses = [
        _scale_to_unit_diagonal(np.linalg.pinv(matrix, hermitian=True)) for matrix in matrices
    ]
    top_eigenvalue, inverse_top_eigenvalue = (
        np.linalg.eigvalsh(np.mean(group, axis=0))[-1] for group in (matrices, inverses)
    )
    return bool(inverse_top_eigenvalue > INVERSE_EIGENVALUE_RATIO * top_eigenvalue)


def _resemble_partial_correlations(sample: Sequence[MatrixStatistics]) -> bool:
    """Return whether no eigenvalue exceeds 2, which holds for partial but not full correlations."""
    if any(stats.pearson_eigenvalues[-1] > 2 + stats.tolerance for stats in sample):
        return False
    # Correlations of a few pure-noise ROIs also stay below 2, but their node strength is near 0.
    strengths = [2 * stats.get_edge_values().sum() / stats.covered_mask.sum() for stats in sample]
    return len(sample[0].matrix) >= 50 or bool(np.mean(strengths) > 0.3)


def _check_not_thresholded(sample: Sequence[MatrixStatistics]) -> None:
    values = np.concatenate([stats.get_edge_values() for stats in sample])
    nonzero: Array = values[values != 0]
    magnitudes, counts = np.unique(np.abs(nonzero), return_counts=True)
    if len(magnitudes) == 1:
        raise BenchError(f"the matrices are binary, which is not supported. {INPUT_HINT}")
    zero_count = len(values) - counts.sum()
    # Rounding alone does not make 0 twice as frequent as any other magnitude.
    if zero_count > MAX_ZERO_FRACTION * len(values) and zero_count > 2 * counts.max():
        raise BenchError(
            f"the matrices are thresholded ({zero_count / len(values):.0%} of their values are 0), "
            f"which is not supported. {INPUT_HINT}"
        )


def _check_all_fisher_z(statistics: Sequence[MatrixStatistics], diagonal_types: set[str]) -> None:
    """Raise `BenchError` if some matrices are Pearson's r, since type and class may correlate."""
    bounded = [
        stats for stats in statistics if not stats.exceeds_one and stats.diagonal_type != "infinite"
    ]
    if len(bounded) == len(statistics):
        return
    if any(
        (stats.diagonal_type == "unit" and len(diagonal_types) > 1)
        or stats.near_one_count >= MIN_NEAR_ONE_COUNT
        or (
            abs(stats.pearson_eigenvalues[0]) < 1e-5
            and abs(stats.fisher_z_eigenvalues[0]) > EIGENVALUE_TOLERANCE
        )
        for stats in bounded
    ):
        raise BenchError(
            "some matrices contain Fisher z and others Pearson's r. Convert all to one type"
        )


def _scale_to_unit_diagonal(covariance: Array) -> Array:
    variances = covariance.diagonal()
    standard_deviations = np.sqrt(np.where(variances > 0, variances, np.inf))
    return np.asarray(covariance / np.outer(standard_deviations, standard_deviations))


def _partial_to_precision(partial: Array) -> Array:
    """Return the precision matrix with a unit diagonal, whose other entries are `-partial`."""
    precision = -partial
    np.fill_diagonal(precision, 1)
    return precision


def _invert_precision(precision: Array, matrix_type: str) -> Array:
    uncovered_mask = ~mask_covered_rois(precision)
    precision = np.where(np.diag(uncovered_mask), 1, precision)
    if np.linalg.eigvalsh(precision)[0] <= 0:
        raise BenchError(
            f"the {matrix_type} matrices cannot be converted to correlations: they are rounded too "
            f"coarsely, or are of another type. {INPUT_HINT}"
        )
    covariance = np.linalg.inv(precision)
    return np.asarray((covariance + covariance.T) / 2)
