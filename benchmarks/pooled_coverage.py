"""Measure the coverage of the pooled 95% interval, and of two common alternatives.

Usage: python benchmarks/pooled_coverage.py

Each cohort's effect is drawn around a mean of zero with standard deviation tau, and is observed
with a normal error. Its standard error is estimated on 100 degrees of freedom, as in the test over
subjects, or on 4, as in the test over the folds of one seed.
"""

from itertools import product

import numpy as np
from scipy import stats

from bench.evaluation.meta_analysis import pool_effects

REPETITIONS = 4000
STANDARD_ERRORS = {"1, 2": [1, 2], "2, 2, 2": [2, 2, 2], "1, 2, 4": [1, 2, 4]}


def measure_coverage(errors: list[int], tau: float, degrees_of_freedom: int) -> list[float]:
    """Return the coverage in percent of our interval, of Hartung–Knapp's and of the normal one."""
    rng, shape = np.random.default_rng(0), (REPETITIONS, len(errors))
    effects = rng.normal(0, np.hypot(errors, tau), shape)
    estimated_errors = errors * np.sqrt(
        rng.chisquare(degrees_of_freedom, shape) / degrees_of_freedom
    )
    estimates, heterogeneities = zip(
        *map(pool_effects, effects, estimated_errors, strict=True), strict=True
    )
    means = np.array([estimate.mean for estimate in estimates])
    z_scores = abs(means) / [estimate.standard_error for estimate in estimates]
    variances = estimated_errors**2 + np.array([[item.tau2] for item in heterogeneities])
    scales = np.sqrt(((effects - means[:, None]) ** 2 / variances).sum(axis=1) / (len(errors) - 1))
    is_covered = [
        [estimate.low < 0 < estimate.high for estimate in estimates],
        z_scores / scales < stats.t.ppf(0.975, len(errors) - 1),
        z_scores < stats.norm.ppf(0.975),
    ]
    return list(100 * np.mean(is_covered, axis=1))


if __name__ == "__main__":
    print("standard errors | tau | degrees of freedom | ours | Hartung-Knapp | normal")
    for name, tau, degrees_of_freedom in product(STANDARD_ERRORS, (0, 2, 6), (100, 4)):
        coverage = measure_coverage(STANDARD_ERRORS[name], tau, degrees_of_freedom)
        print(name, tau, degrees_of_freedom, *(f"{value:.1f}" for value in coverage), sep=" | ")
