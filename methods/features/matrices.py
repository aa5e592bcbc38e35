"""Functions of symmetric matrices, and their vectorization as one feature per ROI pair."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.core.threads import map_threaded
from bench.methods.features.lapack import decompose_symmetric

MIN_EIGENVALUE = 1e-8


def apply_matrix_function(function: Callable[[Array], Array], matrices: Array) -> Array:
    """Apply `function` to the eigenvalues of symmetric `matrices`, … × ROIs × ROIs."""
    if matrices.ndim > 2:
        results = map_threaded(lambda matrix: apply_matrix_function(function, matrix), matrices)
        return np.stack(list(results))
    eigenvalues, eigenvectors = decompose_symmetric(matrices)
    # The product of a matrix with its own transpose takes half the operations of another product.
    values = function(eigenvalues)
    root = eigenvectors * np.sqrt(values - values.min())
    result: Array = root @ root.T
    result.flat[:: len(result) + 1] += values.min()
    return result


def compute_matrix_log(matrices: Array) -> Array:
    """Compute the matrix logarithm of positive definite `matrices`."""
    return apply_matrix_function(lambda values: np.log(values.clip(MIN_EIGENVALUE)), matrices)


def compute_whitening(mean_log: Array) -> Array:
    """Compute the inverse square root of the log-Euclidean mean, exp(−`mean_log` / 2)."""
    whitening = apply_matrix_function(lambda values: np.exp(-values / 2), mean_log.astype(float))
    return whitening.astype(np.float32)


def vectorize_upper_triangle(matrices: Array) -> Array:
    """Return the entries above the diagonal in row-major order, … × ROI pairs."""
    flattened = matrices.reshape(*matrices.shape[:-2], -1)
    return flattened.take(_get_upper_indices(matrices.shape[-1]), axis=-1)


def stack_upper_triangles(matrices: Iterable[Array], scan_count: int, roi_count: int) -> Array:
    """Return scans × ROI pairs in float32, consuming `matrices` one at a time to limit memory."""
    rows = np.empty((scan_count, math.comb(roi_count, 2)), np.float32)
    for row, matrix in zip(rows, matrices, strict=True):
        row[:] = vectorize_upper_triangle(matrix)
    return rows


@lru_cache(maxsize=4)
def _get_upper_indices(size: int) -> Array:
    return np.ravel_multi_index(np.triu_indices(size, 1), (size, size))
