"""Detection of preprocessing differences between classes or sites.

A method cannot distinguish a disorder from a difference in filtering, denoising or matrix type.
Statistics that a disorder should barely affect are therefore compared between classes, both across
and within sites. Sites inherently differ in most statistics, so they are compared only by the
signatures of a matrix type or denoising step.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import format_truncated_list
from bench.core.options import format_option
from bench.datasets.hypothesis_tests import compare_categories, compare_numbers
from bench.datasets.identity.fingerprinting import select_evenly
from bench.datasets.normalization import normalize_category
from bench.datasets.preparation.scan_statistics import (
    MATRIX_SUMMARIES,
    MEAN_CORRELATION,
    ROI_STATISTICS,
    Matrices,
    ScanSample,
)
from bench.datasets.raw_cohort import RawCohort, Record

REJECTION_AUC, WARNING_AUC, CONFIRMATION_AUC = 0.9, 0.8, 0.7
SERIES_REJECTION_AUC = 0.95  # connectivity reflects time series statistics only in part
FISHER_Z_REJECTION_AUC = 0.75  # a difference of exactly this form is strong evidence
SITE_WARNING_AUC = 0.98
SIGNIFICANCE_LEVEL = 1e-3  # divided by the number of sites for per-site tests
CONFIRMATION_LEVEL = 0.01
MIN_ROI_EFFECT = 0.4  # Cohen's d, below which an ROI or a connection counts as unchanged
MAX_SAMPLE_SIZE = 250  # per class

MAX_REGRESSED_GLOBAL_VARIANCE = 0.1  # real scans exceed 1
MIN_EIGENVALUE = -0.1  # rounding to two decimals stays above it
MAX_PARTIAL_EIGENVALUE = 2.05  # the exact bound for partial correlations is 2
MAX_TANH_CORRELATION = np.tanh(1.001)

ENTITY_PATTERN = re.compile(r"(?:^|_)([a-zA-Z]+)-([a-zA-Z\d+]+)")
IDENTIFYING_ENTITIES = {"sub", "ses", "run", "site"}
# Entities that describe a file's content. Sites may differ in the other entities, such as acq.
CONTENT_ENTITIES = {"atlas", "seg", "scale", "stat", "meas"}
BIDS_ENTITIES = {
    *CONTENT_ENTITIES,
    "task",
    "acq",
    "ce",
    "rec",
    "dir",
    "echo",
    "space",
    "res",
    "desc",
}


class Difference(NamedTuple):
    """A difference in preprocessing between two groups of scans."""

    text: str
    auc: float  # for separating the two groups
    is_error: bool  # False for a warning


class _Comparison(NamedTuple):
    """Two groups of the sampled scans."""

    indices: Array
    groups: Array  # 0 or 1 for each of `indices`
    names: tuple[str, str]
    significance_level: float
    between_classes: bool  # False for one site against the others


def check_processing(raw_cohort: RawCohort, assume_equal: bool) -> None:
    """Add a problem for the first difference that nearly separates two groups, or a warning.

    With `assume_equal`, every difference is only a warning.
    """
    differences = find_differences(raw_cohort)
    errors = [difference for difference in differences if difference.is_error]
    if errors and not assume_equal:
        option = format_option("assume_equal_processing", True)
        advice = f"Preprocess all scans identically, or set {option} if they already were"
        raw_cohort.problems.append(f"{errors[0].text}. {advice}")
    elif differences:
        raw_cohort.warnings.append((errors or differences)[0].text)


def find_differences(raw_cohort: RawCohort) -> list[Difference]:
    """Return the differences of at least `WARNING_AUC`, the most specific cause first."""
    records = _sample_records(raw_cohort)
    comparisons = list(_list_comparisons(raw_cohort, records))
    if not comparisons:
        return []
    sample = ScanSample.from_records(raw_cohort, records)
    entities = _parse_entities(raw_cohort, records)
    comparators = [_compare_fisher_z] if not raw_cohort.has_series else []
    comparators += [
        _compare_signatures,
        _compare_coverage,
        _compare_roi_statistics,
        _compare_matrices,
    ]
    differences: list[Difference] = []
    for comparison in comparisons:
        differences += _compare_entities(entities, comparison)
    for compare in comparators:
        for comparison in comparisons:
            differences += compare(sample, comparison)
    return [
        difference
        for difference in differences
        if difference.is_error or difference.auc >= WARNING_AUC
    ]


def _sample_records(raw_cohort: RawCohort) -> list[Record]:
    """Return one labelled scan of each observation, and at most `MAX_SAMPLE_SIZE` per class."""
    labels = np.array([record.label for record in raw_cohort.usable_records])
    records = list(compress(raw_cohort.usable_records, raw_cohort.target.is_known(labels)))
    observation_ids = raw_cohort.make_observation_ids(records)
    records = [records[index] for index in np.unique(observation_ids, return_index=True)[1]]
    records.sort(key=lambda record: record.site)
    classes = np.array([record.label for record in records]) * bool(raw_cohort.target.class_names)
    indices_by_class = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    return [
        records[i]
        for indices in indices_by_class
        for i in indices[select_evenly(len(indices), MAX_SAMPLE_SIZE)]
    ]


def _list_comparisons(raw_cohort: RawCohort, records: Sequence[Record]) -> Iterator[_Comparison]:
    target = raw_cohort.target
    sites = np.array([record.site for record in records])
    site_names = sorted(set(sites.tolist()) - {""}) if len(set(sites)) > 1 else []
    site_level = SIGNIFICANCE_LEVEL / max(len(site_names), 1)
    contrasts = target.binarize_labels(np.array([record.label for record in records]))
    for index, groups in enumerate(contrasts):
        if not target.class_names:
            names = (f"the lower half of {target.column}", "the upper half")
        elif len(contrasts) == 1:
            names = (target.class_names[0], target.class_names[1])
        else:
            names = ("the other classes", target.class_names[index])
        yield _Comparison(np.arange(len(records)), groups, names, SIGNIFICANCE_LEVEL, True)
        for site in site_names:
            indices = np.flatnonzero(sites == site)
            site_group_names = (f"{names[0]} at {site}", f"{names[1]} at {site}")
            yield _Comparison(indices, groups[indices], site_group_names, site_level, True)
    for site in site_names:
        groups, names = (sites == site).astype(int), ("the other sites", f"the site {site}")
        yield _Comparison(np.arange(len(records)), groups, names, site_level, False)


def _parse_entities(raw_cohort: RawCohort, records: Sequence[Record]) -> dict[str, Array]:
    """Return each entity's value in each record's file name, or "" where the name lacks it."""
    class_names = {normalize_category(name) for name in raw_cohort.target.class_names}
    label_column = raw_cohort.used_columns.get("label", "")
    entities_by_record = []
    for record in records:
        pairs = ENTITY_PATTERN.findall(re.split(r"[/\\]", record.file)[-1])
        is_bids = any(key == "sub" for key, _ in pairs)  # otherwise patient-01 is not an entity
        labels = {*class_names, normalize_category(record.cells.get(label_column, ""))}
        entities_by_record.append(
            {
                key: value
                for key, value in pairs
                if (is_bids or key in BIDS_ENTITIES) and key not in IDENTIFYING_ENTITIES
                # A file may be named for its class, as in group-ASD or task-rest.
                if normalize_category(value) not in labels
                or (key in BIDS_ENTITIES and value.isdigit())
            }
        )
    keys = sorted({key for entities in entities_by_record for key in entities})
    return {
        key: np.array([entities.get(key, "") for entities in entities_by_record]) for key in keys
    }


def _compare_entities(entities: dict[str, Array], comparison: _Comparison) -> Iterator[Difference]:
    for key, column in entities.items():
        values = column[comparison.indices]
        if comparison.between_classes or key in CONTENT_ENTITIES:
            auc, p_value = compare_categories(
                values, comparison.groups, comparison.significance_level
            )
            if p_value < comparison.significance_level and len(set(values)) <= len(values) / 4:
                descriptions = [
                    format_truncated_list(
                        [f"{key}-{value}" if value else f"no {key}" for value in np.unique(group)],
                        2,
                    )
                    for group in _split_by_group(values, comparison)
                ]
                yield _make_difference(
                    comparison, "an entity of the file names", descriptions, auc, ""
                )


def _compare_fisher_z(sample: ScanSample, comparison: _Comparison) -> Iterator[Difference]:
    """Yield a difference in the strongest connections that Fisher's transform explains."""
    if not np.ptp(comparison.groups):
        return
    edges = sample.matrices.edges[comparison.indices]
    mean = edges.mean(axis=0)
    strongest_indices = np.argsort(-np.abs(mean))[: max(5, len(mean) // 20)]
    edges = edges[:, strongest_indices] * np.sign(mean[strongest_indices])
    lower, higher = sorted(_split_by_group(edges, comparison), key=lambda group: group.mean())
    residual = np.linalg.norm(np.tanh(higher).mean(axis=0) - lower.mean(axis=0))
    if residual >= np.linalg.norm(higher.mean(axis=0) - lower.mean(axis=0)) / 2:
        return
    cause = "that one group's files hold Fisher z and the other's Pearson's r"
    name = "the fraction of matrices with no value beyond 1"
    is_within_one = sample.max_correlations <= MAX_TANH_CORRELATION
    differences = [*_compare_fractions(is_within_one, comparison, name, cause)]
    if comparison.between_classes:  # between sites, the scanner alone may explain this
        name = "the mean of the strongest correlations"
        differences += _compare_values(edges.mean(axis=1), comparison, name, 0, cause)
    for difference in differences:
        yield difference._replace(is_error=difference.auc >= FISHER_Z_REJECTION_AUC)


def _compare_signatures(sample: ScanSample, comparison: _Comparison) -> Iterator[Difference]:
    """Compare the signatures that are specific to a matrix type or a denoising step."""
    min_eigenvalues, max_eigenvalues = sample.matrices.eigenvalues[:, [0, -1]].T
    cause = "partial correlations, or another matrix type, in one group"
    name = "the fraction of matrices with a negative eigenvalue"
    yield from _compare_fractions(min_eigenvalues < MIN_EIGENVALUE, comparison, name, cause)
    are_matrices = not sample.roi_statistics.size
    is_structured = np.quantile(max_eigenvalues, 0.9) > 2 * MAX_PARTIAL_EIGENVALUE
    if are_matrices and is_structured and not comparison.between_classes:
        name = "the fraction of matrices with no eigenvalue above 2"
        yield from _compare_fractions(
            max_eigenvalues < MAX_PARTIAL_EIGENVALUE, comparison, name, cause
        )
    yield from _compare_fractions(
        sample.global_variances < MAX_REGRESSED_GLOBAL_VARIANCE,
        comparison,
        "the fraction of scans without a global signal",
        "global signal regression in one group",
    )


def _compare_coverage(sample: ScanSample, comparison: _Comparison) -> Iterator[Difference]:
    cause = (
        "a different field of view or coverage threshold; "
        f"{format_option('only_rois')} can exclude such ROIs"
    )
    counts = sample.is_uncovered[comparison.indices].sum(axis=1)
    if not (comparison.between_classes and counts.any()):
        return
    auc, p_value = compare_numbers(counts, comparison.groups, comparison.significance_level)
    if p_value < comparison.significance_level:
        means = [f"{group.mean():.1f}" for group in _split_by_group(counts, comparison)]
        yield _make_difference(comparison, "the mean count of uncovered ROIs", means, auc, cause)
    if np.ptp(comparison.groups):  # the groups may lack equally many, but different, ROIs
        first, second = _split_by_group(sample.is_uncovered[comparison.indices], comparison)
        roi_index = int(np.abs(first.mean(axis=0) - second.mean(axis=0)).argmax())
        name = f"the fraction of scans without ROI {roi_index + 1}"
        yield from _compare_fractions(sample.is_uncovered[:, roi_index], comparison, name, cause)


def _compare_fractions(
    mask: Array, comparison: _Comparison, name: str, cause: str
) -> Iterator[Difference]:
    values = mask[comparison.indices]
    auc, p_value = compare_categories(values, comparison.groups, comparison.significance_level)
    if p_value < comparison.significance_level:
        fractions = [f"{group.mean():.0%}" for group in _split_by_group(values, comparison)]
        yield _make_difference(comparison, name, fractions, auc, cause)


def _compare_values(
    values: Array, comparison: _Comparison, name: str, tolerance: float, cause: str
) -> Iterator[Difference]:
    """Compare `values`, which has an entry for each of `comparison.indices`."""
    auc, p_value = compare_numbers(values, comparison.groups, comparison.significance_level)
    if p_value < comparison.significance_level:
        medians = [np.median(group) for group in _split_by_group(values, comparison)]
        if abs(medians[1] - medians[0]) >= tolerance:
            yield _make_difference(
                comparison, name, [f"{median:.2f}" for median in medians], auc, cause
            )


def _compare_roi_statistics(sample: ScanSample, comparison: _Comparison) -> Iterator[Difference]:
    """Yield the differences in nearly all ROIs. Even a strong true effect spares some ROIs."""
    if not comparison.between_classes:
        return
    by_statistic = sample.roi_statistics[comparison.indices].swapaxes(0, 1)
    for values, statistic in zip(by_statistic, ROI_STATISTICS, strict=False):
        for difference in _compare_values(np.median(values, axis=1), comparison, *statistic):
            effects = _compute_effect_sizes(values, comparison)[values.any(axis=0)]
            if np.quantile(effects * np.sign(np.median(effects)), 0.15) > MIN_ROI_EFFECT:
                yield difference._replace(is_error=difference.auc >= SERIES_REJECTION_AUC)


def _compare_matrices(sample: ScanSample, comparison: _Comparison) -> Iterator[Difference]:
    for name, (compute, tolerance, cause) in MATRIX_SUMMARIES.items():
        if not (comparison.between_classes or name == MEAN_CORRELATION):
            continue
        values = sample.matrix_summaries[name][comparison.indices]
        for difference in _compare_values(values, comparison, name, tolerance, cause):
            if not comparison.between_classes:
                if difference.auc >= SITE_WARNING_AUC:
                    yield difference._replace(is_error=False)
            elif difference.auc >= WARNING_AUC and _is_widespread(sample, comparison, compute):
                yield difference


def _is_widespread(
    sample: ScanSample, comparison: _Comparison, compute: Callable[[Matrices], Array]
) -> bool:
    """Return whether the groups also differ within the least affected quarter of the ROIs."""
    matrices = sample.matrices.values[comparison.indices]
    distances = _compute_effect_sizes(matrices, comparison) ** 2
    roi_count = len(distances)
    retained_count = max(min(4, roi_count // 2), roi_count // 4)
    if retained_count < 3:
        return False
    # Greedy elimination removes an effect in pairs of ROIs, and ranking by sum one in a block.
    greedy_indices = np.arange(roi_count)
    while len(greedy_indices) > retained_count:
        greedy_indices = np.delete(
            greedy_indices, distances[np.ix_(greedy_indices, greedy_indices)].sum(axis=0).argmax()
        )
    null_variance = sum(1 / len(group) for group in _split_by_group(matrices, comparison))

    def is_different_within(roi_indices: Array) -> bool:
        submatrices = Matrices(matrices[:, roi_indices][:, :, roi_indices])
        auc, p_value = compare_numbers(compute(submatrices), comparison.groups, CONFIRMATION_LEVEL)
        mean_squared_effect = np.mean(_compute_effect_sizes(submatrices.edges, comparison) ** 2)
        first, second = (
            group.var(axis=0) + 1e-6 for group in _split_by_group(submatrices.edges, comparison)
        )
        log_variance_ratio = abs(np.log(second / first).mean())  # as from filtering or less data
        return bool(
            (auc >= CONFIRMATION_AUC and p_value < CONFIRMATION_LEVEL)
            or mean_squared_effect > 2 * null_variance + MIN_ROI_EFFECT**2
            or log_variance_ratio > max(0.5, 3.5 * np.sqrt(2 * null_variance / len(first)))
        )

    return is_different_within(greedy_indices) and is_different_within(
        np.argsort(distances.sum(axis=0))[:retained_count]
    )


def _compute_effect_sizes(values: Array, comparison: _Comparison) -> Array:
    """Return Cohen's d along the first axis."""
    first, second = _split_by_group(values, comparison)
    variance = (first.var(axis=0) + second.var(axis=0)) / 2
    return np.asarray((second.mean(axis=0) - first.mean(axis=0)) / np.sqrt(variance.clip(1e-6)))


def _split_by_group(values: Array, comparison: _Comparison) -> tuple[Array, Array]:
    return values[comparison.groups == 0], values[comparison.groups == 1]


def _make_difference(
    comparison: _Comparison, name: str, values: Sequence[str], auc: float, cause: str
) -> Difference:
    groups = "classes" if comparison.between_classes else "sites"
    first, second = comparison.names
    text = (
        f"the {groups} look differently processed: {name} is {values[0]} for {first} and "
        f"{values[1]} for {second} (AUC {100 * auc:.0f})"
    )
    return Difference(
        f"{text}. A likely cause is {cause}" if cause else text, auc, auc >= REJECTION_AUC
    )
