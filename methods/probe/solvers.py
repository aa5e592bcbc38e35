"""Solvers that fit a linear model for all penalties and inner folds at once.

`targets` is outputs × scans. Intercepts are unpenalized, and are not returned.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bench.core.arrays import Array, make_block_slices
from bench.core.threads import map_threaded
from bench.methods.probe.span import Basis

# Relative to the mean loss, for features of unit total variance. In descending order, so that a tie
# selects the stronger penalty.
PENALTIES = np.logspace(1, -5, 13)

MAX_ITERATIONS, CONVERGENCE_CHECK_INTERVAL = 300, 5
MAX_MOMENTUM = 0.9
STEP_TOLERANCES = {"float64": 1e-6, "float32": 1e-5}  # relative to the norm of the coefficients


@dataclass(frozen=True)
class Loss:
    """A loss whose derivative with respect to the scores is `inverse_link(scores) - targets`."""

    inverse_link: Callable[[Array], Array]  # of … × outputs × scans
    max_curvature: float


SQUARED_LOSS = Loss(lambda scores: scores, 1)
LOGISTIC_LOSS = Loss(lambda scores: 0.5 + 0.5 * np.tanh(0.5 * scores), 1 / 4)
MULTINOMIAL_LOSS = Loss(lambda scores: softmax(scores, axis=-2), 1 / 2)


def compute_weighted_mean(values: Array, weights: Array) -> Array:
    """Average `values` over their last axis."""
    return np.asarray(values @ weights / weights.sum())


def compute_scores(basis: Basis, coefficients: Array) -> Array:
    """Compute … × scans in float64, from `coefficients` of … × components."""
    coordinates, shape = basis.coordinates, coefficients.shape[:-1]
    rows = coefficients.reshape(np.prod(shape), coordinates.shape[1]).astype(coordinates.dtype)
    blocks = map_threaded(
        lambda scans: rows @ coordinates[scans].T, make_block_slices(*coordinates.shape)
    )
    return np.hstack(list(blocks), dtype=np.float64).reshape(*shape, len(coordinates))


def fit_logistic_path(basis: Basis, targets: Array, folds: Array) -> tuple[Array, Array]:
    """Fit logistic regression for each of `PENALTIES`; multinomial if there are several outputs.

    Parameters
    ----------
    basis : Basis
    targets : ndarray of shape (outputs, scans)
    folds : ndarray of shape (folds, scans)
        True where a scan is held out.

    Returns
    -------
    coefficients : ndarray of shape (penalties, outputs, components)
        Fitted on all scans.
    scores : ndarray of shape (penalties, outputs, scans)
        The out-of-fold scores.
    """
    loss = MULTINOMIAL_LOSS if len(targets) > 1 else LOGISTIC_LOSS
    weights = _compute_training_weights(basis, folds)
    return _fit_path(basis, loss, targets, folds, weights / weights.sum(1, keepdims=True))


def fit_ridge_path(basis: Basis, targets: Array, folds: Array) -> tuple[Array, Array]:
    """Fit ridge regression, with the arguments and results of `fit_logistic_path`."""
    scan_weights, total_weight = basis.scan_weights, basis.scan_weights.sum()
    centered = targets - compute_weighted_mean(targets, scan_weights)[:, None]
    if not basis.is_orthogonal:
        loss_weights = _compute_training_weights(basis, folds) / total_weight
        return _fit_path(basis, SQUARED_LOSS, centered, folds, loss_weights)
    # Scaling each scan by the square root of its weight gives an unweighted problem in x and y.
    sqrt_weights = np.sqrt(scan_weights)
    x, y = basis.coordinates * sqrt_weights[:, None], centered * sqrt_weights
    inverse = 1 / (basis.gram_bound + total_weight * PENALTIES[:, None, None])
    solutions = y @ x * inverse
    residuals = y - solutions @ x.T
    scores = np.zeros_like(residuals)
    for is_held_out in folds:
        # No refit is needed: the held-out residuals are (I − H)⁻¹ times those of the full fit,
        # where H is the fold's block of the hat matrix.
        rows, roots = x[is_held_out], sqrt_weights[is_held_out]
        hat = (rows * inverse) @ rows.T + np.outer(roots, roots) / total_weight
        errors = np.linalg.solve(np.eye(len(rows)) - hat, residuals[..., is_held_out].mT).mT
        intercept = compute_weighted_mean(centered[:, ~is_held_out], scan_weights[~is_held_out])
        scores[..., is_held_out] = centered[:, is_held_out] - errors / roots - intercept[:, None]
    return solutions, scores


def _compute_training_weights(basis: Basis, folds: Array) -> Array:
    """Return the scans' weights in each inner training set, and lastly in the full one."""
    return np.vstack([~folds * basis.scan_weights, basis.scan_weights])


