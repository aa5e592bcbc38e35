"""Detection of confounds that predict the label: site, TR, scan length and head motion."""

import numpy as np

from bench.core.arrays import Array
from bench.datasets.cohort import Cohort
from bench.datasets.hypothesis_tests import (
    SIGNIFICANCE_LEVEL,
    AucAndPValue,
    compare_categories,
    compare_numbers,
)

MIN_P_VALUE = 1e-300


def collect_confound_warnings(cohort: Cohort) -> list[str]:
    """Return a warning for each of site, TR, scan length and head motion that predicts the label.

    A multiclass target is tested one-vs-rest, and a continuous target by a median split.
    """
    contrasts = cohort.target.binarize_labels(cohort.labels)
    results = [_test_confounds(cohort, contrast) for contrast in contrasts]
    warnings = []
    for name in results[0] if results else ():
        auc, p_value = min((result[name] for result in results), key=lambda pair: pair[1])
        p_value = max(p_value * len(results), MIN_P_VALUE)  # Bonferroni correction
        if p_value < SIGNIFICANCE_LEVEL:
            warnings.append(f"{name} predicts the label (AUC {100 * auc:.0f}, p = {p_value:.1g})")
    return warnings


def _test_confounds(cohort: Cohort, contrast: Array) -> dict[str, AucAndPValue]:
    """Test each confound across observations, using the first scan's site and mean values."""
    labelled_indices = np.flatnonzero(contrast >= 0)
    observation_ids = cohort.observations[labelled_indices]
    _, first_indices, inverse = np.unique(observation_ids, return_index=True, return_inverse=True)
    scans, scan_indices = cohort.scans, labelled_indices[first_indices]
    labels = contrast[scan_indices]
    recorded_lengths = np.array([scan.recorded_length for scan in cohort.details])
    lengths = np.where(recorded_lengths > 0, recorded_lengths, scans.lengths)

    results = {"the site": compare_categories(scans.site[scan_indices], labels, SIGNIFICANCE_LEVEL)}
    covariates = {"the TR": scans.tr, "the scan length": lengths, "head motion": scans.motion}
    for name, values in covariates.items():
        means, has_value = _compute_group_means(values[labelled_indices], inverse, len(labels))
        results[name] = compare_numbers(means, labels[has_value], SIGNIFICANCE_LEVEL)
    return results


def _compute_group_means(values: Array, groups: Array, group_count: int) -> tuple[Array, Array]:
    """Return the means of the `groups` with any finite value, and a mask of those groups."""
    is_finite = np.isfinite(values)
    counts = np.bincount(groups[is_finite], minlength=group_count)
    sums = np.bincount(groups[is_finite], values[is_finite], minlength=group_count)
    has_value = counts > 0
    return (sums[has_value] / counts[has_value]).round(9), has_value  # rounding preserves ties
