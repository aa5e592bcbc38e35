"""Forest plots: estimates with their confidence intervals, one row per configuration."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import CARETLEFT, CARETRIGHT

from bench.evaluation.metrics.base import Metric
from bench.evaluation.statistics import Estimate
from bench.reports.captions import format_title
from bench.reports.inference_text import format_difference
from bench.reports.plotting.style import (
    CHANCE_LINE_STYLE,
    COLORS,
    FIGURE_WIDTH,
    MARKERS,
    count_max_lines,
    create_panels,
    format_interval_label,
    get_line_style,
    wrap_label,
)
from bench.reports.verdicts import Verdicts

ROW_LABEL_WIDTH = 38  # characters per line
ROW_MARGIN, TEXT_LINE_HEIGHT, COHORT_LINE_HEIGHT = 0.1, 0.14, 0.08  # inches
COHORT_LEGEND_COLUMNS = 3
POOLED_STYLE: dict[str, Any] = {"color": "black", "marker": "D", "markersize": 5}


def draw_intervals(
    axis: Axes,
    estimates: Sequence[Estimate],
    styles: Sequence[Mapping[str, Any]],
    reference: float,
) -> None:
    """Draw one row per estimate on `axis`, and a vertical line at `reference`."""
    for index, (estimate, style) in enumerate(zip(estimates, styles, strict=True)):
        axis.hlines(index, estimate.low, estimate.high, color=style["color"])
        axis.plot(estimate.mean, index, **{**style, "linestyle": "none"})
    axis.axvline(reference, **CHANCE_LINE_STYLE)


def create_forest_panels(
    titles: Sequence[str], panel_count: int, min_row_height: float = 0.0
) -> tuple[Figure, list[Any]]:
    """Create `panel_count` axes that share one labelled row per title, from top to bottom."""
    labels = [wrap_label(title, ROW_LABEL_WIDTH) for title in titles]
    row_height = ROW_MARGIN + max(min_row_height, TEXT_LINE_HEIGHT * count_max_lines(labels))
    height = 0.8 + row_height * len(labels)
    figure, axes = create_panels(panel_count, FIGURE_WIDTH / panel_count, height, sharey=True)
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.5, -0.5)
    for axis in axes:
        axis.spines["left"].set_visible(False)
        axis.tick_params(axis="y", length=0)
        for index in range(1, len(labels), 2):
            axis.axhspan(index - 0.5, index + 0.5, color="0.96", linewidth=0, zorder=-1)
    return figure, axes


def _add_value_column(axis: Axes, texts: Sequence[str]) -> None:
    """Write one of `texts` to the right of each row."""
    for index, text in enumerate(texts):
        axis.text(1.03, index, text, transform=axis.get_yaxis_transform(), va="center", size=7.5)


def plot_score_forest(verdicts: Verdicts) -> Figure:
    """Plot the primary scores of one cohort's `verdicts` and, if any exists, the matched scores."""
    results, scoring = list(verdicts), next(iter(verdicts)).scoring
    panels = {scoring.primary_metric: [verdict.score for verdict in verdicts.values()]}
    if (
        any(verdict.matched.test for verdict in verdicts.values())
        and results[0].subjects.covariates
    ):
        panels[scoring.matched_metric] = [verdict.matched for verdict in verdicts.values()]
    figure, axes = create_forest_panels(list(map(format_title, results)), len(panels))
    styles = list(map(get_line_style, results))
    for axis, (metric_name, estimates) in zip(axes, panels.items(), strict=True):
        metric = scoring.all_metrics[metric_name]
        if axis is not axes[0]:
            axis.sharex(axes[0])
        draw_intervals(axis, estimates, styles, scoring.chance_level)
        axis.set_xlabel(format_interval_label(metric, estimates))
    return figure


def plot_difference_forest(frame: pd.DataFrame, metric: Metric, baseline_title: str) -> Figure:
    """Plot each method's paired difference from a baseline, per cohort and pooled.

    Parameters
    ----------
    frame : DataFrame
        One row per method and cohort, with the columns `title` (of the method), `dataset`,
        `difference`, `ci_low`, `ci_high` and `is_pooled`. Methods are plotted in this order.
    metric : Metric
        The metric of `difference`.
    baseline_title : str
        The title of the method that was subtracted.

    Returns
    -------
    Figure
        The printed value of a method is its pooled difference, or that of its only cohort. An
        arrowhead marks a pooled interval that exceeds the axis.
    """
    cohort_names = frame.loc[~frame["is_pooled"], "dataset"].unique()
    styles = {
        name: {"color": COLORS[index % 6], "marker": MARKERS[index % len(MARKERS)], "markersize": 3}
        for index, name in enumerate(cohort_names)
    }
    methods = frame.sort_values("is_pooled", kind="stable").groupby("title", sort=False)
    titles, slot_count = list(frame["title"].unique()), int(methods.size().max())
    figure, (axis,) = create_forest_panels(titles, 1, COHORT_LINE_HEIGHT * slot_count)
    # A pooled interval of few cohorts can be so wide that it would compress all others.
    bounds = frame.loc[~frame["is_pooled"], ["difference", "ci_low", "ci_high"]].to_numpy(float)
    low, high = np.nanmin(bounds, initial=0), np.nanmax(bounds, initial=0)
    margin = (high - low) / 10 or metric.max_value / 100
    left, right = axis.set_xlim(low - margin, high + margin)
    texts, handles = [], {}
    for index, title in enumerate(titles):
        rows: list[Any] = list(methods.get_group(title).itertuples())
        for slot, row in enumerate(rows):
            y = index + (slot - (len(rows) - 1) / 2) / (slot_count + 1)
            style = POOLED_STYLE if row.is_pooled else styles[row.dataset]
            width = 2 if row.is_pooled else 1
            axis.hlines(y, row.ci_low, row.ci_high, color=style["color"], linewidth=width)
            for is_clipped, x, arrow in (
                (row.ci_low < left, left, CARETLEFT),
                (row.ci_high > right, right, CARETRIGHT),
            ):
                if is_clipped:
                    axis.plot(x, y, marker=arrow, color=style["color"])
            (marker,) = axis.plot(row.difference, y, linestyle="none", **style)
            handles[row.is_pooled, "Pooled" if row.is_pooled else row.dataset] = marker
        last = rows[-1]
        estimate = Estimate(last.difference, last.ci_low, last.ci_high)
        texts.append(
            format_difference(estimate, metric) if last.is_pooled or len(rows) == 1 else ""
        )
    axis.axvline(0, **CHANCE_LINE_STYLE)
    _add_value_column(axis, texts)
    unit = " (percentage points)" if metric.is_percentage else ""
    label = f"{metric.title} difference from {baseline_title}{unit} with 95% CI"
    axis.set_xlabel(wrap_label(label, 72))
    if len(handles) > 1:
        keys = sorted(handles)
        labels = [wrap_label(name, 28) for _, name in keys]
        markers = [handles[key] for key in keys]
        figure.legend(markers, labels, loc="outside lower center", ncols=COHORT_LEGEND_COLUMNS)
        line_count = count_max_lines(labels) * ceil(len(labels) / COHORT_LEGEND_COLUMNS)
        figure.set_figheight(figure.get_figheight() + 0.2 * line_count)
    return figure
