"""Connectome-based predictive modelling: a linear model of two sums of selected edges."""

from typing import override

import numpy as np
from scipy.special import betaincinv

from bench.core.arrays import Array, make_block_slices
from bench.core.threads import map_threaded
from bench.methods.base import setting
from bench.methods.probe.span import MIN_VARIANCE, multiply_blockwise
from bench.methods.selection import BaseSolver, BaseSolverMethod, Problem


def compute_edge_correlations(edges: Array, targets: Array, weights: Array) -> Array:
    """Correlate `targets` (outputs × scans) with `edges` (scans × edges), under `weights`.

    The result is outputs × edges, with 0 for a constant edge or target.
    """
    weights = weights / weights.sum()

    def standardize_columns(x: Array) -> Array:
        centered = x - weights @ x
        variance = weights @ centered**2
        return np.asarray(centered / np.sqrt(np.where(variance > MIN_VARIANCE, variance, np.inf)))

    # The tolerance is absolute, so the labels' unit is removed first.
    scale = np.abs(targets).max(1, keepdims=True).clip(np.finfo(targets.dtype).tiny)
    weighted_targets = standardize_columns((targets / scale).T).T * weights
    blocks = map_threaded(
        lambda columns: weighted_targets @ standardize_columns(edges[:, columns].astype(float)),
        make_block_slices(edges.shape[1], len(edges)),
    )
    return np.hstack(list(blocks))


def compute_critical_correlation(p_value: float, subject_count: int) -> float:
    """Compute the absolute Pearson correlation whose two-sided p-value is `p_value`."""
    if subject_count < 3:
        return np.inf
    return float((1 - betaincinv(subject_count / 2 - 1, 0.5, p_value)) ** 0.5)


class CPMSolver(BaseSolver):
    """Edge selection and least squares, for each output. The candidate is the p-value."""

    def __init__(self, problem: Problem, p_value: float) -> None:
        self.problem, self.design, self.candidates = problem, problem.features, [p_value]

    @override
    def fit_coefficients(self, indices: Array, candidate: float) -> Array:
        edges, targets = self.design[indices], self.problem.targets[:, indices]
        weights = self.problem.weights[indices]
        subject_count = len(np.unique(self.problem.subject_ids[indices]))
        limit = compute_critical_correlation(candidate, subject_count)
        coefficients = []
        correlations = compute_edge_correlations(edges, targets, weights)
        for r, labels in zip(correlations, targets, strict=True):
            networks = np.array([r > limit, r < -limit], float)
            sums = multiply_blockwise(edges, networks.T)
            sums -= weights @ sums / weights.sum()
            weighted_sums = sums.T * weights
            # The pseudo-inverse gives an empty network a slope of 0.
            slopes = np.linalg.pinv(weighted_sums @ sums) @ (weighted_sums @ labels)
            coefficients.append(slopes @ networks)
        return np.stack(coefficients)


class CPM(BaseSolverMethod):
    """Connectome-based predictive modelling (Shen et al., 2017), on Fisher's z."""

    name, title = "cpm", "CPM"
    citation = "Shen et al., Nature Protocols 12, 2017"
    departures = (
        "The protocol predicts a continuous score. For classes, each class indicator is the score, "
        "and probabilities are calibrated on held-out scans of the training fold.",
        "The p-value of an edge counts subjects, not scans. If no edge is selected, the prediction "
        "is the mean training label.",
    )

    p_threshold = setting(
        0.01, "two-sided p-value below which an edge is selected", low=0, high=1, late=True
    )
    space = {"p_threshold": [0.001, 0.01, 0.05]}

    @override
    def make_solver(self, problem: Problem) -> BaseSolver:
        return CPMSolver(problem, self.p_threshold)
