"""Metric functions for binary and multiclass targets. They return jackknife arrays."""

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.metrics.base import FoldPredictions, SeedPredictions
from bench.evaluation.metrics.jackknife import count_pairs, pool_ratio, safe_divide

MIN_MATCHED_SUBJECTS = 6  # in each class, as an effective sample size


def compute_accuracy(fold: FoldPredictions) -> Array:
    """Compute the fraction of correctly classified subjects."""
    true_counts, _, correct_counts = fold.class_counts
    return safe_divide(correct_counts.sum(axis=1), true_counts.sum(axis=1))


def compute_recalls(fold: FoldPredictions) -> Array:
    """Compute the recall of each class."""
    true_counts, _, correct_counts = fold.class_counts
    return safe_divide(correct_counts, true_counts)


def compute_f1_scores(fold: FoldPredictions) -> Array:
    """Compute the F1 score of each class."""
    true_counts, predicted_counts, correct_counts = fold.class_counts
    return safe_divide(2 * correct_counts, true_counts + predicted_counts)


def compute_class_auc(fold: FoldPredictions, label: int, strata: Array) -> Array:
    """Compute the AUC of class `label` against the rest, over pairs within `strata`."""
    return safe_divide(*count_pairs(fold.labels == label, _get_class_scores(fold, label), strata))


def compute_matched_auc(seed: SeedPredictions, label: int) -> list[Array]:
    """Compute the AUC of class `label` over within-fold pairs with similar covariates."""
    assert seed.get_covariate_model
    strata, weights = map(seed.split_by_fold, seed.get_covariate_model().match_class(label))
    fractions = [
        count_pairs(fold.labels == label, _get_class_scores(fold, label), *matching)
        for fold, *matching in zip(seed.folds, strata, weights, strict=True)
    ]
    pair_weights = np.concatenate([pairs[0] - pairs[1:] for _, pairs in fractions])
    is_member = np.concatenate([fold.labels == label for fold in seed.folds])
    for class_weights in (pair_weights[is_member], pair_weights[~is_member]):
        if not class_weights.sum() ** 2 > MIN_MATCHED_SUBJECTS * (class_weights**2).sum():
            return [np.full(len(pairs), np.nan) for _, pairs in fractions]
    return pool_ratio(fractions)


def _get_class_scores(fold: FoldPredictions, label: int) -> Array:
    return fold.predictions if fold.predictions.ndim == 1 else fold.predictions[:, label]
