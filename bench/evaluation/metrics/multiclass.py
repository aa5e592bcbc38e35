"""Multiclass metrics, in percent. A macro average covers the classes present in the fold."""

from functools import cached_property, partial
from itertools import combinations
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
from bench.evaluation.metrics.jackknife import average_defined, count_pairs, safe_divide


def _compute_macro_auc(fold: FoldPredictions) -> Array:
    aucs = [compute_class_auc(fold, label, fold.models) for label in range(fold.target.outputs)]
    return average_defined(np.stack(aucs, axis=1))


def _compute_matched_macro_auc(seed: SeedPredictions) -> list[Array]:
    aucs = [compute_matched_auc(seed, label) for label in range(seed.folds[0].target.outputs)]
    return [average_defined(np.stack(fold_aucs, axis=1)) for fold_aucs in zip(*aucs, strict=True)]


def _compute_recall(fold: FoldPredictions, label: int) -> Array:
    return compute_recalls(fold)[:, label]


def _compute_pair_auc(fold: FoldPredictions, first: int, second: int) -> Array:
    """Compute the one-vs-one AUC from the odds of the two classes, ignoring other classes."""
    total = fold.predictions[:, first] + fold.predictions[:, second]
    scores = np.nan_to_num(safe_divide(fold.predictions[:, second], total), nan=0.5)
    is_in_pair = (fold.labels == first) | (fold.labels == second)
    return safe_divide(*count_pairs(fold.labels == second, scores, fold.models, is_in_pair * 1.0))


METRICS = {
    "balanced_acc": Metric(
        "Balanced ACC", score_each_fold(lambda fold: average_defined(compute_recalls(fold)))
    ),
    "macro_auc": Metric("Macro AUC", score_each_fold(_compute_macro_auc)),
    "macro_f1": Metric(
        "Macro F1", score_each_fold(lambda fold: average_defined(compute_f1_scores(fold)))
    ),
    "acc": Metric("ACC", score_each_fold(compute_accuracy)),
}


class MulticlassScoring(Scoring):
    """Metric set of a target with three or more classes."""

    primary_metric, matched_metric, chance_level = "macro_auc", "matched_macro_auc", 50.0

    @cached_property
    @override
    def metrics(self) -> dict[str, Metric]:
        return METRICS | {
            f"recall_{name}": Metric(
                f"Recall {name}",
                score_each_fold(partial(_compute_recall, label=label)),
                is_ranked=False,
            )
            for label, name in enumerate(self.target.class_names)
        }

    @cached_property
    def pair_metrics(self) -> dict[str, Metric]:
        """One-vs-one AUC of each pair of classes."""
        names = self.target.class_names
        return {
            f"auc_{names[first]}_vs_{names[second]}": Metric(
                f"{names[first]} vs {names[second]}",
                score_each_fold(partial(_compute_pair_auc, first=first, second=second)),
            )
            for first, second in combinations(range(len(names)), 2)
        }

    @property
    @override
    def diagnostic_metrics(self) -> dict[str, Metric]:
        matched = Metric("Matched macro AUC", _compute_matched_macro_auc)
        return {self.matched_metric: matched} | self.pair_metrics

    @override
    def get_headline_metrics(self, is_imbalanced: bool) -> list[str]:
        return ["balanced_acc", "macro_auc"]
