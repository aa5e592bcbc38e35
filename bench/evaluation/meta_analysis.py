"""Random-effects meta-analysis of estimates from independent cohorts.

docs/reference/statistics.md describes the model, and benchmarks/pooled_coverage.py measures the
coverage of its interval.
"""

from dataclasses import dataclass, replace

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.statistics import ROUNDING_ERROR, Estimate, run_t_test

BISECTION_STEPS = 60


@dataclass(frozen=True)
class Heterogeneity:
    """Variation of the true effect between cohorts.

    Attributes
    ----------
    tau2 : float
        The between-cohort variance τ², by the Paule–Mandel estimator.
    i2 : float
        I², the fraction of Cochran's Q that exceeds its expectation without heterogeneity.
    p_value : float
        Of Cochran's Q, for the null hypothesis of one effect in all cohorts.
    """

    tau2: float
    i2: float
    p_value: float


def pool_effects(effects: Array, standard_errors: Array) -> tuple[Estimate, Heterogeneity]:
    """Estimate the mean effect over K ≥ 2 cohorts, with a t interval on K − 1 degrees of freedom.

    This is the modified Hartung–Knapp interval (Röver, Knapp and Friede, 2015). Its variance factor
    is at least 1 by definition, and at most 1 with the Paule–Mandel estimator.

    Parameters
    ----------
    effects, standard_errors : ndarray of shape (cohorts,)
        A standard error of zero, as between two perfect scores, would get all the weight. It is
        replaced by the smallest positive one.
    """
    from scipy.special import chdtrc

    is_positive = standard_errors > ROUNDING_ERROR
    min_error = standard_errors[is_positive].min() if is_positive.any() else ROUNDING_ERROR
    variances = standard_errors.clip(min_error) ** 2
    degrees_of_freedom = len(effects) - 1
    tau2 = _estimate_tau2(effects, variances)
    weights = 1 / (variances + tau2)
    mean = np.average(effects, weights=weights)
    estimate = run_t_test(mean, 1 / weights.sum(), degrees_of_freedom, fallback_error=0.0)
    q = _compute_q(effects, variances)
    i2 = 1 - degrees_of_freedom / max(q, degrees_of_freedom)
    return (
        replace(estimate, unit_count=len(effects), test="cohorts"),
        Heterogeneity(tau2, i2, float(chdtrc(degrees_of_freedom, q))),
    )


def _compute_q(effects: Array, variances: Array) -> float:
    """Compute the inverse-variance weighted sum of squares around the weighted mean."""
    weights = 1 / variances
    return float(weights @ (effects - weights @ effects / weights.sum()) ** 2)


def _estimate_tau2(effects: Array, variances: Array) -> float:
    """Solve Q(τ²) = K − 1 by bisection. Importing scipy.optimize would take longer than a table."""
    expected_q = len(effects) - 1
    if _compute_q(effects, variances) <= expected_q:
        return 0.0
    low, high = 0.0, float(effects.var(ddof=1))  # Q decreases in τ², and is below K − 1 at `high`
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        if _compute_q(effects, variances + middle) > expected_q:
            low = middle
        else:
            high = middle
    return high
