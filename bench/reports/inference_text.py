"""Text for confidence intervals, p-values, statistical tests and covariates."""

from collections.abc import Iterable, Sequence
from math import isnan

from bench.evaluation.metrics.base import Metric
from bench.evaluation.statistics import Estimate
from bench.reports.groups import group_by_cohort
from bench.reports.markup import MISSING_CELL
from bench.storage.store import ConfigurationResults

MIN_DISPLAYED_P_VALUE = 0.001
TEST_NAMES = {
    "subjects": "t-test over subjects",
    "folds": "t-test over fold scores",
    "sites": "t-test over sites",
    "test set": "jackknife t-test over the test subjects",
}
COVARIATE_TITLES = {"site": "site", "age": "age", "sex": "sex", "motion": "head motion"}


def format_estimate(estimate: Estimate, metric: Metric) -> str:
    """Format a score and its confidence interval, as in "71.2 (64.0 to 78.4)"."""
    return _append_interval(metric.format_value(estimate.mean), estimate, metric)


def format_difference(estimate: Estimate, metric: Metric) -> str:
    """Format a difference and its confidence interval, as in "+1.2 (−0.5 to 2.9)"."""
    return _append_interval(f"{estimate.mean:+z.{metric.decimals}f}", estimate, metric)


def _append_interval(text: str, estimate: Estimate, metric: Metric) -> str:
    if isnan(estimate.mean):
        return MISSING_CELL.text
    if not isnan(estimate.low):
        text += f" ({metric.format_value(estimate.low)} to {metric.format_value(estimate.high)})"
    return text.replace("-", "−")


def format_p_value(p_value: float) -> str:
    """Format `p_value` to three decimals."""
    if isnan(p_value):
        return MISSING_CELL.text
    return f"< {MIN_DISPLAYED_P_VALUE}" if p_value < MIN_DISPLAYED_P_VALUE else f"{p_value:.3f}"


def describe_tests(estimates: Iterable[Estimate]) -> str:
    """Name the statistical tests that produced `estimates`, or return "" if there was none."""
    used_tests = {estimate.test for estimate in estimates}
    separator = " or, without stored predictions or with too few subjects, "
    return separator.join(text for name, text in TEST_NAMES.items() if name in used_tests)


def describe_covariates(results: Sequence[ConfigurationResults], matched: bool = False) -> str:
    """Name the covariates that vary in the cohorts of `results`, or return "" if none does.

    If `matched` is true, name only the covariates that were available to the matched scores.
    """
    text_by_cohort = {
        cohort_name: join_names(_list_covariates(cohort_results, matched))
        for cohort_name, cohort_results in group_by_cohort(results).items()
    }
    if len(set(text_by_cohort.values())) == 1:
        return next(iter(text_by_cohort.values()))
    cohorts_by_text: dict[str, list[str]] = {}
    for cohort_name, text in text_by_cohort.items():
        cohorts_by_text.setdefault(text, []).append(cohort_name)
    return "; ".join(
        f"{text} in {join_names(names)}" for text, names in cohorts_by_text.items() if text
    )


def _list_covariates(results: Sequence[ConfigurationResults], matched: bool) -> list[str]:
    names = set[str]()
    for result in results:
        if matched and result.subjects.subjects:
            names.update(result.subjects.covariates)
        else:
            names.update(result.metadata.cohort.covariates)
    return [title for name, title in COVARIATE_TITLES.items() if name in names]


def join_names(names: Sequence[str]) -> str:
    """Join `names` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
