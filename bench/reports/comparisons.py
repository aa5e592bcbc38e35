"""Mean scores and paired differences, with confidence intervals and p-values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.core.arrays import Array
from bench.evaluation.metrics.base import Metric
from bench.evaluation.protocols.registry import get_protocol_class
from bench.evaluation.statistics import (
    ROUNDING_ERROR,
    Estimate,
    adjust_holm,
    estimate_on_test_set,
    estimate_over_folds,
    estimate_over_subjects,
)
from bench.storage.records import StoredFit
from bench.storage.store import ConfigurationResults


class ScoreSummary(NamedTuple):
    """Mean and sample standard deviation of a metric, over the fits in which it is defined."""

    mean: float
    std: float
    fit_count: int


def summarize_scores(result: ConfigurationResults, metric_name: str) -> ScoreSummary:
    """Summarize one metric over the fits of `result`, ignoring NaN."""
    scores = result.scores[metric_name]
    scores = scores[~np.isnan(scores)]
    mean = float(scores.mean()) if len(scores) else np.nan
    std = float(scores.std(ddof=1)) if len(scores) > 1 else np.nan
    return ScoreSummary(mean, std, len(scores))


def format_mean(result: ConfigurationResults, metric_name: str) -> str:
    """Format the mean score of `result` with the metric's precision."""
    metric = result.scoring.all_metrics[metric_name]
    return metric.format_value(summarize_scores(result, metric_name).mean)


def restrict_to_shared_folds(
    first: ConfigurationResults, second: ConfigurationResults
) -> tuple[ConfigurationResults, ConfigurationResults]:
    """Return copies of `first` and `second` with only the test folds that both have."""
    shared_folds = {fit.test_fold for fit in first.fits} & {fit.test_fold for fit in second.fits}
    return (
        replace(first, fits=[fit for fit in first.fits if fit.test_fold in shared_folds]),
        replace(second, fits=[fit for fit in second.fits if fit.test_fold in shared_folds]),
    )


def estimate_mean(result: ConfigurationResults, metric_name: str) -> Estimate:
    """Estimate the mean score of `result`, with an interval clipped to the metric's range."""
    metric = result.scoring.all_metrics[metric_name]
    estimate = estimate_difference(result, 0.0, metric_name)
    return estimate.clip_interval(metric.min_value, metric.max_value)


def estimate_differences(
    pairs: Sequence[tuple[ConfigurationResults, ConfigurationResults | float]], metric_name: str
) -> list[Estimate]:
    """Apply `estimate_difference` to a family of `pairs`, with Holm-adjusted p-values.

    The confidence intervals are not adjusted.
    """
    estimates = [estimate_difference(result, baseline, metric_name) for result, baseline in pairs]
    p_values = np.array([estimate.p_value for estimate in estimates])
    return replace_p_values(estimates, adjust_holm(p_values))


def replace_p_values(estimates: Sequence[Estimate], p_values: Array) -> list[Estimate]:
    """Return copies of `estimates` that have the adjusted `p_values`."""
    return [
        replace(estimate, p_value=p_value)
        for estimate, p_value in zip(estimates, p_values.tolist(), strict=True)
    ]


def estimate_difference(
    result: ConfigurationResults, baseline: ConfigurationResults | float, metric_name: str
) -> Estimate:
    """Estimate the mean score of `result` minus that of `baseline`.

    Parameters
    ----------
    result : ConfigurationResults
        The configuration to test.
    baseline : ConfigurationResults or float
        A constant, or another configuration. Two configurations are paired over the test folds
        in which both have a score.
    metric_name : str
        A key of `result.scoring.all_metrics`.

    Returns
    -------
    Estimate
        From the test that the protocol and the stored predictions allow. It is empty if there is
        no shared test fold.
    """
    results = [result, baseline] if isinstance(baseline, ConfigurationResults) else [result]
    fit_indices = _pair_fits(results, metric_name)
    if not fit_indices[0]:
        return Estimate()
    scores = [
        item.scores[metric_name][indices]
        for item, indices in zip(results, fit_indices, strict=True)
    ]
    values = scores[0] - (scores[1] if isinstance(baseline, ConfigurationResults) else baseline)
    fits = [result.fits[index] for index in fit_indices[0]]
    folds = np.unique([fit.fold for fit in fits], return_inverse=True)[1]
    fold_count = int(folds.max()) + 1
    metric = result.scoring.all_metrics[metric_name]
    fallback_error = _compute_fallback_error(results, fits, values, metric)
    unit = get_protocol_class(result.metadata.protocol).unit_of_inference
    if unit == "site":
        site_means = np.bincount(folds, values) / np.bincount(folds)
        estimate = estimate_over_folds(site_means, fold_count, fallback_error)
        estimate = replace(estimate, test="sites" if estimate.test else "")
    elif unit == "person":
        influences = _sum_influences(results, fit_indices, metric_name)
        estimate = estimate_on_test_set(values, influences, fallback_error)
    else:
        influences = _sum_influences(results, fit_indices, metric_name)
        estimate = estimate_over_subjects(values, influences, fold_count, fallback_error)
    max_difference = metric.max_value - metric.min_value
    return estimate.clip_interval(-max_difference, max_difference)


