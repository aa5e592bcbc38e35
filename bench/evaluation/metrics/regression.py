"""Regression metrics. The mean absolute error is in the unit of the target."""

from math import inf
from typing import override

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.metrics.base import (
    FoldPredictions,
    Metric,
    Scoring,
    SeedPredictions,
    score_each_fold,
)
from bench.evaluation.metrics.jackknife import pool_ratio, safe_divide, sum_terms

VARIANCE_TOLERANCE = 1e-12  # as a fraction of the labels' variance


def _compute_mae(fold: FoldPredictions) -> Array:
    errors = np.abs(fold.predictions - fold.labels)
    return safe_divide(sum_terms(errors), sum_terms(np.ones(len(errors))))


def _compute_r2(seed: SeedPredictions) -> list[Array]:
    """Compute R² pooled over folds, since per-fold means and variances bias it downward."""
    mean = np.concatenate([fold.labels for fold in seed.folds]).mean()
    sums_of_squares = [
        (sum_terms((fold.labels - fold.predictions) ** 2), sum_terms((fold.labels - mean) ** 2))
        for fold in seed.folds
    ]
    return [1 - unexplained for unexplained in pool_ratio(sums_of_squares)]


def _compute_partial_r(seed: SeedPredictions) -> list[Array]:
    assert seed.get_covariate_model
    model = seed.get_covariate_model()
    labels = model.compute_residuals(model.labels)
    predictions = np.concatenate([fold.predictions for fold in seed.folds])
    predictions = model.compute_residuals(predictions)
    return [
        _compute_correlation(fold_labels, fold_predictions, fold.models, fold.labels.var())
        for fold, fold_labels, fold_predictions in zip(
            seed.folds, seed.split_by_fold(labels), seed.split_by_fold(predictions), strict=True
        )
    ]


def _compute_correlation(
    labels: Array, predictions: Array, strata: Array, label_variance: float
) -> Array:
    """Compute Pearson's r after centring each stratum. Constant predictions get 0."""
    label_squares = _sum_centred_products(labels, labels, strata)
    prediction_squares = _sum_centred_products(predictions, predictions, strata)
    products = _sum_centred_products(labels, predictions, strata)
    tolerance = VARIANCE_TOLERANCE * len(labels) * label_variance
    r = safe_divide(products, np.sqrt((label_squares * prediction_squares).clip(0))).clip(-1, 1)
    r = np.where(prediction_squares > tolerance, r, 0.0)
    return np.where(label_squares > tolerance, r, np.nan)


def _sum_centred_products(first: Array, second: Array, strata: Array) -> Array:
    first, second = first - first.mean(), second - second.mean()  # limits cancellation below
    is_member = strata[:, None] == np.unique(strata)
    sums = [sum_terms(is_member * values[:, None]) for values in (first, second)]
    between_strata = np.nansum(safe_divide(sums[0] * sums[1], sum_terms(is_member)), axis=1)
    return np.asarray(sum_terms(first * second) - between_strata)


def _compute_r(fold: FoldPredictions, strata: Array) -> Array:
    return _compute_correlation(fold.labels, fold.predictions, strata, fold.labels.var())


METRICS = {
    "r": Metric(
        "r", score_each_fold(lambda fold: _compute_r(fold, fold.models)), -1, 1, decimals=2
    ),
    "mae": Metric("MAE", score_each_fold(_compute_mae), 0, inf, lower_is_better=True, decimals=2),
    "r2": Metric("R²", _compute_r2, -inf, 1, decimals=2),
    "within_site_r": Metric(
        "Within-site r",
        score_each_fold(lambda fold: _compute_r(fold, fold.site_strata)),
        -1,
        1,
        decimals=2,
    ),
}


class RegressionScoring(Scoring):
    """Metric set of a continuous target."""

    primary_metric, matched_metric, chance_level = "r", "partial_r", 0.0
    unit, scale = "plain numbers, with MAE in the target's unit", 1

    @property
    @override
    def metrics(self) -> dict[str, Metric]:
        return METRICS

    @property
    @override
    def diagnostic_metrics(self) -> dict[str, Metric]:
        return {self.matched_metric: Metric("Partial r", _compute_partial_r, -1, 1, decimals=2)}

    @override
    def get_headline_metrics(self, is_imbalanced: bool) -> list[str]:
        return ["mae", "r"]

    @override
    def get_strata(self, labels: Array) -> Array:
        """Return one stratum: fixing the label variance would make the interval of r too narrow."""
        return np.zeros(len(labels), dtype=int)