def _fit_path(
    basis: Basis, loss: Loss, targets: Array, folds: Array, loss_weights: Array
) -> tuple[Array, Array]:
    solutions = minimize_loss(basis, loss, targets, loss_weights, PENALTIES)
    scores, fold_weights = compute_scores(basis, solutions[:, :-1]), loss_weights[:-1, None]
    scores -= np.vecdot(scores, fold_weights, keepdims=True) / fold_weights.sum(-1, keepdims=True)
    return solutions[:, -1], (scores * folds[:, None]).sum(1)


def minimize_loss(
    basis: Basis, loss: Loss, targets: Array, loss_weights: Array, penalties: Array
) -> Array:
    """Minimize the weighted `loss` plus half of each penalty times the squared coefficients.

    A diagonal matrix bounds every Hessian (Böhning, 1992), so an accelerated gradient step needs
    only two matrix products.

    Parameters
    ----------
    basis : Basis
    loss : Loss
    targets : ndarray of shape (outputs, scans)
    loss_weights : ndarray of shape (problems, scans)
    penalties : ndarray of shape (penalties,)
        In descending order.

    Returns
    -------
    ndarray of shape (penalties, problems, outputs, components)
    """
    coordinates, dtype = basis.coordinates, basis.coordinates.dtype
    gram_bound = np.append(basis.gram_bound, basis.scan_weights.sum())  # the intercept is last
    max_weight_ratios = (loss_weights / basis.scan_weights).max(-1)[:, None, None]
    strengths = penalties[:, None, None, None] * (np.arange(len(gram_bound)) < len(gram_bound) - 1)
    step_sizes = 1 / (gram_bound * max_weight_ratios * loss.max_curvature + strengths)
    targets, loss_weights, strengths, step_sizes = (
        array.astype(dtype) for array in (targets, loss_weights[:, None], strengths, step_sizes)
    )
    solution = lookahead = np.zeros((*step_sizes.shape[:2], len(targets), len(gram_bound)), dtype)

    def compute_loss_gradient(scans: slice) -> Array:
        block, rows = coordinates[scans], lookahead.reshape(-1, len(gram_bound))
        scores = (rows[:, :-1] @ block.T + rows[:, -1:]).reshape(*lookahead.shape[:-1], -1)
        residuals = (loss.inverse_link(scores) - targets[:, scans]) * loss_weights[..., scans]
        residuals = residuals.reshape(len(rows), -1)
        gradient = np.hstack([residuals @ block, residuals.sum(1, keepdims=True)])
        return gradient.reshape(lookahead.shape)

    block_slices, converged = make_block_slices(*coordinates.shape), []
    for iteration in range(1, MAX_ITERATIONS + 1):
        gradient = sum(map_threaded(compute_loss_gradient, block_slices), strengths * lookahead)
        step = gradient * step_sizes
        previous, solution = solution, lookahead - step
        momentum = min((iteration - 1) / (iteration + 2), MAX_MOMENTUM)
        lookahead = solution + momentum * (solution - previous)
        if iteration % CONVERGENCE_CHECK_INTERVAL == 0:
            # The strongest penalties converge first, and are removed from the batch.
            limits = STEP_TOLERANCES[dtype.name] * np.linalg.norm(solution[..., :-1], axis=-1)
            is_converged = np.linalg.norm(step[..., :-1], axis=-1) <= limits
            count = int(is_converged.all(axis=(1, 2)).cumprod().sum())
            converged.append(solution[:count].copy())
            solution, lookahead, strengths, step_sizes = (
                array[count:] for array in (solution, lookahead, strengths, step_sizes)
            )
            if not len(solution):
                break
    return np.concatenate([*converged, solution], dtype=np.float64)[..., :-1]
