"""Covariate model of the matched metrics, which compare subjects with similar covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bench.core.arrays import Array

MAIN_EFFECT_PENALTY = 0.1  # only keeps the coefficient of a site with one class finite
SPLINE_PENALTY = 1.0
SPLINE_KNOTS = (0.25, 0.5, 0.75)  # quantiles
STRATUM_WIDTH = 1.0  # in log-odds
MAX_NEWTON_STEPS, NEWTON_TOLERANCE = 50, 1e-6


@dataclass(eq=False)
class CovariateModel:
    """Model of the labels given the covariates, over the test subjects of one seed.

    It is fitted to test labels, and is used only to score predictions that are already stored.

    Attributes
    ----------
    covariates : mapping of str to ndarray
        Strings for a categorical covariate ("" if missing), or floats (NaN if missing).
    labels : ndarray
    folds : ndarray of int
        The test fold of each subject.
    """

    covariates: Mapping[str, Array]
    labels: Array
    folds: Array
    _matches: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)

    def match_class(self, label: int) -> tuple[Array, Array]:
        """Return each subject's propensity stratum and overlap weight, for `label` vs the rest.

        Stratification leaves residual imbalance within each stratum. Overlap weights (Li, Morgan
        and Zaslavsky, 2018) equalize the covariate distributions of the classes there.
        """
        if label not in self._matches:
            is_member = self.labels == label
            log_odds = _fit_log_odds(*self._design, is_member)
            strata = np.rint((log_odds - np.median(log_odds)) / STRATUM_WIDTH).astype(int)
            weights = np.abs(is_member - _compute_sigmoid(log_odds))
            self._matches[label] = strata - strata.min(), weights
        return self._matches[label]

    def compute_residuals(self, values: Array) -> Array:
        """Regress the covariates and the fold means out of `values`."""
        basis = self._orthonormal_basis
        return np.asarray(values - basis @ (values @ basis))

    @cached_property
    def _orthonormal_basis(self) -> Array:
        columns = np.column_stack([self._design[0], self.folds[:, None] == np.unique(self.folds)])
        vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
        return np.asarray(vectors[:, singular_values > 1e-8 * singular_values[0]])

    @cached_property
    def _design(self) -> tuple[Array, Array]:
        """Design matrix, and the ridge penalty of each column."""
        main_effects: list[Array] = [np.ones((len(self.labels), 1))]
        splines: list[Array] = []
        for values in self.covariates.values():
            if values.dtype.kind == "U":
                main_effects.append(values[:, None] == np.unique(values))
            elif len(np.unique(known := values[~np.isnan(values)])) > 1:
                scaled = np.nan_to_num((values - known.mean()) / known.std())[:, None]
                main_effects += [scaled, np.isnan(values)[:, None]]
                splines.append((scaled - np.quantile(scaled, SPLINE_KNOTS)).clip(0))
        design = np.column_stack([*main_effects, *splines])
        penalties = np.full(design.shape[1], SPLINE_PENALTY)
        penalties[: sum(block.shape[1] for block in main_effects)] = MAIN_EFFECT_PENALTY
        return design, penalties


def _fit_log_odds(design: Array, penalties: Array, outcomes: Array) -> Array:
    """Fit a ridge logistic regression. Importing scikit-learn would double a table's runtime."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        fitted = _compute_sigmoid(design @ coefficients)
        hessian = (design.T * (fitted * (1 - fitted))) @ design + np.diag(penalties)
        step = np.linalg.solve(hessian, (outcomes - fitted) @ design - penalties * coefficients)
        coefficients += step / max(1.0, np.abs(step).max() / 2)  # damped near separation
        if np.abs(step).max() < NEWTON_TOLERANCE:
            break
    return np.asarray(design @ coefficients)


def _compute_sigmoid(log_odds: Array) -> Array:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
