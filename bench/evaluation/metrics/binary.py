"""Binary classification metrics, in percent. Patients are the positive class."""

from functools import partial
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
from bench.evaluation.metrics.classification import (
    compute_accuracy,
    compute_class_auc,
    compute_f1_scores,
    compute_matched_auc,
    compute_recalls,
)
from bench.evaluation.metrics.jackknife import count_pairs, pool_ratio, safe_divide, sum_terms

CONTROL, PATIENT = 0, 1
PAPER_METRICS = ("acc", "auc", "recall", "f1")


def _compute_f1(fold: FoldPredictions) -> Array:
    has_patients = fold.class_counts[0][:, PATIENT] > 0
    return np.where(has_patients, compute_f1_scores(fold)[:, PATIENT], np.nan)


def _compute_brier(fold: FoldPredictions) -> Array:
    errors = fold.predictions - fold.labels
    return safe_divide(sum_terms(errors**2), sum_terms(np.ones(len(errors))))


def _compute_predictive_value(seed: SeedPredictions, label: int) -> list[Array]:
    """Pool the precision for `label` over folds, since a fold may never predict that class."""
    counts = [fold.class_counts for fold in seed.folds]
    return pool_ratio(
        [(correct[:, label], predicted[:, label]) for _, predicted, correct in counts]
    )


METRICS = {
    "acc": Metric("ACC", score_each_fold(compute_accuracy)),
    "auc": Metric(
        "AUC", score_each_fold(lambda fold: compute_class_auc(fold, PATIENT, fold.models))
    ),
    "recall": Metric(
        "Sensitivity",
        score_each_fold(lambda fold: compute_recalls(fold)[:, PATIENT]),
        is_ranked=False,
    ),
    "f1": Metric("F1", score_each_fold(_compute_f1)),
    "within_site_auc": Metric(
        "Within-site AUC",
        score_each_fold(lambda fold: compute_class_auc(fold, PATIENT, fold.site_strata)),
    ),
    "balanced_acc": Metric(
        "Balanced ACC", score_each_fold(lambda fold: compute_recalls(fold).mean(1))
    ),
    "specificity": Metric(
        "Specificity",
        score_each_fold(lambda fold: compute_recalls(fold)[:, CONTROL]),
        is_ranked=False,
    ),
    "brier": Metric("Brier", score_each_fold(_compute_brier), lower_is_better=True),
}


class BinaryScoring(Scoring):
    """Metric set of a binary target."""

    primary_metric, matched_metric, chance_level = "auc", "matched_auc", 50.0
    optional_metrics = ("ppv", "npv")

    @property
    @override
    def metrics(self) -> dict[str, Metric]:
        return METRICS

    @property
    @override
    def diagnostic_metrics(self) -> dict[str, Metric]:
        return {
            self.matched_metric: Metric("Matched AUC", partial(compute_matched_auc, label=PATIENT)),
            "ppv": Metric(
                "PPV", partial(_compute_predictive_value, label=PATIENT), is_ranked=False
            ),
            "npv": Metric(
                "NPV", partial(_compute_predictive_value, label=CONTROL), is_ranked=False
            ),
        }

    @override
    def get_default_metrics(self, is_imbalanced: bool) -> list[str]:
        accuracy, *other_metrics = PAPER_METRICS
        return (
            [accuracy, "balanced_acc", *other_metrics]
            if is_imbalanced
            else [accuracy, *other_metrics]
        )

    @override
    def get_headline_metrics(self, is_imbalanced: bool) -> list[str]:
        return ["balanced_acc" if is_imbalanced else "acc", "auc"]

    @override
    def compute_search_score(self, labels: Array, predictions: Array) -> float:
        return compute_auc(labels, predictions)


def compute_auc(labels: Array, scores: Array, sites: Array | None = None) -> float:
    """Compute the AUC as a fraction, over same-site pairs only if `sites` is given."""
    sites = np.zeros(len(labels), dtype=int) if sites is None else sites
    return float(safe_divide(*count_pairs(labels == PATIENT, scores, sites))[0])
