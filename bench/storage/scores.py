"""Scores and jackknife influences of a configuration, computed lazily from stored predictions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from math import nan
from weakref import WeakKeyDictionary

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.metrics.base import FoldPredictions, Scoring, SeedPredictions
from bench.evaluation.metrics.jackknife import compute_influence
from bench.evaluation.metrics.matching import CovariateModel
from bench.storage.records import PublishedFit, StoredFit
from bench.storage.subjects import SubjectTable

# Configurations with the same test folds share one covariate model.
_COVARIATE_MODELS: WeakKeyDictionary[SubjectTable, dict[tuple[str, ...], CovariateModel]] = (
    WeakKeyDictionary()
)


class ConfigurationScores:
    """Mapping from a metric name to the scores of all fits, of shape (fits,)."""

    def __init__(self, fits: Sequence[StoredFit], scoring: Scoring, subjects: SubjectTable) -> None:
        self.fits, self.scoring, self.subjects = fits, scoring, subjects
        self._metric_cache: dict[str, tuple[Array, dict[int, Array]]] = {}
        self._influences: dict[str, dict[int, Array]] = {}

    def __getitem__(self, name: str) -> Array:
        return self._compute_metric(name)[0]

    def get_influences(self, name: str) -> dict[int, Array]:
        """Return each test subject's influence on the metric `name`, keyed by fit index.

        A `PublishedFit` has no predictions, and so has no entry.
        """
        if name not in self._influences:
            jackknife_arrays = self._compute_metric(name)[1]
            self._influences[name] = {
                index: compute_influence(
                    jackknife_arrays[index], self.scoring.get_strata(fold.labels)
                )
                for indices, predictions in self._seed_predictions
                for index, fold in zip(indices, predictions.folds, strict=True)
            }
        return self._influences[name]

    def _compute_metric(self, name: str) -> tuple[Array, dict[int, Array]]:
        if name not in self._metric_cache:
            metric, jackknife_arrays = self.scoring.all_metrics[name], dict[int, Array]()
            for indices, predictions in self._seed_predictions:
                jackknife_arrays.update(
                    zip(indices, metric.compute_jackknife(predictions), strict=True)
                )
            scores = [
                fit.published_scores.get(name, nan)
                if isinstance(fit, PublishedFit)
                else jackknife_arrays[index][0]
                for index, fit in enumerate(self.fits)
            ]
            self._metric_cache[name] = np.array(scores, dtype=float), jackknife_arrays
        return self._metric_cache[name]

    @cached_property
    def _seed_predictions(self) -> list[tuple[list[int], SeedPredictions]]:
        """Per seed, the indices of the fits that have predictions, and their predictions."""
        indices_by_seed = defaultdict(list)
        for index, fit in enumerate(self.fits):
            if not isinstance(fit, PublishedFit):
                indices_by_seed[fit.seed].append(index)
        seed_predictions = []
        for indices in indices_by_seed.values():
            fits = [self.fits[index] for index in indices]
            folds = [self._make_fold_predictions(fit) for fit in fits]
            get_model = partial(_get_covariate_model, self.subjects, fits)
            seed_predictions.append((indices, SeedPredictions(folds, get_model)))
        return seed_predictions

    def _make_fold_predictions(self, fit: StoredFit) -> FoldPredictions:
        arrays = map(np.array, (fit.labels, fit.probabilities, fit.sites))
        labels, predictions, sites = arrays
        model_indices = np.zeros_like(sites)
        return FoldPredictions(
            self.scoring.target, labels, predictions, sites, model_indices, fit.threshold
        )


def _get_covariate_model(subjects: SubjectTable, fits: Sequence[StoredFit]) -> CovariateModel:
    models = _COVARIATE_MODELS.setdefault(subjects, {})
    key = tuple(fit.test_fold for fit in fits)
    if key not in models:
        indices = np.concatenate([subjects.get_indices(fit) for fit in fits])
        models[key] = CovariateModel(
            covariates={name: values[indices] for name, values in subjects.covariates.items()},
            labels=np.concatenate([fit.labels for fit in fits]),
            folds=np.repeat(np.arange(len(fits)), [fit.test_size for fit in fits]),
        )
    return models[key]
