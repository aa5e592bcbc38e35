"""Tangent-space projection of correlation matrices from low-rank factors.

A shrunk correlation matrix is sI + UUᵀ, where the rank of U is at most the number of time points,
or of Fourier terms in a band. With many ROIs that rank is far below the size of the matrix, and
the logarithm needs no full-size eigendecomposition. The results equal those of
`matrices.compute_matrix_log` up to float32 rounding.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from bench.core.arrays import Array
from bench.core.threads import map_threaded
from bench.datasets.scans import Scans
from bench.methods.features.cache import iter_per_scan
from bench.methods.features.graphs import check_semidefinite, zero_diagonal
from bench.methods.features.lapack import decompose_symmetric, invert_cholesky_factors
from bench.methods.features.matrices import compute_matrix_log

RANK_TOLERANCE = 1e-5  # smaller eigenvalues are indistinguishable from 0 in float32
MAX_RANK_FRACTION = 0.45  # of the ROI count; above it, a full eigendecomposition is faster
LOG_TOLERANCE = 1e-5
MAX_TERM_COUNT = 12
MAX_CONDITION_NUMBER = 2**14  # above it, the approximation is too slow and rounds too much


def compute_correlation_factor(rows: Array, shrinkage: float, min_norm: float = 0) -> Array:
    """Compute U, with orthogonal columns, such that the shrunk correlation of `rows` is sI + UUᵀ.

    `rows` is ROIs × time points, and s is `shrinkage`. An ROI is constant if its centered
    norm is at most `min_norm`.
    """
    centered = np.subtract(rows, rows[:, :1], dtype=np.float64)  # a constant ROI is exactly 0
    centered -= centered.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->i", centered, centered)
    is_constant = squares <= min_norm**2
    centered *= np.sqrt((1 - shrinkage) / np.where(is_constant, np.inf, squares))[:, None]
    x = centered.astype(np.float32)
    if is_constant.any():  # their diagonal entry is also 1
        indicators = np.eye(len(rows))[:, is_constant] * math.sqrt(1 - shrinkage)
        x = np.hstack([x, indicators], dtype=np.float32)
    if x.shape[1] < len(x):
        eigenvalues, eigenvectors = decompose_symmetric(x.T @ x)
        factor = x @ eigenvectors
    else:
        eigenvalues, eigenvectors = decompose_symmetric(x @ x.T)
        factor = eigenvectors * np.sqrt(eigenvalues.clip(0))
    return np.asarray(factor[:, np.searchsorted(eigenvalues, RANK_TOLERANCE) :])


def _factorize_series(series: Array, shrinkage: float) -> dict[str, Array]:
    return {"factor": compute_correlation_factor(series.T, shrinkage)}


def _factorize_matrix(matrix: Array, shrinkage: float) -> dict[str, Array]:
    eigenvalues, eigenvectors = np.linalg.eigh(zero_diagonal(matrix) + np.eye(len(matrix)))
    check_semidefinite(eigenvalues[0], len(matrix))
    eigenvalues *= 1 - shrinkage
    mask = eigenvalues > RANK_TOLERANCE  # also drops those that rounding made negative
    return {"factor": eigenvectors[:, mask] * np.sqrt(eigenvalues[mask])}


def iter_correlation_factors(scans: Scans, shrinkage: float) -> Iterator[Array]:
    """Yield the correlation factor of each full scan, from its time series or its matrix."""
    if scans.has_series:
        results = iter_per_scan(_factorize_series, scans, shrinkage, reads="series")
    else:
        results = iter_per_scan(_factorize_matrix, scans, shrinkage, reads="connectivity")
    return (result["factor"] for result in results)


def compute_mean_log(factors: Iterable[Sequence[Array]], shrinkage: float) -> Array:
    """Compute the logarithm of the log-Euclidean mean, the reference point of a tangent space.

    `factors` has a factor U of the matrix sI + UUᵀ for each scan and view, and s is `shrinkage`.
    The result is views × ROIs × ROIs.
    """

    def compute_log_offset(factor: Array) -> Array:
        # log(sI + UUᵀ) differs from log(s) I only along the columns of U.
        eigenvalues = np.square(factor).sum(0)
        root = factor * np.sqrt(np.log1p(eigenvalues / shrinkage) / eigenvalues)
        return np.asarray(root @ root.T)

    offsets = map_threaded(lambda views: np.stack(list(map(compute_log_offset, views))), factors)
    total, count = next(offsets).astype(np.float64), 1
    for offset in offsets:
        total += offset
        count += 1
    return np.asarray(total / count + math.log(shrinkage) * np.eye(total.shape[-1]))


class TangentSpace:
    """Map from a factor U to log(W (sI + UUᵀ) W), for a symmetric whitening matrix W."""

    def __init__(self, whitening: Array, shrinkage: float) -> None:
        # In the eigenbasis of W, the matrix is D + YYᵀ with a diagonal D.
        eigenvalues, eigenvectors = np.linalg.eigh(whitening.astype(np.float64))
        diagonal = shrinkage * eigenvalues**2
        self.whitening, self.diagonal = whitening, diagonal.astype(np.float32)
        self.basis = eigenvectors.astype(np.float32)
        self.to_basis = (eigenvectors * eigenvalues).T.astype(np.float32)
        self.base, self.log_base = (
            ((eigenvectors * values) @ eigenvectors.T).astype(np.float32)
            for values in (diagonal, np.log(diagonal))
        )
        self.min_diagonal, self.max_diagonal = float(diagonal.min()), float(diagonal.max())

    def compute_log(self, factor: Array) -> Array:
        """Compute the logarithm of the whitened matrix of `factor`, ROIs × ROIs."""
        roi_count, rank = factor.shape
        if 0 < rank <= MAX_RANK_FRACTION * roi_count:
            y = self.to_basis @ factor
            eigenvalue_bound = self.max_diagonal + float(np.linalg.norm(y.T @ y))
            octave_count = max(1, math.ceil(math.log2(eigenvalue_bound / self.min_diagonal)))
            if 2**octave_count <= MAX_CONDITION_NUMBER:
                return np.asarray(self.log_base + self._compute_log_update(y, octave_count))
        whitened = self.whitening @ factor
        return compute_matrix_log(self.base + whitened @ whitened.T)

    def _compute_log_update(self, y: Array, octave_count: int) -> Array:
        """Compute log(D + YYᵀ) − log(D), in the basis of the ROIs.

        With log x ≈ c − Σ w / (x + t), the Woodbury identity gives each term's update as
        w Z (I + YᵀZ)⁻¹ Zᵀ, where Z = (D + t)⁻¹ Y. Only rank × rank matrices are inverted.
        """
        shifts, weights = (self.min_diagonal * x for x in fit_log_approximation(octave_count))
        scales = 1 / np.sqrt(self.diagonal + shifts[:, None, None])
        scaled = np.ascontiguousarray(y.T) * scales  # terms × rank × ROIs
        grams = scaled @ scaled.mT
        grams += np.eye(y.shape[1], dtype=np.float32)
        roots = invert_cholesky_factors(grams) @ scaled
        roots *= np.sqrt(weights)[:, None, None] * scales
        roots = roots.reshape(-1, len(y))
        if len(roots) < 2 * len(y):  # change the basis where it takes fewer operations
            roots = roots @ self.basis.T
            return np.asarray(roots.T @ roots)
        return np.asarray(self.basis @ (roots.T @ roots) @ self.basis.T)


@cache
def fit_log_approximation(octave_count: int) -> tuple[Array, Array]:
    """Fit the fewest shifts t and weights w with log x ≈ c − Σ w / (x + t) on [1, 2^octaves]."""
    x = np.geomspace(1, 2**octave_count, 500)
    for term_count in range(1, MAX_TERM_COUNT + 1):
        # The shifts are the poles of the rational interpolant of log(x) / (x − m) at the Chebyshev
        # nodes of log x, from its Loewner matrices (Mayo and Antoulas, 2007). m is the geometric
        # midpoint of the interval.
        nodes = 2 ** (octave_count / 2 * np.polynomial.chebyshev.chebpts1(2 * term_count))
        values = np.log(nodes) / (nodes - 1)
        differences = np.subtract.outer(nodes[::2], nodes[1::2])
        loewner, shifted_loewner = (
            np.subtract.outer(f[::2], f[1::2]) / differences for f in (values, nodes * values)
        )
        poles = np.linalg.eigvals(np.linalg.solve(loewner, shifted_loewner)).real
        shifts = -poles * 2 ** (octave_count / 2)
        terms = np.column_stack([-1 / (x[:, None] + shifts), np.ones_like(x)])
        solution = np.linalg.lstsq(terms, np.log(x))[0]
        if np.abs(terms @ solution - np.log(x)).max() < LOG_TOLERANCE:
            return shifts.astype(np.float32), solution[:-1].astype(np.float32)
    raise ArithmeticError(f"octave_count={octave_count} needs more than {MAX_TERM_COUNT} terms")
