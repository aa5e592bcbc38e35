"""The activation pattern of a linear model on connections, and its stability."""

import math

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.datasets.cohort import Cohort
from bench.methods.probe.solvers import SQUARED_LOSS, compute_scores, minimize_loss
from bench.methods.probe.span import Basis, ScaledFeatures, compute_basis
from bench.models.explanation.stability import compute_stability, sample_halves

RIDGE_PENALTIES = np.logspace(1, -5, 25)  # per scan, at a total variance of 1


def compute_pattern(features: Array, outputs: Array) -> tuple[Array, Array]:
    """Return each feature's covariance with the standardized output (Haufe et al., 2014).

    The weights themselves would mislead: one can be large only to cancel noise. With an output for
    each class, a feature gets the covariance that is largest in magnitude. The second result is
    the index of that output.
    """
    patterns = standardize_outputs(outputs).T @ features / len(features)
    output_indices = np.abs(patterns).argmax(0)
    return np.take_along_axis(patterns, output_indices[None], 0)[0], output_indices


def standardize_outputs(outputs: Array) -> Array:
    """Z-score each column of scans × outputs. A constant column becomes zeros."""
    centered = outputs - outputs.mean(0, np.float64)
    scale = math.sqrt(len(outputs) - 1) / np.linalg.norm(centered, axis=0).clip(1e-12)
    return np.asarray(centered * scale, np.float32)


def summarize_pattern(features: Array, outputs: Array, cohort: Cohort, seed: int) -> ArrayDict:
    """Return the "pattern" of `outputs` on `features`, and its "stability" under refitting."""
    pattern, output_indices = compute_pattern(features, outputs)
    refitted = _refit_on_halves(features, outputs, cohort, seed)
    resampled = np.zeros((refitted.shape[1], features.shape[1]), np.float32)
    for index in np.unique(output_indices):
        np.copyto(resampled, refitted[index] @ features, where=output_indices == index)
    stability = compute_stability(np.abs(resampled), resampled * pattern > 0)
    return {"pattern": pattern, "stability": stability}


def _refit_on_halves(features: Array, outputs: Array, cohort: Cohort, seed: int) -> Array:
    """Return standardized outputs, outputs × resamples × scans, with 0 outside each resample.

    Each fit is a ridge regression with the penalty that best reproduces `outputs`. Repeating the
    probe's inner cross-validation would multiply the time of `fit`.
    """
    basis = compute_basis(ScaledFeatures(features, False, np.ones(len(features))))
    targets = cohort.labels[None].astype(np.float64)
    if outputs.shape[1] > 1:
        targets = (targets == np.arange(outputs.shape[1])[:, None]).astype(np.float64)
    targets -= targets.mean(1, keepdims=True)
    halves = sample_halves(cohort, seed)
    penalty = _match_penalty(basis, targets, outputs)
    (fitted,) = _fit_ridge(basis, targets, halves, np.array([penalty]))
    refitted = np.zeros((len(targets), *halves.shape), np.float32)
    for index, mask in enumerate(halves):
        if mask.sum() > 1:
            refitted[:, index, mask] = standardize_outputs(fitted[index][:, mask].T).T
    return refitted


def _match_penalty(basis: Basis, targets: Array, outputs: Array) -> float:
    """Return the ridge penalty whose fitted values correlate most with `outputs`."""
    path = _fit_ridge(basis, targets, np.ones((1, len(outputs)), bool), RIDGE_PENALTIES)[:, 0]
    expected = standardize_outputs(outputs).astype(np.float64)
    correlations = [np.vdot(standardize_outputs(fitted.T), expected) for fitted in path]
    return float(RIDGE_PENALTIES[np.argmax(correlations)])


def _fit_ridge(basis: Basis, targets: Array, masks: Array, penalties: Array) -> Array:
    """Fit on the scans in each of `masks`, and return penalties × masks × outputs × scans."""
    loss_weights = masks / masks.sum(1, keepdims=True).clip(1)
    return compute_scores(
        basis, minimize_loss(basis, SQUARED_LOSS, targets, loss_weights, penalties)
    )
