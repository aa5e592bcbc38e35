"""Training score: the primary metric of a fitted model on a sample of its training subjects."""

import math

import numpy as np

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.evaluation import fitting
from bench.evaluation.configuration import Configuration
from bench.evaluation.metrics.registry import get_scoring
from bench.evaluation.protocols.base import Split
from bench.methods.base import Method

MAX_SAMPLE_SIZE = 40  # bounds the cost for methods whose time goes into per-scan features


def select_training_sample(configuration: Configuration, split: Split) -> Array | None:
    """Select the scans of the training score, as indices into `split.labelled`.

    The sample has one scan per observation and no borrowed scans, and draws no random numbers. If
    it must be limited to `MAX_SAMPLE_SIZE`, each stratum contributes evenly spaced scans. It is
    None for a source-only control, which is not trained on the cohort's labels.
    """
    if configuration.variant.source_only:
        return None
    cohort = configuration.cohort
    indices = np.sort(np.unique(cohort.observations[split.labelled], return_index=True)[1])
    if len(indices) <= MAX_SAMPLE_SIZE:
        return indices
    strata = cohort.target.compute_strata(
        split.labels[split.labelled[indices]], np.arange(len(indices))
    )
    candidates = [indices[strata == stratum] for stratum in np.unique(strata)]
    stratum_size = max(1, MAX_SAMPLE_SIZE // len(candidates))
    samples = [
        values[np.linspace(0, len(values) - 1, min(stratum_size, len(values)), dtype=int)]
        for values in candidates
    ]
    return np.sort(np.concatenate(samples))


def compute_training_score(method: Method, scans: Scans, labels: Array) -> float | None:
    """Compute the primary metric of the fitted `method` on training `scans`.

    Returns None if the metric is undefined, or if `method` cannot predict scans that it was trained
    on: the fit's test predictions remain valid.
    """
    try:
        predictions = fitting.compute_predictions(method, scans)
    except fitting.METHOD_ERRORS:
        return None
    scoring = get_scoring(method.target)
    (score,) = scoring.compute_scores(labels, predictions, names=[scoring.primary_metric]).values()
    return None if math.isnan(score) else score
