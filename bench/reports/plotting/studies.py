"""Figures of studies, such as the paper's Figures 7 to 9, and of permutation tests."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.evaluation.statistics import Estimate
from bench.evaluation.studies.base import Study
from bench.reports.captions import format_percentage, format_title
from bench.reports.comparisons import compute_chance_scores, estimate_mean, summarize_scores
from bench.reports.groups import group_by, group_by_cohort, group_comparable
from bench.reports.permutations import PermutationResult, run_permutation_tests
from bench.reports.plotting.forest import create_forest_panels, draw_intervals
from bench.reports.plotting.style import (
    CHANCE_LINE_STYLE,
    FIGURE_WIDTH,
    add_legend,
    assign_line_styles,
    count_max_lines,
    create_panels,
    format_interval_label,
    get_line_style,
    save_figure,
    use_style,
    wrap_label,
)
from bench.reports.tables.grids import SETTING_SYMBOLS, get_headline_metrics
from bench.storage.paths import make_safe_filename
from bench.storage.store import ConfigurationResults


def plot_intervals(results: Sequence[ConfigurationResults], study: Study) -> Figure:
    """Plot each configuration's mean and 95% confidence interval, with a gray line at chance."""
    metric_names, chance_scores = get_headline_metrics(results), compute_chance_scores(results)
    figure, axes = create_forest_panels(list(map(format_title, results)), len(metric_names))
    for axis, metric_name in zip(axes, metric_names, strict=True):
        estimates = [estimate_mean(result, metric_name) for result in results]
        draw_intervals(
            axis, estimates, list(map(get_line_style, results)), chance_scores[metric_name]
        )
        axis.set_xlabel(format_interval_label(results[0].scoring.metrics[metric_name], estimates))
    return figure


def plot_learning_curves(results: Sequence[ConfigurationResults], study: Study) -> Figure:
    """Plot each method's score against the label fraction, with a gray line at chance."""
    figure, axes = create_panels(2, 3.6, 3.2)
    chance_scores = compute_chance_scores(results)
    variants = [result.metadata.variant for result in results]
    curves = list(group_by(results, format_title).values())
    styles = assign_line_styles([curve[0] for curve in curves])
    for axis, metric_name in zip(axes, get_headline_metrics(results), strict=True):
        estimates = []
        for curve, style in zip(curves, styles, strict=True):
            estimates += _plot_learning_curve(axis, curve, metric_name, style)
        axis.axhline(chance_scores[metric_name], **CHANCE_LINE_STYLE)
        axis.set_xlabel("Labelled fraction of the training fold (%)")
        if any(variant.borrow and not variant.source_only for variant in variants):
            _add_subject_count_axis(axis, results)
        axis.set_ylabel(format_interval_label(results[0].scoring.metrics[metric_name], estimates))
    column_count = 4 if max(len(format_title(result)) for result in results) <= 20 else 2
    labels = add_legend(figure, axes[0], loc="outside lower center", ncols=column_count)
    figure.set_figheight(3.05 + 0.15 * count_max_lines(labels) * ceil(len(labels) / column_count))
    return figure


def _plot_learning_curve(
    axis: Axes, results: Sequence[ConfigurationResults], metric_name: str, style: dict[str, Any]
) -> list[Estimate]:
    """Plot one method's curve and confidence band on `axis`, and return the plotted estimates."""
    ordered = sorted(results, key=lambda result: result.metadata.label_share)
    percentages = [100 * result.metadata.label_share for result in ordered]
    estimates = [estimate_mean(result, metric_name) for result in ordered]
    means, lows, highs = np.transpose([(item.mean, item.low, item.high) for item in estimates])
    axis.plot(percentages, means, label=format_title(ordered[0]), markersize=4, **style)
    axis.fill_between(percentages, lows, highs, color=style["color"], alpha=0.1, linewidth=0)
    return estimates


def _add_subject_count_axis(axis: Axes, results: Sequence[ConfigurationResults]) -> None:
    """Add a top axis that converts the label fraction to a count of target-cohort subjects."""
    # The training set of a source-only control holds no subject of the target cohort.
    target_results = [result for result in results if not result.metadata.variant.source_only]
    scale = np.mean([fit.training_size for result in target_results for fit in result.fits]) / 100
    conversions = (lambda percentage: percentage * scale, lambda count: count / scale)
    axis.secondary_xaxis("top", functions=conversions).set_xlabel("Labelled subjects")


