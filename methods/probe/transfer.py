"""Stacking of the probe with linear models that were fitted on other cohorts.

A source's weight follows from the posterior of its correlation with the primary labels. The prior
comes from the source's own cross-validation, so a source without signal gets no weight, however
few primary labels there are to show it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Array
from bench.core.lazy import Lazy

CORRELATION_GRID = np.linspace(0, 0.98, 197)
TRANSFER_PROBABILITY = 0.5  # that a source with signal applies to the primary cohort at all
RETAINED_FRACTION, RETAINED_STD = 0.8, 0.12  # of the source's correlation, if it applies
SIGNAL_Z_SCORE = 3.0  # at which a source's cross-validation is as likely signal as chance
MIN_TRANSFER_PROBABILITY = 0.1  # a source with a lower posterior is dropped
PRIMARY_PRIOR_SCALE = 0.04  # the prior mean of the primary model's correlation, per √subject
PRIOR_SCORE_CORRELATION, PRIOR_SCORE_COUNT = 0.3, 20  # between two models that both have signal
SWEEP_COUNT = 50


@dataclass(frozen=True)
class SourceModel:
    """A linear model of another cohort, expressed on the features of the primary cohort."""

    weight: Array  # outputs × features
    correlation: Array  # per output, between its held-out scores and its labels, within sites
    subject_count: float


@dataclass(frozen=True)
class Borrowing:
    """The source models that a probe is stacked with.

    Attributes
    ----------
    models : tuple of Lazy[SourceModel]
        A source cohort is trained only when a missing fit needs it.
    content_hash : str
        A hash of everything that determines `models`.
    source_only : bool
        Whether to use the source models alone, as a control.
    """

    models: tuple[Lazy[SourceModel], ...]
    content_hash: str
    source_only: bool = False


def compute_stacking_weights(
    scores: Array,
    targets: Array,
    scan_weights: Array,
    subject_count: float,
    sources: Sequence[SourceModel],
) -> Array:
    """Compute the non-negative weight of the primary model and of each source model.

    Parameters
    ----------
    scores : ndarray of shape (models, outputs, scans)
        Out-of-sample scores on the primary cohort: the primary model's, then those of `sources`.
    targets : ndarray of shape (outputs, scans)
    scan_weights : ndarray of shape (scans,)
    subject_count : float
        The number of independent subjects among the scans.
    sources : sequence of SourceModel

    Returns
    -------
    ndarray of shape (models, outputs)
        Regression coefficients on `scores`. If no source transfers, they are (1, 0, …, 0).
    """
    weights = np.zeros(scores.shape[:2])
    for output, labels in enumerate(targets):
        covariance = np.cov([labels, *scores[:, output]], aweights=scan_weights, ddof=0)
        deviations = np.sqrt(covariance.diagonal())
        inverse = np.divide(1, deviations, np.zeros_like(deviations), where=deviations > 1e-12)
        observed = covariance * np.outer(inverse, inverse)
        priors = [
            np.exp(-CORRELATION_GRID / (PRIMARY_PRIOR_SCALE * np.sqrt(subject_count))),
            *(_make_source_prior(source, output) for source in sources),
        ]
        posteriors = _update_priors(np.array(priors), observed[0, 1:], subject_count)
        has_signal = np.append(1, 1 - posteriors[1:, 0])
        is_used = (has_signal >= MIN_TRANSFER_PROBABILITY) & (inverse[1:] > 0)
        if not is_used[1:].any():
            weights[0, output] = 1
            continue
        prior_correlations = PRIOR_SCORE_CORRELATION * np.outer(has_signal, has_signal)
        correlations = np.average(
            [observed[1:, 1:], prior_correlations], 0, [subject_count, PRIOR_SCORE_COUNT]
        ).clip(0, 0.9)
        coefficients = _solve_nonnegative(correlations, posteriors @ CORRELATION_GRID, is_used)
        weights[:, output] = coefficients * deviations[0] * inverse[1:]
    return weights


def compute_within_site_correlation(
    scores: Array, targets: Array, sites: Array, scan_weights: Array
) -> Array:
    """Correlate `scores` with `targets`, both outputs × scans, after removing each site's mean.

    Site differences in prevalence would otherwise count as signal, and they do not transfer.
    """
    site_names, site_indices = np.unique(sites, return_inverse=True)
    site_weights = scan_weights * (site_indices == np.arange(len(site_names))[:, None])
    site_weights /= site_weights.sum(axis=1, keepdims=True)
    x, y = (
        (values - (values @ site_weights.T)[:, site_indices]) * np.sqrt(scan_weights)
        for values in (scores, targets)
    )
    norms = np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return np.asarray((x * y).sum(axis=1) / np.where(norms > 1e-12, norms, np.inf))


def _make_source_prior(source: SourceModel, output: int) -> Array:
    """Return a spike-and-slab prior on `CORRELATION_GRID`, whose first point is the spike."""
    correlation = max(float(source.correlation[output]), 0)
    log_odds = (correlation**2 * source.subject_count - SIGNAL_Z_SCORE**2) / 2
    slab_probability = TRANSFER_PROBABILITY / (1 + np.exp(-log_odds))
    slab = np.exp(
        -(((CORRELATION_GRID[1:] - RETAINED_FRACTION * correlation) / RETAINED_STD) ** 2) / 2
    )
    return np.append(1 - slab_probability, slab_probability * slab / slab.sum())


def _update_priors(priors: Array, correlations: Array, subject_count: float) -> Array:
    """Return the posterior of each row of `priors`, with a normal likelihood on Fisher's z."""
    errors = np.arctanh(correlations.clip(-0.99, 0.99))[:, None] - np.arctanh(CORRELATION_GRID)
    log_likelihood = -max(subject_count - 3, 1) * errors**2 / 2
    posteriors = priors * np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    return np.asarray(posteriors / posteriors.sum(axis=1, keepdims=True))


def _solve_nonnegative(correlations: Array, relevances: Array, is_used: Array) -> Array:
    """Solve the normal equations of standardized scores by projected coordinate descent."""
    off_diagonal = correlations * (1 - np.eye(len(correlations)))
    coefficients = np.zeros(len(correlations))
    for _ in range(SWEEP_COUNT):
        for index in np.flatnonzero(is_used):
            coefficients[index] = max(relevances[index] - off_diagonal[index] @ coefficients, 0)
    return coefficients
