"""Probe heads for binary, multiclass and continuous targets.

Encoded labels (`targets`) and scores both have the shape outputs × scans.
"""

from dataclasses import dataclass
from typing import override

import numpy as np
from scipy.special import erfcx, expit, logit, softmax

from bench.core.arrays import Array
from bench.datasets.targets import BinaryTarget, ContinuousTarget, MulticlassTarget, Target
from bench.methods.probe.solvers import compute_weighted_mean, fit_logistic_path, fit_ridge_path
from bench.methods.probe.span import Basis

MAX_EFFECT_SIZE = 6.0  # distance between the classes' mean scores, in standard deviations
MIN_SCORE_STD = 1e-12  # below it, scores are treated as constant
MIN_CLASS_PRIOR = 1e-6  # for a class without labelled scans


@dataclass(frozen=True)
class HeldOutLabels:
    """The ground truth of held-out scores."""

    targets: Array  # outputs × scans
    weights: Array  # per scan, with a mean of 1
    train_means: Array  # per output, over the training subjects of the primary cohort


class BaseProbeHead:
    """Base class of the probe's target-specific operations."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def encode_labels(self, labels: Array) -> Array:
        """Encode `labels` as outputs × scans, in float64."""
        return labels.astype(np.float64)[None]

    def get_max_fold_count(self, labels: Array, groups: Array) -> int:
        """Return the largest number of inner folds that `labels` and `groups` allow."""
        return self.target.count_rarest_class(labels, groups)[0]

    def fit_path(self, basis: Basis, targets: Array, folds: Array) -> tuple[Array, Array]:
        """Fit the coefficients and held-out scores of each penalty; see `fit_logistic_path`."""
        return fit_logistic_path(basis, targets, folds)

    def compute_score(self, scores: Array, held_out: HeldOutLabels) -> Array:
        """Compute the selection criterion of each penalty: by default, the outputs' mean AUC."""
        outputs = [index for index, labels in enumerate(held_out.targets) if np.ptp(labels)]
        aucs = [
            [
                _compute_auc(row[index], held_out.targets[index], held_out.weights)
                for index in outputs
            ]
            for row in scores
        ]
        # In float32, so that rounding errors do not break ties between penalties.
        return np.asarray(np.array(aucs, np.float32).sum(1) / max(1, len(outputs)))

    def compute_prior(self, means: Array) -> Array:
        """Compute the outputs of the intercept-only model from the mean of each target."""
        raise NotImplementedError

    def fit_calibration(self, scores: Array, held_out: HeldOutLabels) -> tuple[Array, Array]:
        """Fit a slope and an intercept per output that map `scores` to offsets from the prior."""
        parameters = [
            _fit_binary_calibration(*output, held_out.weights)
            for output in zip(scores, held_out.targets, strict=True)
        ]
        slopes, intercepts = zip(*parameters, strict=True)
        return np.array(slopes), np.array(intercepts)

    def fit_group_weights(self, scores: Array, held_out: HeldOutLabels) -> Array:
        """Fit the weight of each feature group from calibrated `scores`, groups × outputs × scans.

        By default all weights are 1, since the log-odds of independent evidence are additive.
        """
        return np.ones(len(scores))

    def to_predictions(self, outputs: Array) -> Array:
        """Convert `outputs` to the return value of `predict_proba`."""
        raise NotImplementedError


class LogisticHead(BaseProbeHead):
    """Logistic regression, whose single output is the log-odds of class 1."""

    @override
    def compute_prior(self, means: Array) -> Array:
        return np.asarray(logit(means))

    @override
    def to_predictions(self, outputs: Array) -> Array:
        return np.asarray(expit(outputs))


class MultinomialHead(BaseProbeHead):
    """Multinomial logistic regression, whose outputs are log-probabilities up to a constant."""

    @override
    def encode_labels(self, labels: Array) -> Array:
        return np.asarray(labels == np.arange(self.target.outputs)[:, None], np.float64)

    @override
    def get_max_fold_count(self, labels: Array, groups: Array) -> int:
        """Return the size of the second largest class, so that a rare class still allows folds."""
        sizes = [len(np.unique(groups[labels == label])) for label in range(self.target.outputs)]
        return sorted(sizes)[-2]

    @override
    def compute_prior(self, means: Array) -> Array:
        return np.asarray(np.log(means.clip(MIN_CLASS_PRIOR)))

    @override
    def fit_calibration(self, scores: Array, held_out: HeldOutLabels) -> tuple[Array, Array]:
        """Calibrate each class one-versus-rest.

        The derivative of a log-probability with respect to the log-odds is 1 − p.
        """
        slopes, intercepts = super().fit_calibration(scores, held_out)
        return (1 - held_out.train_means) * slopes, (1 - held_out.train_means) * intercepts

    @override
    def to_predictions(self, outputs: Array) -> Array:
        return np.asarray(softmax(outputs, axis=-1))


