"""Prediction targets: binary classification, multiclass classification and regression.

| Target             | Label                     | Prediction for one scan            |
|--------------------|---------------------------|------------------------------------|
| `BinaryTarget`     | 0 or 1; -1 if missing     | the probability of class 1         |
| `MulticlassTarget` | 0, 1, 2, …; -1 if missing | a probability for each class       |
| `ContinuousTarget` | a float; NaN if missing   | a value in the unit of the labels  |

`evaluation/metrics` and `methods/nn` look up a target's metrics and loss by its `type_name`.
"""

from dataclasses import dataclass
from typing import ClassVar, override

import numpy as np

from bench.core.arrays import Array

DEFAULT_THRESHOLD = 0.5
BALANCED_PREVALENCE_RANGE = (0.4, 0.6)
QUANTILE_COUNT = 4  # the number of strata of a continuous target

# The probability above which class 1 is predicted. A multiclass target has one per class.
Threshold = float | list[float]


@dataclass(frozen=True)
class Target:
    """Base class of prediction targets.

    Attributes
    ----------
    column : str
        The column named by the `target` option, or "" for the diagnosis.
    class_names : tuple of str
        The class names in label order. Empty for a continuous target.
    """

    type_name: ClassVar[str]
    description: ClassVar[str]  # completes "cannot predict ..." in messages
    missing_label: ClassVar[float]

    column: str = ""
    class_names: tuple[str, ...] = ()

    @property
    def outputs(self) -> int:
        """The number of network outputs per scan."""
        raise NotImplementedError

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """The shape of the prediction for one scan."""
        return ()

    def is_known(self, labels: Array) -> Array:
        """Return a mask of the `labels` that are not missing."""
        raise NotImplementedError

    def binarize_labels(self, labels: Array) -> list[Array]:
        """Convert `labels` to one or more binary contrasts of 0 and 1, with -1 if missing."""
        raise NotImplementedError

    def compute_strata(self, labels: Array, groups: Array) -> Array:
        """Return the stratum of each scan's group, for stratifying folds and label subsets.

        `groups` are non-negative integers below the number of scans.
        """
        raise NotImplementedError

    def count_rarest_class(self, labels: Array, groups: Array) -> tuple[int, str]:
        """Return the number of `groups` in the rarest class, and a plural noun for messages."""
        raise NotImplementedError

    def compute_baseline(self, labels: Array, weights: Array | None = None) -> Array:
        """Compute the constant prediction that is based on `labels` alone."""
        return np.asarray(np.average(labels, weights=weights))

    def compute_prior(self, labels: Array, subject_ids: Array) -> Array:
        """Compute the baseline with equal weight for each subject, regardless of scan count."""
        _, inverse, scan_counts = np.unique(subject_ids, return_inverse=True, return_counts=True)
        prior = self.compute_baseline(labels, 1 / scan_counts[inverse])
        # Rounding errors of weights such as 1/3 must not move a prevalence across a threshold.
        return prior if len(scan_counts) == len(subject_ids) else np.asarray(prior.round(12))

    def compute_threshold(self, labels: Array, subject_ids: Array) -> Threshold:
        """Compute the decision threshold from training `labels`, with equal weight per subject."""
        return DEFAULT_THRESHOLD

    def predict_labels(
        self, predictions: Array, threshold: Threshold | Array = DEFAULT_THRESHOLD
    ) -> Array:
        """Convert `predictions` to labels."""
        raise NotImplementedError

    def describe_invalid_predictions(self, predictions: Array) -> str:
        """Return a description of the invalid values in `predictions`, or "" if all are valid."""
        raise NotImplementedError