def _pair_fits(results: Sequence[ConfigurationResults], metric_name: str) -> list[list[int]]:
    """Return, per result, the indices of the fits whose test fold has a score in all `results`."""
    lookups = []
    for result in results:
        scored_indices = np.flatnonzero(~np.isnan(result.scores[metric_name])).tolist()
        lookups.append({result.fits[index].test_fold: index for index in scored_indices})
    shared_folds = [fold for fold in lookups[0] if fold in lookups[-1]]
    return [[lookup[fold] for fold in shared_folds] for lookup in lookups]


def _sum_influences(
    results: Sequence[ConfigurationResults], fit_indices: Sequence[list[int]], metric_name: str
) -> Array:
    """Return each family's influence on the mean difference, or no values without predictions."""
    concatenated = []
    for result, indices in zip(results, fit_indices, strict=True):
        influences = result.scores.get_influences(metric_name)
        if not influences.keys() >= set(indices):
            return np.zeros(0)
        concatenated.append(np.concatenate([influences[index] for index in indices]))
    difference = concatenated[0] - sum(concatenated[1:])
    subjects, fits = results[0].subjects, results[0].fits
    groups = np.concatenate([subjects.get_groups(fits[index]) for index in fit_indices[0]])
    is_tested = np.bincount(groups) > 0
    return np.asarray(np.bincount(groups, difference)[is_tested] / len(fit_indices[0]))


def _compute_fallback_error(
    results: Sequence[ConfigurationResults],
    fits: Sequence[StoredFit],
    values: Array,
    metric: Metric,
) -> float:
    """Return the standard error to assume if neither subjects nor folds vary.

    By the rule of three, zero errors in n subjects are compatible with a rate of up to 3/n. Only
    identical results, and methods that ignore their input, have no uncertainty.
    """
    if np.ptp(values) > ROUNDING_ERROR:
        return 0.0
    are_equal = len(results) > 1 and abs(values[0]) < ROUNDING_ERROR
    if are_equal or all(_is_constant_predictor(result) for result in results):
        return 0.0
    if not metric.is_percentage:
        return np.nan
    first_seed_fits = [fit for fit in fits if fit.seed == fits[0].seed]
    class_sizes = Counter(label for fit in first_seed_fits for label in fit.labels)
    test_size = sum(fit.test_size for fit in first_seed_fits)
    min_class_size = min(class_sizes.values(), default=test_size / 2)
    return 100 * 3 / min_class_size / 2


def _is_constant_predictor(result: ConfigurationResults) -> bool:
    return result.identity.method == "majority" or all(fit.is_constant for fit in result.fits)


def compute_chance_scores(results: Sequence[ConfigurationResults]) -> dict[str, float]:
    """Compute the Majority baseline's scores for one cohort, whether or not it is in `results`."""
    scoring, metadata = results[0].scoring, results[0].metadata
    # The prevalence in a single test set may differ from that in Majority's training set.
    if get_protocol_class(metadata.protocol).unit_of_inference != "person":
        for result in results:
            if result.metadata.method.name == "majority" and result.fits:
                return {name: summarize_scores(result, name).mean for name in scoring.metrics}
    labels = _get_test_labels(results)
    if not len(labels) and metadata.cohort.is_binary:
        labels = (np.arange(metadata.cohort.people) < metadata.cohort.patients).astype(int)
    if not len(labels):
        return dict.fromkeys(scoring.metrics, np.nan)
    baseline = scoring.target.compute_baseline(labels)
    return scoring.compute_scores(labels, np.broadcast_to(baseline, (len(labels), *baseline.shape)))


def _get_test_labels(results: Sequence[ConfigurationResults]) -> Array:
    """Return the first seed's test labels, from the result that has the most of them."""
    label_lists = [
        [label for fit in result.fits if fit.seed == result.fits[0].seed for label in fit.labels]
        for result in results
    ]
    return np.array(max(label_lists, key=len))
