"""Bases of the feature space in which the probe's solvers converge quickly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Array, make_block_slices
from bench.core.threads import map_threaded

MIN_VARIANCE = 1e-12  # below it, features are treated as constant
MIN_EIGENVALUE = 1e-9

# A full decomposition takes about scans × rank² operations, and iterating on the features takes
# scans × features. The decomposition is faster up to this rank, or this ratio of rank² to features.
MAX_FULL_RANK, BREAK_EVEN_RATIO = 1000, 450
LEADING_COMPONENT_COUNT = 128
SUBSPACE_ITERATION_COUNT = 2
NORM_ITERATION_COUNT, NORM_VECTOR_COUNT = 4, 8
NORM_MARGIN = 1.25  # power iteration approaches the spectral norm from below


class ScaledFeatures:
    """Features that are centered and scaled to a total variance of 1, under the scans' `weights`.

    They are computed in float64, one block of columns at a time.
    """

    def __init__(self, features: Array, by_column: bool, weights: Array) -> None:
        self.features, self.weights = features, weights
        self.scan_count, self.feature_count = features.shape
        self.block_slices = make_block_slices(self.feature_count, self.scan_count)
        normalized_weights = weights / weights.sum()

        def compute_moments(columns: slice) -> Array:
            block = features[:, columns].astype(np.float64)
            mean = normalized_weights @ block
            block -= mean
            return np.stack([mean, normalized_weights @ np.square(block, out=block)])

        self.mean, variance = np.hstack(list(map_threaded(compute_moments, self.block_slices)))
        if by_column:
            total = variance * self.feature_count
        else:
            total = np.full(self.feature_count, variance.sum())
        self.scale = 1 / np.sqrt(np.where(total > MIN_VARIANCE, total, np.inf))

    def get_block(self, columns: slice) -> Array:
        """Return scans × `columns`."""
        block: Array = self.features[:, columns] - self.mean[columns]
        block *= self.scale[columns]
        return block

    def map_blocks(self, function: Callable[[Array], Array]) -> Iterator[Array]:
        """Apply `function` to each block of columns."""
        return map_threaded(lambda columns: function(self.get_block(columns)), self.block_slices)

    def compute_kernel(self) -> Array:
        """Compute the inner products, scans × scans."""
        return sum(self.map_blocks(lambda block: block @ block.T), np.zeros(()))

    def combine_scans(self, coefficients: Array) -> Array:
        """Compute `coefficients @ features`."""
        return np.hstack(list(self.map_blocks(lambda block: coefficients @ block)))


@dataclass(frozen=True)
class Basis:
    """The scans in coordinates that preserve the scores and the norm of a linear model.

    Attributes
    ----------
    coordinates : ndarray of shape (scans, components)
        The columns are centered under `scan_weights`.
    gram_bound : ndarray of shape (components,)
        The diagonal of a matrix that bounds the weighted Gram matrix of `coordinates`.
    is_orthogonal : bool
        Whether that bound is the Gram matrix itself.
    to_feature_weights : callable
        Maps coefficients of the components to weights of the scaled features.
    """

    coordinates: Array
    scan_weights: Array
    gram_bound: Array
    is_orthogonal: bool
    to_feature_weights: Callable[[Array], Array]


def compute_basis(x: ScaledFeatures) -> Basis:
    """Project the scans onto all principal components or, in a large cohort, the leading ones."""
    rank = min(x.scan_count, x.feature_count)
    if rank > MAX_FULL_RANK and rank**2 > BREAK_EVEN_RATIO * x.feature_count:
        return _compute_deflated_basis(x)
    sqrt_weights = np.sqrt(x.weights)[:, None]
    if x.scan_count > x.feature_count:
        features = x.get_block(slice(None))
        weighted = features * sqrt_weights
        eigenvalues, axes = _decompose_gram_matrix(weighted.T @ weighted)
        return Basis(features @ axes, x.weights, eigenvalues, True, lambda rows: rows @ axes.T)

    eigenvalues, vectors = _decompose_gram_matrix(
        x.compute_kernel() * sqrt_weights * sqrt_weights.T
    )
    singular_values = np.sqrt(eigenvalues)
    to_dual = (vectors * sqrt_weights / singular_values).T
    coordinates = vectors * singular_values / sqrt_weights
    return Basis(
        coordinates, x.weights, eigenvalues, True, lambda rows: x.combine_scans(rows @ to_dual)
    )


def _decompose_gram_matrix(gram: Array) -> tuple[Array, Array]:
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_nonzero = eigenvalues > MIN_EIGENVALUE
    return eigenvalues[is_nonzero], eigenvectors[:, is_nonzero]


def _compute_deflated_basis(x: ScaledFeatures) -> Basis:
    """Split each scan into its leading components and the remainder, in float32.

    The components come from randomized subspace iteration (Halko, Martinsson and Tropp, 2011).
    Their accuracy affects only the solvers' speed, since the remainder is retained.
    """
    coordinates = np.empty((x.scan_count, x.feature_count + LEADING_COMPONENT_COUNT), np.float32)
    features, leading = np.hsplit(coordinates, [x.feature_count])
    for columns, block in zip(x.block_slices, x.map_blocks(np.float32), strict=True):
        features[:, columns] = block
    row_slices = make_block_slices(x.scan_count, x.feature_count)
    weights, rng = x.weights.astype(np.float32)[:, None], np.random.default_rng(0)

    def iterate_subspace(vector_count: int, iteration_count: int) -> tuple[Array, Array]:
        """Return approximate eigenvalues and eigenvectors of the weighted Gram matrix."""
        vectors: Array = rng.standard_normal((x.feature_count, vector_count), np.float32)

        def multiply_rows(rows: slice) -> Array:
            return np.asarray(features[rows].T @ (weights[rows] * (features[rows] @ vectors)))

        for _ in range(iteration_count):
            product = sum(map_threaded(multiply_rows, row_slices), np.zeros(()))
            vectors, values, _ = np.linalg.svd(product, full_matrices=False)
            vectors = vectors.astype(np.float32)
        return values, vectors

    _, axes = iterate_subspace(LEADING_COMPONENT_COUNT, SUBSPACE_ITERATION_COUNT)

    def deflate_rows(rows: slice) -> None:
        leading[rows] = features[rows] @ axes
        features[rows] -= leading[rows] @ axes.T

    list(map_threaded(deflate_rows, row_slices))
    remainder_norm = iterate_subspace(NORM_VECTOR_COUNT, NORM_ITERATION_COUNT)[0][0]
    variances = x.weights @ np.square(leading, dtype=np.float64)
    bound = NORM_MARGIN * np.append(
        np.full(x.feature_count, remainder_norm), variances + remainder_norm
    )

    def to_feature_weights(coefficients: Array) -> Array:
        remainder, components = np.hsplit(coefficients, [x.feature_count])
        return np.asarray(remainder + (components - remainder @ axes) @ axes.T)

    return Basis(coordinates, x.weights, bound, False, to_feature_weights)


def multiply_blockwise(features: Array, weights: Array) -> Array:
    """Compute `features @ weights` in float64, without a full float64 copy of `features`."""
    products = map_threaded(
        lambda rows: features[rows].astype(np.float64) @ weights, make_block_slices(*features.shape)
    )
    return np.concatenate(list(products))
