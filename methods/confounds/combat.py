"""ComBat harmonization (Johnson, Li and Rabinovic, 2007; for connectivity, Yu et al., 2018).

Each batch, such as a site, has a location and a scale effect on each feature. Parametric empirical
Bayes shrinks a batch's estimates toward their mean over all features, which stabilizes small
batches. Fitting and applying are separate, so that each held-out scan is harmonized independently.
"""

import numpy as np

from bench.core.arrays import Array, ArrayDict, make_block_slices
from bench.core.threads import map_threaded
from bench.methods.confounds.regression import compute_pseudoinverse

MIN_VARIANCE = 1e-12  # below it, a feature is constant within every batch
MAX_ITERATIONS, TOLERANCE = 100, 1e-6


def fit_combat(
    features: Array, batches: Array, design: Array, imputed: Array | None = None
) -> ArrayDict:
    """Estimate the batch effects.

    Parameters
    ----------
    features : ndarray of shape (scans, features)
    batches : ndarray of shape (scans, batches)
        One-hot batch membership. Each batch has at least two scans.
    design : ndarray of shape (scans, regressors)
        Covariates whose effects must not be attributed to the batches.
    imputed : ndarray of shape (scans, features), optional
        Mask of imputed entries, which lie on the fitted model and do not inform the variance.

    Returns
    -------
    dict of str to ndarray
        The grand "mean", the covariates' "slopes", and each batch's location ("shifts") and scale
        ("stretches") effects.
    """
    batch_sizes = batches.sum(0)[:, None]
    averaging = batches.T / batch_sizes
    has_batch = batches.sum(1, keepdims=True)
    # Slopes are estimated within batches, so a purely between-batch difference is a batch effect.
    pseudoinverse = compute_pseudoinverse((design - batches @ (averaging @ design)) * has_batch)

    def estimate_effects(columns: slice) -> tuple[Array, Array, Array]:
        residuals = features[:, columns].astype(np.float64)
        block_slopes = pseudoinverse @ residuals
        residuals -= design @ block_slopes
        block_means = averaging @ residuals
        residuals -= batches @ block_means
        return block_slopes, block_means, batches.T @ np.square(residuals, out=residuals)

    estimates = map_threaded(estimate_effects, make_block_slices(features.shape[1], len(features)))
    slopes, means, squares = (np.hstack(blocks) for blocks in zip(*estimates, strict=True))
    if imputed is not None:
        squares = _scale_to_batch_sizes(squares, batches, imputed)

    grand_mean = (batch_sizes * means).sum(0) / batch_sizes.sum()
    shifts, scales = means - grand_mean, np.ones_like(means)
    pooled_variance = squares.sum(0) / batch_sizes.sum()
    is_varying = pooled_variance > MIN_VARIANCE
    if len(batch_sizes) > 1 and is_varying.any():
        std = np.sqrt(pooled_variance[is_varying])
        variances = squares[:, is_varying] / (batch_sizes - 1) / pooled_variance[is_varying]
        shift, variance = _estimate_posterior(shifts[:, is_varying] / std, variances, batch_sizes)
        shifts[:, is_varying], scales[:, is_varying] = shift * std, np.sqrt(variance)
    return {"mean": grand_mean, "slopes": slopes, "shifts": shifts, "stretches": scales}


def apply_combat(features: Array, batches: Array, design: Array, parameters: ArrayDict) -> Array:
    """Remove the batch effects in `parameters`. A scan without a batch is unchanged."""
    expected = design @ parameters["slopes"]
    expected += parameters["mean"]
    residuals = features - expected
    for index, batch in np.argwhere(batches):
        residuals[index] -= parameters["shifts"][batch]
        residuals[index] /= parameters["stretches"][batch]
    return np.asarray(np.add(residuals, expected, out=residuals))


def _scale_to_batch_sizes(squares: Array, batches: Array, imputed: Array) -> Array:
    """Return the sums of squares, batches × features, as if every entry had been observed."""
    observed_counts = np.stack([(~imputed[mask]).sum(0) for mask in batches.T.astype(bool)])
    degrees = (observed_counts - 1).clip(0)
    pooled_variance = squares.sum(0) / degrees.sum(0).clip(1)
    variances = np.where(degrees > 0, squares / degrees.clip(1), pooled_variance)
    return np.asarray(variances * (batches.sum(0)[:, None] - 1))


def _estimate_posterior(shifts: Array, variances: Array, batch_sizes: Array) -> tuple[Array, Array]:
    """Estimate the posterior shifts and variances of standardized features, batches × features.

    Shifts have a normal prior and variances an inverse gamma prior, fitted by their moments.
    """
    shift_mean, shift_variance = _compute_moments(shifts)
    variance_mean, variance_variance = _compute_moments(variances)
    shape = 2 + variance_mean**2 / variance_variance
    scale = variance_mean * (shape - 1)
    shift, variance = shifts, variances
    for _ in range(MAX_ITERATIONS):
        previous = variance
        data_weight = batch_sizes * shift_variance
        shift = (data_weight * shifts + variance * shift_mean) / (data_weight + variance)
        squares = (batch_sizes - 1) * variances + batch_sizes * (shifts - shift) ** 2
        variance = (squares / 2 + scale) / (batch_sizes / 2 + shape - 1)
        if np.allclose(variance, previous, rtol=TOLERANCE):
            break
    # The variance of a batch of identical scans is not identifiable.
    return shift, np.where(variance_mean > MIN_VARIANCE, variance, 1)


def _compute_moments(estimates: Array) -> tuple[Array, Array]:
    """Compute each batch's mean and variance over the features. The variance is never 0."""
    mean = estimates.mean(1, keepdims=True)
    squares = np.square(estimates - mean).sum(1, keepdims=True)
    return mean, (squares / max(1, estimates.shape[1] - 1)).clip(MIN_VARIANCE)
