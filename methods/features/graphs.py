"""Correlation matrices and brain graphs of single scans, in float64."""

from typing import Literal

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError

ROUNDING_TOLERANCE = 0.01  # an error of e in each entry moves eigenvalues by about 2e√ROIs
NODE_FEATURES = ("signals", "correlations")
MAX_CORRELATION = 0.9999  # Fisher's z of 1 is infinite


def standardize_signals(signals: Array) -> Array:
    """Z-score each ROI, and transpose time points × ROIs to ROIs × time points.

    A constant ROI becomes zeros.
    """
    x = np.swapaxes(signals, -1, -2).astype(np.float64)
    is_varying = np.ptp(x, axis=-1, keepdims=True) > 0
    x -= x.mean(axis=-1, keepdims=True)
    return np.asarray(x / np.where(is_varying, x.std(axis=-1, keepdims=True), np.inf))


def compute_correlation(x: Array) -> Array:
    """Compute … × ROIs × ROIs from the output of `standardize_signals` (FENet paper, Eq. 8)."""
    return np.asarray(x @ np.swapaxes(x, -1, -2) / x.shape[-1])


def correlate_series(series: Array) -> Array:
    """Compute the ROIs × ROIs correlations of `series`, time points × ROIs.

    The row and column of a constant ROI are zero, including the diagonal entry.
    """
    return compute_correlation(standardize_signals(series))


def restore_diagonal(matrix: Array) -> Array:
    """Return a copy of a Pearson matrix with the diagonal that `correlate_series` would give."""
    correlation = matrix.astype(np.float64)
    np.fill_diagonal(correlation, zero_diagonal(correlation).any(axis=1))
    return correlation


def check_semidefinite(min_eigenvalue: float, roi_count: int) -> None:
    """Raise `BenchError` if `min_eigenvalue` is too negative for a matrix rounded to 2 decimals."""
    if min_eigenvalue < -ROUNDING_TOLERANCE * roi_count**0.5:
        raise BenchError(
            "A matrix is not positive semi-definite (its smallest eigenvalue is "
            f"{min_eigenvalue:.2g}), so it has no logarithm or inverse. This method needs full "
            "Pearson correlation matrices, not thresholded ones or partial correlations."
        )


def zero_diagonal(matrix: Array) -> Array:
    """Return a copy of `matrix` with zeros on the diagonal."""
    return np.where(np.eye(len(matrix), dtype=bool), 0.0, matrix)


def fisher_transform(correlation: Array) -> Array:
    """Return Fisher's z of `correlation`, with zeros on the diagonal."""
    clipped = zero_diagonal(correlation).clip(-MAX_CORRELATION, MAX_CORRELATION)
    return np.asarray(np.arctanh(clipped))


def threshold_edges(correlation: Array, density: float) -> Array:
    """Return the weighted adjacency matrix of the top `density` of the positive correlations."""
    upper = np.triu(correlation, 1)
    positive = upper[upper > 0]
    if not len(positive):
        return np.zeros_like(correlation)
    edge_count = max(1, round(density * len(positive)))
    edges = np.where(upper >= np.partition(positive, -edge_count)[-edge_count], upper, 0.0)
    return np.asarray(edges + edges.T)


def compute_inverse_sqrt(degree: Array) -> Array:
    """Compute `degree` ** -0.5, with 0 where `degree` is not positive."""
    return np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 0)


def estimate_ledoit_wolf(x: Array) -> Array:
    """Estimate the Ledoit-Wolf covariance of standardized signals, … × ROIs × time points."""
    roi_count, timepoint_count = x.shape[-2:]
    covariance = compute_correlation(x)
    mean_variance = np.trace(covariance, axis1=-2, axis2=-1) / roi_count
    squared_norm = np.einsum("...ij,...ij->...", covariance, covariance)
    distance = squared_norm - roi_count * mean_variance**2
    error = (((x**2).sum(axis=-2) ** 2).mean(axis=-1) - squared_norm) / timepoint_count
    shrinkage = np.clip(error / np.maximum(distance, 1e-12), 0, 1)
    covariance *= (1 - shrinkage)[..., None, None]
    covariance[..., range(roi_count), range(roi_count)] += (shrinkage * mean_variance)[..., None]
    return covariance


def covariance_to_correlation(covariance: Array) -> Array:
    """Scale `covariance` to a unit diagonal."""
    scale = compute_inverse_sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    correlation: Array = covariance * scale[..., :, None] * scale[..., None, :]
    return correlation


def wrap_correlation(correlation: Array) -> dict[str, Array]:
    """Return `correlation` under the key "r", as a function for `compute_per_scan`."""
    return {"r": correlation}


def get_graph_input_type(node_features: str) -> Literal["signals", "connectivity"]:
    """Return the input type that `build_brain_graph` requires for `node_features`."""
    return "signals" if node_features == "signals" else "connectivity"


def get_feature_count(node_features: str, roi_count: int, timepoint_count: int) -> int:
    """Return the number of features per node in `build_brain_graph`."""
    return timepoint_count if node_features == "signals" else roi_count


def build_brain_graph(scan: Array, density: float, node_features: str) -> dict[str, Array]:
    """Build the graph that the node-level methods share.

    Parameters
    ----------
    scan : ndarray
        Signals (time points × ROIs) or correlations (ROIs × ROIs), according to `node_features`.
    density : float
        The fraction of positive correlations to retain as edges.
    node_features : {"signals", "correlations"}
        The type of the node features.

    Returns
    -------
    dict of str to ndarray
        "x" (ROIs × features) and "edges" (ROIs × ROIs).
    """
    if node_features == "correlations":
        return {"x": scan, "edges": threshold_edges(scan, density)}
    x = standardize_signals(scan)
    return {"x": x, "edges": threshold_edges(compute_correlation(x), density)}