class RidgeHead(BaseProbeHead):
    """Ridge regression, whose single output is the prediction, equivariant to the labels' unit."""

    @override
    def fit_path(self, basis: Basis, targets: Array, folds: Array) -> tuple[Array, Array]:
        return fit_ridge_path(basis, targets, folds)

    @override
    def compute_score(self, scores: Array, held_out: HeldOutLabels) -> Array:
        errors = scores + held_out.train_means[:, None] - held_out.targets
        return np.asarray(-compute_weighted_mean(errors**2, held_out.weights).mean(1))

    @override
    def compute_prior(self, means: Array) -> Array:
        return means

    @override
    def fit_calibration(self, scores: Array, held_out: HeldOutLabels) -> tuple[Array, Array]:
        """Return the identity, since selection by squared error has already scaled `scores`."""
        return np.ones_like(held_out.train_means), np.zeros_like(held_out.train_means)

    @override
    def fit_group_weights(self, scores: Array, held_out: HeldOutLabels) -> Array:
        """Fit least-squares weights in [0, 1], so that shared information is not counted twice."""
        if len(scores) == 1:
            return np.ones(1)
        from scipy.optimize import lsq_linear  # slow to import, and rarely needed

        sqrt_weights = np.sqrt(held_out.weights)
        centered = (held_out.targets[0] - held_out.train_means) * sqrt_weights
        regressors = scores[:, 0] * sqrt_weights
        scale = centered.std() or 1.0  # the solver's tolerance is absolute
        solution = lsq_linear(regressors.T / scale, centered / scale, (0, 1), method="bvls")
        return np.asarray(solution.x)

    @override
    def to_predictions(self, outputs: Array) -> Array:
        return outputs


def make_probe_head(target: Target) -> BaseProbeHead:
    """Create the head for the type of `target`."""
    head_classes = {
        BinaryTarget.type_name: LogisticHead,
        MulticlassTarget.type_name: MultinomialHead,
        ContinuousTarget.type_name: RidgeHead,
    }
    return head_classes[target.type_name](target)


def _compute_auc(scores: Array, labels: Array, weights: Array) -> float:
    """Compute the weighted AUC of `scores`. A tied pair counts as one half."""
    negatives, positives = scores[labels == 0], scores[labels == 1]
    order = negatives.argsort()
    cumulative = np.cumulative_sum(weights[labels == 0][order], include_initial=True)
    left = cumulative[np.searchsorted(negatives, positives, "left", order)]
    right = cumulative[np.searchsorted(negatives, positives, "right", order)]
    return float(compute_weighted_mean(left + right, weights[labels == 1]) / (2 * cumulative[-1]))


def _fit_binary_calibration(scores: Array, labels: Array, weights: Array) -> tuple[float, float]:
    """Fit a slope and an intercept that map `scores` to a log-likelihood ratio.

    A strong penalty ranks well, but shrinks all probabilities to the prevalence. Held-out scores
    give the true effect size. Its estimate is the posterior mean under a flat prior on positive
    values, so sampling error can flatten the probabilities but cannot reverse their order.
    """
    is_positive = labels == 1
    if is_positive.all() or not is_positive.any():
        return 0.0, 0.0
    positive_mean, negative_mean = (
        float(compute_weighted_mean(scores[mask], weights[mask]))
        for mask in (is_positive, ~is_positive)
    )
    difference = positive_mean - negative_mean
    residuals = scores - np.where(is_positive, positive_mean, negative_mean)
    std = np.sqrt(residuals**2 @ weights / (len(scores) - 1))
    std = max(std, abs(difference) / MAX_EFFECT_SIZE)
    if std < MIN_SCORE_STD:
        return 0.0, 0.0
    standard_error = np.sqrt(1 / weights[is_positive].sum() + 1 / weights[~is_positive].sum())
    z = difference / std / standard_error
    # The mean of a normal distribution that is truncated at 0.
    effect_size = standard_error * (z + (2 / np.pi) ** 0.5 / erfcx(-z / 2**0.5))
    slope = effect_size / std
    return slope, -slope * (positive_mean + negative_mean) / 2
