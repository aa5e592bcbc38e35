"""Tables of confidence intervals and p-values that accompany a score table."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from bench.evaluation.metrics.multiclass import MulticlassScoring
from bench.evaluation.statistics import Estimate
from bench.reports.captions import format_table_title, format_title
from bench.reports.comparisons import estimate_mean, format_mean
from bench.reports.groups import group_by_cohort
from bench.reports.inference_text import (
    describe_covariates,
    describe_tests,
    format_difference,
    format_estimate,
    format_p_value,
)
from bench.reports.markup import Cell, Table, build_header
from bench.reports.permutations import describe_permutation_blocks, run_permutation_tests
from bench.reports.verdicts import Verdict, Verdicts
from bench.storage.records import PublishedFit
from bench.storage.store import ConfigurationResults

FOLD_TEST_SYMBOL = "§"
MAX_CLASS_PAIRS = 15  # six classes
PERMUTATION_COLUMNS = ("All seeds", "First seed", "Null", "Permutations", "p", "Adjusted p")


def build_verdict_table(
    results: Sequence[ConfigurationResults], verdicts: Verdicts
) -> Table | None:
    """Tabulate the `verdicts` of the comparable `results`, or return None if none was tested."""
    scoring, covariates = results[0].scoring, describe_covariates(results, matched=True)
    primary = scoring.metrics[scoring.primary_metric]
    matched = scoring.diagnostic_metrics[scoring.matched_metric]
    include_matched = bool(covariates) and any(
        not (isnan(verdict.matched.mean) and isinstance(result.fits[0], PublishedFit))
        for result, verdict in verdicts.items()
    )
    estimates = [
        estimate
        for verdict in verdicts.values()
        for estimate in _list_estimates(verdict, include_matched)
    ]
    test_names = {estimate.test for estimate in estimates} - {""}
    if not test_names:
        return None
    column_names = ["Cohort", "Method", primary.title, "Difference from the highest", "p"]
    caption = (
        f"Means with 95% confidence intervals ({describe_tests(estimates)}). Differences are "
        "paired, and p is adjusted for all pairwise comparisons within a cohort; intervals are "
        "not adjusted."
    )
    if include_matched:
        column_names.append(matched.title)
        caption += (
            f" {matched.title} compares subjects of similar {covariates}; chance is "
            f"{scoring.chance_level:g}."
        )
    table = Table(
        caption,
        build_header(column_names),
        text_column_count=2,
        title=format_table_title("Confidence intervals", results),
    )

    def make_cell(text: str, estimate: Estimate) -> Cell:
        needs_footnote = estimate.test == "folds" and len(test_names) > 1
        return Cell(text, suffix=FOLD_TEST_SYMBOL if needs_footnote else "")

    for cohort_name, cohort_results in group_by_cohort(verdicts).items():
        table.section_starts.add(len(table.rows))
        for index, result in enumerate(cohort_results):
            verdict = verdicts[result]
            difference_text = format_difference(verdict.difference, primary)
            cells = [
                Cell("" if index else cohort_name),
                Cell(format_title(result)),
                make_cell(format_estimate(verdict.score, primary), verdict.score),
                make_cell("highest" if verdict.is_highest else difference_text, verdict.difference),
                Cell(format_p_value(verdict.difference.p_value)),
                make_cell(format_estimate(verdict.matched, matched), verdict.matched),
            ]
            table.rows.append(cells[: len(column_names)])
        if include_matched and any(
            isnan(verdicts[result].matched.mean) and result.fits[0].labels
            for result in cohort_results
        ):
            table.notes.append(
                f"{cohort_name}: too few subjects with similar covariates differ in the target, so "
                "the imaging signal cannot be separated from the covariates."
            )
    if len(test_names) > 1:
        table.notes.insert(0, f"{FOLD_TEST_SYMBOL} from the t-test over fold scores.")
    return table


def _list_estimates(verdict: Verdict, include_matched: bool) -> list[Estimate]:
    return [verdict.score, verdict.difference, *([verdict.matched] if include_matched else [])]


def build_class_pair_table(results: Sequence[ConfigurationResults]) -> Table | None:
    """Tabulate the AUC of each pair of classes, or return None unless the target is multiclass.

    A single easily separated class can raise the macro AUC.
    """
    scoring = results[0].scoring
    if not isinstance(scoring, MulticlassScoring):
        return None
    fitted = sorted((item for item in results if item.fits), key=lambda item: item.identity.dataset)
    metrics = dict(list(scoring.pair_metrics.items())[:MAX_CLASS_PAIRS])
    estimates = {result: [estimate_mean(result, name) for name in metrics] for result in fitted}
    all_estimates = [estimate for row in estimates.values() for estimate in row]
    if all(isnan(estimate.mean) for estimate in all_estimates):
        return None
    table = Table(
        "AUC in percent for each pair of classes, with its unadjusted 95% confidence interval "
        f"({describe_tests(all_estimates) or 'none could be computed'}).",
        build_header(["Cohort", "Method", *(metric.title for metric in metrics.values())]),
        text_column_count=2,
        title=format_table_title("AUC by pair of classes", results),
    )
    for result, row_estimates in estimates.items():
        texts = map(format_estimate, row_estimates, metrics.values(), strict=True)
        table.rows.append(list(map(Cell, [result.identity.dataset, format_title(result), *texts])))
    if len(metrics) < len(scoring.pair_metrics):
        table.notes.append(f"The CSV format has all {len(scoring.pair_metrics)} pairs.")
    return table


def build_permutation_table(results: Sequence[ConfigurationResults]) -> Table | None:
    """Tabulate the permutation tests of the primary metric, or return None if there are none."""
    metric_name = results[0].scoring.primary_metric
    metric = results[0].scoring.metrics[metric_name]
    caption = (
        f"Permutation test of the first seed's mean {metric.title}; the mean over all seeds is not "
        f"tested. Labels were permuted within {describe_permutation_blocks(results)}, and every "
        "step that uses them was repeated. Null is the mean ± standard deviation over "
        "permutations. p is (1 + permutations that score at least as well) / (1 + permutations). "
        "The adjusted p controls the family-wise error rate over a cohort's rows (max-T)."
    )
    header = build_header(["Cohort", "Method", *PERMUTATION_COLUMNS])
    table = Table(
        caption, header, text_column_count=2, title=format_table_title("Permutation test", results)
    )
    for result, test in run_permutation_tests(results, metric_name).items():
        null_mean = metric.format_value(float(np.nanmean(test.null_distribution)))
        null_std = metric.format_value(float(np.nanstd(test.null_distribution)))
        texts = [
            result.identity.dataset,
            format_title(result),
            format_mean(result, metric_name),
            metric.format_value(test.observed_score),
            f"{null_mean} ± {null_std}",
            str(len(test.null_distribution)),
            f"{test.p_value:.2g}",
            f"{test.adjusted_p_value:.2g}",
        ]
        table.rows.append([Cell(text) for text in texts])
    return table if table.rows else None
