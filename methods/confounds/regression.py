"""Confound regression by least squares, and imputation of missing features.

The edges of an ROI that a scan does not cover are missing. They contain no signal, so subtracting
a confound's effect from them would introduce that confound.
"""

import numpy as np

from bench.core.arrays import Array, make_block_slices
from bench.core.threads import map_threaded
from bench.methods.probe.span import multiply_blockwise

# Regressors are standardized or indicators, so a smaller singular value is a rounding error.
MIN_SINGULAR_VALUE = 1e-6


def compute_pseudoinverse(design: Array) -> Array:
    """Compute the map from features to slopes, regressors × scans.

    Collinear regressors, such as TR and site, get the minimum-norm solution.
    """
    left, singular_values, right = np.linalg.svd(design, full_matrices=False)
    inverses = 1 / np.where(singular_values > MIN_SINGULAR_VALUE, singular_values, np.inf)
    return np.asarray((right.mT * inverses[..., None, :]) @ left.mT)


def fit_slopes(features: Array, design: Array) -> Array:
    """Fit regressors × features. The columns of `design` are centered, so there is no intercept."""
    return multiply_blockwise(features.T, compute_pseudoinverse(design).T).T


def mask_missing_edges(uncovered: Array, feature_count: int) -> Array:
    """Return a scans × features mask, from a scans × ROIs one. The edges are the first features."""
    rows, columns = np.triu_indices(uncovered.shape[1], 1)
    missing = np.zeros((len(uncovered), feature_count), bool)
    for index in np.flatnonzero(uncovered.any(1)):
        missing[index, : len(rows)] = uncovered[index, rows] | uncovered[index, columns]
    return missing


def impute_features(features: Array, missing: Array, design: Array) -> Array:
    """Replace the `missing` entries by their least-squares prediction from the observed ones.

    A regression of the result on `design` then has the slopes of the observed entries alone.
    """
    design = np.hstack([np.ones((len(design), 1)), design])
    regressor_count = design.shape[1]
    outer_products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    imputed, incomplete = features.copy(), np.flatnonzero(missing.any(0))

    def impute_columns(columns: slice) -> None:
        indices = incomplete[columns]
        observed, block = ~missing.take(indices, 1), features.take(indices, 1).astype(np.float64)
        # Many features are missing in the same scans, and share one inverse.
        bits = np.packbits(np.ascontiguousarray(observed.T), axis=1)
        keys = bits.view(f"S{bits.shape[1]}").ravel()  # strings sort faster than rows
        _, first, patterns = np.unique(keys, return_index=True, return_inverse=True)
        grams = observed.T[first] @ outer_products
        inverses = compute_pseudoinverse(grams.reshape(-1, regressor_count, regressor_count))
        means = (block * observed).sum(0) / observed.sum(0).clip(1)
        coefficients = np.matvec(inverses[patterns], ((block - means) * observed).T @ design)
        rows, offsets = np.divmod(np.flatnonzero(~observed), len(indices))
        predictions: Array = design @ coefficients.T
        imputed[rows, indices[offsets]] = means[offsets] + predictions[rows, offsets]

    block_slices = make_block_slices(len(incomplete), max(regressor_count**2, len(design)))
    list(map_threaded(impute_columns, block_slices))
    return imputed
