"""Fitting of the linear probe: penalty selection, calibration, and stacking with source models.

All model selection uses held-out labels of the primary cohort.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.datasets.scans import Labelled
from bench.datasets.targets import DEFAULT_TARGET, Target
from bench.methods.features.cache import compute_content_key
from bench.methods.features.sources import PRIMARY_SOURCE
from bench.methods.probe.heads import BaseProbeHead, HeldOutLabels, make_probe_head
from bench.methods.probe.solvers import compute_scores, compute_weighted_mean
from bench.methods.probe.span import (
    ScaledFeatures,
    compute_basis,
    multiply_blockwise,
)
from bench.methods.probe.transfer import (
    Borrowing,
    SourceModel,
    compute_stacking_weights,
    compute_within_site_correlation,
)

INNER_FOLD_COUNT = 5
MAX_CACHED_MODELS = 8

type LabelledFeatures = tuple[Sequence[Array], Labelled]


@dataclass(frozen=True)
class _LinearModel:
    """A linear model whose outputs are the head's prior plus `weight @ features + bias`."""

    weight: Array  # outputs × features
    bias: Array  # outputs
    held_out_scores: Array  # outputs × held-out scans, as offsets from the prior


_models: OrderedDict[Hashable, _LinearModel] = OrderedDict()
_models_lock = threading.Lock()


class _CohortProblem:
    """The labelled scans of one cohort, with a validation set or inner folds to select on."""

    def __init__(
        self,
        train: LabelledFeatures,
        validation: LabelledFeatures | None,
        by_column: bool,
        head: BaseProbeHead,
    ) -> None:
        self.feature_groups, self.train = train
        self.validation, self.by_column, self.head = validation, by_column, head
        self.held_out_groups, self.held_out = validation or train
        self.targets = head.encode_labels(self.train.labels)
        self.weights = self.train.weights
        self.held_out_labels = HeldOutLabels(
            targets=head.encode_labels(self.held_out.labels),
            weights=self.held_out.weights,
            train_means=compute_weighted_mean(self.targets, self.weights),
        )
        self.subject_count = len(np.unique(self.held_out.groups))
        self.folds = np.zeros((0, len(self.weights)), bool)
        if validation is None:
            self.folds = assign_inner_folds(self.train.labels, self.train.groups, head)

    def fit_model(self) -> _LinearModel:
        """Fit one model per feature group, and combine them.

        Results are cached by content: a source cohort recurs in every fold, and the primary model
        recurs in the configurations with and without borrowing.
        """
        if self.validation:
            return self._fit_groups()
        arrays = [*self.feature_groups, self.train.labels, self.folds, self.train.weights]
        key = (self.head.target, self.by_column, *map(compute_content_key, arrays))
        with _models_lock:
            model = _models.pop(key, None)
        model = model or self._fit_groups()
        with _models_lock:
            _models[key] = model
            if len(_models) > MAX_CACHED_MODELS:
                _models.popitem(last=False)
        return model

    def compute_correlation(self, model: _LinearModel) -> Array:
        """Return the held-out correlation of each output with its labels; 0 if none is held out."""
        is_held_out = bool(self.validation or len(self.folds))
        return is_held_out * compute_within_site_correlation(
            model.held_out_scores,
            self.held_out_labels.targets,
            self.held_out.scans.site,
            self.held_out.weights,
        )

    def center_source(self, source: SourceModel) -> _LinearModel:
        """Apply `source` to the first feature group, with a mean of 0 on the training scans."""
        weight = source.weight.astype(np.float64)
        train_scores, scores = (
            multiply_blockwise(groups[0], weight.T).T
            for groups in (self.feature_groups, self.held_out_groups)
        )
        bias = -compute_weighted_mean(train_scores, self.weights)
        padding = sum(group.shape[1] for group in self.feature_groups[1:])
        return _LinearModel(np.pad(weight, ((0, 0), (0, padding))), bias, scores + bias[:, None])

    def stack_models(self, primary: _LinearModel, sources: Sequence[SourceModel]) -> _LinearModel:
        """Combine `primary` with `sources`, and calibrate the result."""
        models = [primary, *map(self.center_source, sources)]
        weights = compute_stacking_weights(
            np.stack([model.held_out_scores for model in models]),
            self.held_out_labels.targets,
            self.held_out.weights,
            self.subject_count,
            sources,
        )
        if not weights[1:].any():
            return primary
        stacked = _sum_models(models, weights)
        slope, intercept = self.head.fit_calibration(stacked.held_out_scores, self.held_out_labels)
        scaled = _sum_models([stacked], slope[None])
        return replace(
            scaled,
            bias=scaled.bias + intercept,
            held_out_scores=scaled.held_out_scores + intercept[:, None],
        )

    def _fit_groups(self) -> _LinearModel:
        models = [self._fit_group(index) for index in range(len(self.feature_groups))]
        scores = np.stack([model.held_out_scores for model in models])
        factors = self.head.fit_group_weights(scores, self.held_out_labels)
        weights = [factor * model.weight for factor, model in zip(factors, models, strict=True)]
        return _LinearModel(
            np.concatenate(weights, axis=1),
            factors @ np.stack([model.bias for model in models]),
            np.tensordot(factors, scores, 1),
        )

    def _fit_group(self, index: int) -> _LinearModel:
        """Fit the calibrated model of the best penalty on one feature group."""
        x = ScaledFeatures(self.feature_groups[index], self.by_column, self.weights)
        basis = compute_basis(x)
        # The shapes are penalties × outputs × components, and penalties × outputs × scans.
        path, scores = self.head.fit_path(basis, self.targets, self.folds)
        if self.validation:
            weights = basis.to_feature_weights(np.concatenate(path)) * x.scale
            scores = multiply_blockwise(self.held_out_groups[index], weights.T).T
            scores = (scores - (weights @ x.mean)[:, None]).reshape(*path.shape[:2], -1)
        elif not len(self.folds):  # a class has one subject, so only training scores are available
            scores = compute_scores(basis, path)
        best_index = int(self.head.compute_score(scores, self.held_out_labels).argmax())
        slope, intercept = self.head.fit_calibration(scores[best_index], self.held_out_labels)
        weight = basis.to_feature_weights(slope[:, None] * path[best_index]) * x.scale
        calibrated = slope[:, None] * scores[best_index] + intercept[:, None]
        return _LinearModel(weight, intercept - weight @ x.mean, calibrated)