def plot_heatmaps(results: Sequence[ConfigurationResults], study: Study) -> Figure:
    """Plot each method's first headline metric over the two `study.varied_settings`."""
    groups, metric_name = group_by(results, format_title), get_headline_metrics(results)[0]
    metric = results[0].scoring.metrics[metric_name]
    y_label, x_label = (SETTING_SYMBOLS.get(name, name) for name in study.varied_settings)
    figure, axes = create_panels(len(groups), 5, 4)
    for axis, (title, method_results) in zip(axes, groups.items(), strict=True):
        coordinates = [
            [float(result.metadata.method.settings[name]) for name in study.varied_settings]
            for result in method_results
        ]
        y_values, x_values = (sorted(set(values)) for values in zip(*coordinates, strict=True))
        scores = np.full((len(y_values), len(x_values)), np.nan)
        for result, (y_value, x_value) in zip(method_results, coordinates, strict=True):
            index = y_values.index(y_value), x_values.index(x_value)
            scores[index] = summarize_scores(result, metric_name).mean
        image = axis.imshow(scores, cmap="cividis", origin="lower")
        for (y, x), score in np.ndenumerate(scores):
            color = "black" if image.norm(score) > 0.55 else "white"
            axis.text(x, y, metric.format_value(score), ha="center", va="center", color=color)
        axis.set_xticks(range(len(x_values)), [f"{value:.0e}" for value in x_values])
        axis.set_yticks(range(len(y_values)), [f"{value:.0e}" for value in y_values])
        axis.set(xlabel=x_label, ylabel=y_label)
        axis.set_title(wrap_label(title))
        figure.colorbar(image, ax=axis, label=metric.axis_title)
    return figure


def plot_null_distributions(results: Sequence[ConfigurationResults]) -> Figure:
    """Plot each configuration's null distribution, with a line at the observed score."""
    metric_name = results[0].scoring.primary_metric
    figure = Figure(figsize=(FIGURE_WIDTH, 0.6 + 1.5 * len(results)), layout="constrained")
    axes = figure.subplots(len(results), 1, squeeze=False, sharex=True)[:, 0]
    tests_by_result = run_permutation_tests(results, metric_name)
    tests = [tests_by_result.get(result, PermutationResult()) for result in results]
    scores = np.hstack([np.append(test.observed_score, test.null_distribution) for test in tests])
    bins = np.histogram_bin_edges(scores[~np.isnan(scores)], 40)
    for axis, result, test in zip(axes, results, tests, strict=True):
        axis.hist(test.null_distribution[~np.isnan(test.null_distribution)], bins=bins, color="0.7")
        axis.axvline(test.observed_score, color=get_line_style(result)["color"])
        name = f"{format_title(result)} on {result.identity.dataset}"
        title = f"{name}, adjusted p = {test.adjusted_p_value:.2g}"
        axis.set_title(wrap_label(title, 80), loc="left")
        axis.set_ylabel("Permutations")
    axes[-1].set_xlabel(results[0].scoring.metrics[metric_name].axis_title)
    return figure


def save_null_figures(results: Sequence[ConfigurationResults], directory: Path) -> list[Path]:
    """Save one figure of null distributions per table and cohort, and return the paths."""
    paths = []
    for group in group_comparable([result for result in results if result.null_scores]):
        for cohort_name, cohort_results in group_by_cohort(group).items():
            metadata = cohort_results[0].metadata
            fraction_text = f"{format_percentage(metadata.label_share)} labels"
            with use_style():
                figure = plot_null_distributions(cohort_results)
            stem = make_safe_filename("null", cohort_name, metadata.protocol, fraction_text)
            paths += save_figure(figure, directory, stem)
    return paths


PLOT_FUNCTIONS = {
    "intervals": plot_intervals,
    "curves": plot_learning_curves,
    "heat-map": plot_heatmaps,
}


def plot_study(
    study: Study, results: Sequence[ConfigurationResults]
) -> Iterator[tuple[str, Figure]]:
    """Yield a unique filename stem and a figure for each table and cohort of `study`."""
    stem_counts = Counter[str]()
    fitted = [result for result in results if result.fits]
    for group in group_comparable(fitted, bool(study.label_fractions)):
        for cohort_name, cohort_results in group_by_cohort(group).items():
            metadata = cohort_results[0].metadata
            conditions = [cohort_name, metadata.protocol]
            if not study.label_fractions:
                conditions.append(f"{format_percentage(metadata.label_share)} labels")
            if any(result.metadata.variant.quick for result in cohort_results):
                conditions.append("quick")
            if metadata.variant.shuffled:
                conditions.append("shuffled")
            with use_style():
                figure = PLOT_FUNCTIONS[study.figure_type](cohort_results, study)
                figure.suptitle(wrap_label(", ".join(conditions), 80))
            stem = make_safe_filename(study.name, *conditions)
            stem_counts[stem] += 1  # truncated names can collide
            yield (stem if stem_counts[stem] == 1 else f"{stem}-{stem_counts[stem]}"), figure


def save_study_figures(
    study: Study, results: Sequence[ConfigurationResults], directory: Path
) -> list[Path]:
    """Save the figures of `study` in `directory`, and return the paths."""
    return [
        path
        for stem, figure in plot_study(study, results)
        for path in save_figure(figure, directory, stem)
    ]
