"""Base class of methods that replace the probe's solver, and keep its selection and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans
from bench.methods.features.cache import InputType, iter_per_scan
from bench.methods.features.graphs import fisher_transform
from bench.methods.features.matrices import stack_upper_triangles
from bench.methods.features.sources import PRIMARY_SOURCE, align_source_means
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.fitting import assign_inner_folds
from bench.methods.probe.heads import BaseProbeHead, HeldOutLabels, make_probe_head
from bench.methods.probe.shrinkage import fit_shrinkage
from bench.methods.probe.solvers import compute_weighted_mean
from bench.methods.probe.span import multiply_blockwise


@dataclass(frozen=True)
class Problem:
    """The data of a fit. The training scans come first, and any validation scans last."""

    features: Array  # scans × features
    targets: Array  # outputs × training scans
    weights: Array  # per training scan
    subject_ids: Array  # per training scan


class BaseSolver:
    """Base class of solvers whose scores are `design @ coefficients.T`, up to an intercept."""

    design: Array  # scans × coefficients
    candidates: Sequence[float]  # values of the hyperparameter; a tie selects the first

    def fit_coefficients(self, indices: Array, candidate: float) -> Array:
        """Fit outputs × coefficients on the training scans at `indices`."""
        raise NotImplementedError

    def store_model(self, method: BaseProbeMethod, coefficients: Array, bias: Array) -> None:
        """Store the calibrated model in the `state` of `method`, for its `compute_logits`."""
        shape = method.target.prediction_shape
        weight = coefficients.T.reshape(len(coefficients.T), *shape)
        method.set_state_group("probe", {"weight": weight, "bias": bias.reshape(shape)})


class BaseSolverMethod(BaseProbeMethod):
    """Base class of methods that fit a `BaseSolver` on one feature per ROI pair.

    The hyperparameter and the calibration are fitted on held-out scans of the primary cohort: the
    validation set if there is one, and otherwise inner folds that keep each group together.
    Borrowed cohorts are shifted to the primary cohort's mean, and join every training set.
    """

    def make_solver(self, problem: Problem) -> BaseSolver:
        """Create the solver of `problem`."""
        raise NotImplementedError

    @property
    @override
    def reads(self) -> InputType:
        return "connectivity"

    @property
    @override
    def has_edge_features(self) -> bool:
        return True

    @override
    def extract_features(self, scans: Scans) -> Array:
        results = iter_per_scan(_wrap_fisher_z, scans, reads=self.reads)
        return stack_upper_triangles((result["z"] for result in results), len(scans), scans.rois)

    @override
    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        head = make_probe_head(self.target)
        problem = self._build_problem(train, validation, head)
        solver = self.make_solver(problem)
        is_primary = train.scans.source == PRIMARY_SOURCE
        primary_weights = problem.weights * is_primary

        def fit_centered(indices: Array, candidate: float) -> tuple[Array, Array, Array]:
            """Return the coefficients, the mean training score, and all scores minus that mean."""
            coefficients = solver.fit_coefficients(indices, candidate)
            scores = multiply_blockwise(solver.design, coefficients.T).T
            mean = compute_weighted_mean(scores[:, indices], primary_weights[indices])
            return coefficients, mean, scores - mean[:, None]

        splits = _make_splits(train, validation, head)
        order = np.concatenate([held_out_indices for _, held_out_indices in splits]).argsort()
        scores = np.stack(
            [
                np.concatenate(
                    [fit_centered(fit, candidate)[2][:, test] for fit, test in splits], 1
                )
                for candidate in solver.candidates
            ]
        )[..., order]
        labelled = validation or train[is_primary]
        held_out = HeldOutLabels(
            targets=head.encode_labels(labelled.labels),
            weights=labelled.weights,
            train_means=compute_weighted_mean(problem.targets, primary_weights),
        )
        best_index = int(head.compute_score(scores, held_out).argmax())
        slope, intercept = head.fit_calibration(scores[best_index], held_out)
        all_indices = np.arange(len(train.labels))
        coefficients, mean, _ = fit_centered(all_indices, solver.candidates[best_index])
        bias = head.compute_prior(held_out.train_means) + intercept - slope * mean
        solver.store_model(self, slope[:, None] * coefficients, bias)
        self.set_state_group("shrinkage", fit_shrinkage(self.target, train, validation))

    def _build_problem(
        self, train: Labelled, validation: Labelled | None, head: BaseProbeHead
    ) -> Problem:
        features = align_source_means(self.get_corrected_features(train.scans), train)
        if validation:
            features = np.concatenate([features, self.get_corrected_features(validation.scans)])
        targets = head.encode_labels(train.labels)
        if not self.target.class_names:
            targets = align_source_means(targets.T, train).T
        return Problem(features, targets, train.weights, train.people)


def _wrap_fisher_z(correlation: Array) -> dict[str, Array]:
    return {"z": fisher_transform(correlation)}


def _make_splits(
    train: Labelled, validation: Labelled | None, head: BaseProbeHead
) -> list[tuple[Array, Array]]:
    """Return pairs of training and held-out row indices of a `Problem`."""
    scan_count = len(train.labels)
    if validation:
        return [(np.arange(scan_count), scan_count + np.arange(len(validation.labels)))]
    primary = np.flatnonzero(train.scans.source == PRIMARY_SOURCE)
    folds = assign_inner_folds(train.labels[primary], train.groups[primary], head)
    if not len(folds):  # a class has one subject, so only training scores are available
        return [(np.arange(scan_count), primary)]
    return [
        (np.flatnonzero(~np.isin(train.groups, train.groups[primary[fold]])), primary[fold])
        for fold in folds
    ]