def fit_probe(
    feature_groups: Sequence[Array],
    train: Labelled,
    validation: LabelledFeatures | None = None,
    by_column: bool = False,
    target: Target = DEFAULT_TARGET,
    borrowing: Borrowing | None = None,
) -> ArrayDict:
    """Fit the linear probe.

    Parameters
    ----------
    feature_groups : sequence of ndarray, each of shape (scans, features)
        Each group gets a separate model with a separate penalty.
    train : Labelled
        The training scans and their labels. Each borrowed cohort among them gets a separate model
        on the first feature group, which is stacked with the primary cohort's.
    validation : tuple of (sequence of ndarray, Labelled), optional
        The feature groups and the labels of a validation set. By default, inner cross-validation.
    by_column : bool
        Whether to standardize each feature. Otherwise each group is scaled by a single factor.
    target : Target
        The prediction target.
    borrowing : Borrowing, optional
        Source models that were fitted beforehand.

    Returns
    -------
    dict of str to ndarray
        "weight", with one entry per feature, and "bias". For a multiclass target, both have a
        last axis of classes. "correlation" and "subject_count" are as in `SourceModel`.
    """
    head = make_probe_head(target)

    def select_cohort(groups: Sequence[Array], source: int) -> LabelledFeatures:
        mask = train.scans.source == source
        if mask.all():
            return groups, train
        return [group[mask] for group in groups], train[mask]

    sources = [model.get() for model in borrowing.models] if borrowing else []
    for source in sorted(set(train.scans.source.tolist()) - {PRIMARY_SOURCE}):
        problem = _CohortProblem(select_cohort(feature_groups[:1], source), None, by_column, head)
        if len(problem.folds):  # without cross-validation, a source has no evidence of signal
            model = problem.fit_model()
            correlation = problem.compute_correlation(model)
            sources.append(SourceModel(model.weight, correlation, problem.subject_count))

    primary = select_cohort(feature_groups, PRIMARY_SOURCE)
    problem = _CohortProblem(primary, validation, by_column, head)
    if borrowing and borrowing.source_only:
        weights = np.full((len(sources), len(problem.targets)), 1 / len(sources))
        model = _sum_models([problem.center_source(item) for item in sources], weights)
    else:
        model = problem.fit_model()
        if sources:
            model = problem.stack_models(model, sources)
    bias = head.compute_prior(problem.held_out_labels.train_means) + model.bias
    shape = target.prediction_shape
    return {
        "weight": model.weight.T.reshape(-1, *shape),
        "bias": bias.reshape(shape),
        "correlation": problem.compute_correlation(model),
        "subject_count": np.array(float(problem.subject_count)),
    }


def _sum_models(models: Sequence[_LinearModel], weights: Array) -> _LinearModel:
    """Sum `models` with `weights`, models × outputs."""
    scores = np.stack([model.held_out_scores for model in models])
    return _LinearModel(
        np.einsum("mo,mof->of", weights, np.stack([model.weight for model in models])),
        (weights * np.stack([model.bias for model in models])).sum(0),
        np.einsum("mo,mos->os", weights, scores),
    )


def assign_inner_folds(labels: Array, groups: Array, head: BaseProbeHead) -> Array:
    """Assign `groups` to folds round-robin by mean label; return the folds × scans test mask."""
    fold_count = min(INNER_FOLD_COUNT, head.get_max_fold_count(labels, groups))
    if fold_count < 2:
        return np.zeros((0, len(labels)), bool)
    _, group_indices = np.unique(groups, return_inverse=True)
    # Families with both classes sort between the controls and the patients. The groups that contain
    # a given class are therefore consecutive, and that class occurs in every fold.
    mean_labels = np.bincount(group_indices, labels) / np.bincount(group_indices)
    ranks = np.argsort(np.argsort(mean_labels, kind="stable"))
    return np.asarray(ranks[group_indices] % fold_count == np.arange(fold_count)[:, None])