class MulticlassTarget(Target):
    """Three or more classes. The highest ratio of probability to prevalence is predicted."""

    type_name = "classes"
    description = "more than two classes"
    missing_label = -1

    @property
    @override
    def outputs(self) -> int:
        return len(self.class_names)

    @property
    @override
    def prediction_shape(self) -> tuple[int, ...]:
        return (self.outputs,)

    @override
    def is_known(self, labels: Array) -> Array:
        return labels >= 0

    @override
    def binarize_labels(self, labels: Array) -> list[Array]:
        """Return the one-vs-rest contrasts, or a single contrast for two classes."""
        classes = range(self.outputs) if self.outputs > 2 else [1]
        return [np.where(labels >= 0, labels == label, -1) for label in classes]

    @override
    def compute_strata(self, labels: Array, groups: Array) -> Array:
        """Stratify by class. Groups with mixed classes form an additional stratum."""
        min_labels, max_labels = np.full(len(labels), self.outputs), np.full(len(labels), -1)
        is_labelled = self.is_known(labels)
        np.minimum.at(min_labels, groups[is_labelled], labels[is_labelled])
        np.maximum.at(max_labels, groups[is_labelled], labels[is_labelled])
        return np.where(min_labels[groups] == max_labels[groups], labels, self.outputs)

    @override
    def count_rarest_class(self, labels: Array, groups: Array) -> tuple[int, str]:
        counts = [len(np.unique(groups[labels == label])) for label in range(self.outputs)]
        class_name = self.class_names[int(np.argmin(counts))]
        return min(counts), f"subjects of the class {class_name}" if self.column else class_name

    @override
    def compute_baseline(self, labels: Array, weights: Array | None = None) -> Array:
        totals = np.bincount(labels, weights, self.outputs)
        return np.asarray(totals / totals.sum())

    @override
    def compute_threshold(self, labels: Array, subject_ids: Array) -> Threshold:
        """Return the class prevalences, since a rare class seldom has the highest probability."""
        return [float(prevalence) for prevalence in self.compute_prior(labels, subject_ids)]

    @override
    def predict_labels(
        self, predictions: Array, threshold: Threshold | Array = DEFAULT_THRESHOLD
    ) -> Array:
        return np.asarray((predictions / np.asarray(threshold)).argmax(axis=-1))

    @override
    def describe_invalid_predictions(self, predictions: Array) -> str:
        if not ((predictions >= 0) & (predictions <= 1)).all():
            return "values that are NaN or outside 0 to 1"
        if predictions.ndim == 2 and not np.allclose(predictions.sum(axis=1), 1, atol=1e-3):
            return "probabilities that do not add up to 1 for each scan"
        return ""


@dataclass(frozen=True)
class BinaryTarget(MulticlassTarget):
    """Two classes: label 0 for controls, and label 1 (the positive class) for patients."""

    type_name = "two classes"
    description = "two classes"

    class_names: tuple[str, ...] = ("controls", "patients")

    @property
    @override
    def prediction_shape(self) -> tuple[int, ...]:
        return ()

    @override
    def compute_baseline(self, labels: Array, weights: Array | None = None) -> Array:
        return np.asarray(super().compute_baseline(labels, weights)[1])

    def is_balanced(self, prevalence: float) -> bool:
        """Return whether accuracy at a threshold of 0.5 reflects both classes at `prevalence`."""
        return BALANCED_PREVALENCE_RANGE[0] <= prevalence <= BALANCED_PREVALENCE_RANGE[1]

    @override
    def compute_threshold(self, labels: Array, subject_ids: Array) -> float:
        """Return 0.5 for balanced classes, and otherwise the prevalence.

        For a rare diagnosis, calibrated probabilities seldom reach 0.5, so sensitivity would be
        near zero. A threshold at the prevalence weights the error rates of both classes equally.
        """
        prevalence = float(self.compute_prior(labels, subject_ids))
        return DEFAULT_THRESHOLD if self.is_balanced(prevalence) else prevalence

    @override
    def predict_labels(
        self, predictions: Array, threshold: Threshold | Array = DEFAULT_THRESHOLD
    ) -> Array:
        return (predictions > threshold).astype(int)


class ContinuousTarget(Target):
    """A regression target, such as age."""

    type_name = "numbers"
    description = "a continuous target"
    missing_label = np.nan

    @property
    @override
    def outputs(self) -> int:
        return 1

    @override
    def is_known(self, labels: Array) -> Array:
        return np.asarray(np.isfinite(labels))

    @override
    def binarize_labels(self, labels: Array) -> list[Array]:
        """Return a median split."""
        is_labelled = self.is_known(labels)
        if not is_labelled.any():
            return []
        return [np.where(is_labelled, labels > np.median(labels[is_labelled]), -1)]

    @override
    def compute_strata(self, labels: Array, groups: Array) -> Array:
        """Stratify by the quantile bin of each group's mean label."""
        is_labelled = self.is_known(labels)
        counts = np.bincount(groups[is_labelled], minlength=len(labels))
        means = np.bincount(groups[is_labelled], labels[is_labelled], len(labels)) / counts.clip(1)
        bin_edges = np.quantile(means[counts > 0], np.arange(1, QUANTILE_COUNT) / QUANTILE_COUNT)
        return np.asarray(np.searchsorted(bin_edges, means[groups]))

    @override
    def count_rarest_class(self, labels: Array, groups: Array) -> tuple[int, str]:
        """Count pairs of `groups`, since regression metrics need at least two subjects."""
        return len(np.unique(groups)) // 2, f"pairs of subjects with a value of {self.column}"

    @override
    def predict_labels(
        self, predictions: Array, threshold: Threshold | Array = DEFAULT_THRESHOLD
    ) -> Array:
        return predictions

    @override
    def describe_invalid_predictions(self, predictions: Array) -> str:
        return "" if np.isfinite(predictions).all() else "values that are NaN or infinite"


DEFAULT_TARGET = BinaryTarget()
TARGET_TYPES: dict[str, type[Target]] = {
    target_type.type_name: target_type
    for target_type in (BinaryTarget, MulticlassTarget, ContinuousTarget)
}
