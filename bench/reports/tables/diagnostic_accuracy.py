"""The table of sensitivity, specificity and predictive values."""

from collections.abc import Sequence

from bench.reports.captions import format_title
from bench.reports.comparisons import estimate_mean
from bench.reports.inference_text import format_estimate
from bench.reports.markup import Cell, Table, build_header
from bench.storage.store import ConfigurationResults

METRIC_NAMES = ("recall", "specificity", "ppv", "npv")


def build_diagnostic_accuracy_table(results: Sequence[ConfigurationResults]) -> Table:
    """Build one row per configuration, for one cohort's `results` with binary predictions."""
    scoring, cohort_name = results[0].scoring, results[0].metadata.cohort.name
    metrics = {name: scoring.all_metrics[name] for name in METRIC_NAMES}
    fits = max((result.fits for result in results), key=len)
    prevalence = sum(sum(fit.labels) for fit in fits) / sum(fit.test_size for fit in fits)
    table = Table(
        "Percentages with 95% confidence intervals, at the decision threshold. The "
        "positive and negative predictive values (PPV, NPV) hold only at the test subjects' "
        f"prevalence of {scoring.target.class_names[1]}, {prevalence:.0%}. At a lower prevalence, "
        "the PPV is lower.",
        build_header(["Method", *(metric.title for metric in metrics.values()), "Threshold"]),
        title=f"Sensitivity, specificity and predictive values on {cohort_name}",
    )
    for result in results:
        texts = [format_estimate(estimate_mean(result, name), metrics[name]) for name in metrics]
        table.rows.append(
            list(map(Cell, [format_title(result), *texts, _format_threshold(result)]))
        )
    return table


def _format_threshold(result: ConfigurationResults) -> str:
    thresholds = sorted(f"{fit.threshold:.2f}" for fit in result.fits)
    return " to ".join(dict.fromkeys([thresholds[0], thresholds[-1]]))
