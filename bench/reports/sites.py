"""Scores per acquisition site."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bench.evaluation.metrics.base import Scoring
from bench.evaluation.metrics.jackknife import average_defined
from bench.storage.records import PublishedFit, StoredFit
from bench.storage.store import ConfigurationResults


def compute_site_scores(result: ConfigurationResults) -> dict[str, dict[str, float]]:
    """Compute each site's scores within each seed, and average them over the seeds.

    Ranks and correlations are computed within a fold, since each fold's model has its own offset.

    Returns
    -------
    dict of str to dict of str to float
        Mean scores, keyed by site name and then by metric name.
    """
    scores_by_site, fits_by_seed = defaultdict(list), defaultdict(list)
    for fit in result.fits:
        if not isinstance(fit, PublishedFit):
            fits_by_seed[fit.seed].append(fit)
        elif fit.site_names:
            scores_by_site[fit.site_names[0]].append(fit.published_scores)
    for fits in fits_by_seed.values():
        for site, scores in _score_seed(result.scoring, fits).items():
            scores_by_site[site].append(scores)
    return {
        site: {
            name: float(average_defined(np.array([scores[name] for scores in seed_scores])))
            for name in result.scoring.metrics
        }
        for site, seed_scores in sorted(scores_by_site.items())
    }


def _score_seed(scoring: Scoring, fits: Sequence[StoredFit]) -> dict[str, dict[str, float]]:
    sites = np.concatenate([np.array(fit.site_names)[fit.sites] for fit in fits])
    labels = np.concatenate([fit.labels for fit in fits])
    predictions = np.concatenate([fit.probabilities for fit in fits])
    models = np.repeat(np.arange(len(fits)), [fit.test_size for fit in fits])
    thresholds = np.array([fit.threshold for fit in fits])[models]
    if thresholds.ndim < predictions.ndim:  # one threshold for all classes
        thresholds = thresholds[:, None]
    masks = {site or "unknown": sites == site for site in np.unique(sites).tolist()}
    return {
        site: scoring.compute_scores(
            labels[mask], predictions[mask], threshold=thresholds[mask], models=models[mask]
        )
        for site, mask in masks.items()
    }
