"""Detection of confounding between the label and the amount of data (time points or runs).

Correlations from less data are noisier, so a method can separate classes that differ in length
without any neural effect. Unlike other differences in processing, length can be equalised.
"""

from collections.abc import Sequence

import numpy as np

from bench.core.arrays import Array
from bench.datasets.hypothesis_tests import SIGNIFICANCE_LEVEL, compute_chi_squared_p_value
from bench.datasets.raw_cohort import RawCohort, Record

# Lengths are ranked from 0 to 1 and scored by cos(πk × rank), as in Neyman's smooth test. The
# component k = 1 detects a shift between classes, k = 2 a difference in spread, and so on.
COMPONENT_COUNT = 4
# Tests lack power with few subjects, so a correlation of this size counts at any p-value.
STRONG_CORRELATION = 0.5
MAX_LOCAL_FRACTION = 0.1  # confounded sites with at most this fraction of scans are equalised alone


def find_sites_to_equalize(
    raw_cohort: RawCohort, records: Sequence[Record], amounts: Array
) -> list[str] | None:
    """Return the sites at which `amounts` must be equalised, or None for the whole cohort."""
    if not len(records) or np.ptp(amounts) == 0:
        return []
    observation_ids = raw_cohort.make_observation_ids(records)
    sites = np.array([record.site for record in records])
    labels = np.array([record.label for record in records])
    sites_by_contrast = [
        _find_confounded_sites(amounts, contrast, observation_ids, sites)
        for contrast in raw_cohort.target.binarize_labels(labels)
        if is_length_confounded(amounts, contrast, observation_ids, sites)
    ]
    if not all(sites_by_contrast):
        return None
    return sorted({site for site_names in sites_by_contrast for site in site_names})


def is_length_confounded(lengths: Array, labels: Array, subject_ids: Array, sites: Array) -> bool:
    """Return whether `lengths` differ between the binary `labels` within `sites`.

    Each array has one value per scan.
    """
    is_labelled = labels >= 0
    strata = [is_labelled & (sites == site) for site in np.unique(sites)]
    strata = [mask for mask in strata if len(set(labels[mask].tolist())) == 2]
    if not strata and len(set(labels[is_labelled].tolist())) == 2:
        strata = [is_labelled]  # no site has both classes, so all sites are pooled
    strata = [mask for mask in strata if np.ptp(lengths[mask]) > 0]
    if not strata:
        return False
    site_statistics = [
        _compute_score_statistics(lengths[mask], labels[mask], subject_ids[mask]) for mask in strata
    ]
    scores, variances, degrees_of_freedom = map(np.array, zip(*site_statistics, strict=True))
    corrected_level = SIGNIFICANCE_LEVEL / (2 * COMPONENT_COUNT - 1)  # Bonferroni, except one test
    for component in range(COMPONENT_COUNT):
        has_variance = variances[:, component] > 1e-12
        if not has_variance.any():
            continue
        score, variance = scores[has_variance, component], variances[has_variance, component]
        pooled_statistic = score.sum() ** 2 / variance.sum()
        summed_statistic = (score**2 / variance).sum()  # sites may differ in opposite directions
        pooled_level = SIGNIFICANCE_LEVEL if component == 0 else corrected_level
        if (
            summed_statistic / degrees_of_freedom.sum() >= STRONG_CORRELATION**2
            or compute_chi_squared_p_value(pooled_statistic, 1, pooled_level) < pooled_level
            or compute_chi_squared_p_value(summed_statistic, len(score), corrected_level)
            < corrected_level
        ):
            return True
    return False


def _find_confounded_sites(
    lengths: Array, labels: Array, subject_ids: Array, sites: Array
) -> list[str]:
    """Return the small sites to which the confounding is confined, or [] if it is not confined.

    In ABIDE, one small site scanned most patients for a shorter time than its controls. Truncating
    that site removes the leak, and the other thousand scans keep their full length.
    """

    def is_confounded(mask: Array) -> bool:
        return is_length_confounded(lengths[mask], labels[mask], subject_ids[mask], sites[mask])

    site_names = [str(site) for site in np.unique(sites) if is_confounded(sites == site)]
    is_affected = np.isin(sites, site_names)
    is_confined = is_affected.mean() <= MAX_LOCAL_FRACTION and not is_confounded(~is_affected)
    return site_names if is_confined else []


def _compute_score_statistics(
    lengths: Array, labels: Array, subject_ids: Array
) -> tuple[Array, Array, int]:
    """Return each component's score statistic and permutation variance, and the degrees of freedom.

    Each subject counts once, with the mean score of their scans.
    """
    _, length_indices, counts = np.unique(lengths, return_inverse=True, return_counts=True)
    ranks = ((np.cumsum(counts) - counts / 2) / len(lengths))[length_indices]
    scores = np.cos(np.pi * np.outer(ranks, np.arange(1, COMPONENT_COUNT + 1)))
    _, first_indices, inverse = np.unique(subject_ids, return_index=True, return_inverse=True)
    sums = np.column_stack([np.bincount(inverse, score) for score in scores.T])
    means = sums / np.bincount(inverse)[:, None]
    means -= means.mean(axis=0)
    centred_labels = labels[first_indices] - labels[first_indices].mean()
    degrees_of_freedom = max(len(first_indices) - 1, 1)
    variances = (means**2).sum(axis=0) * (centred_labels**2).sum() / degrees_of_freedom
    return centred_labels @ means, variances, degrees_of_freedom
