"""Figures of one cohort's score differences, training losses and run times."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.core.arrays import Array
from bench.evaluation.statistics import ALPHA
from bench.reports.captions import format_title
from bench.reports.comparisons import compute_chance_scores, estimate_differences, summarize_scores
from bench.reports.plotting.style import (
    CHANCE_LINE_STYLE,
    FIGURE_WIDTH,
    LABEL_LINE_HEIGHT,
    assign_line_styles,
    count_max_lines,
    create_legend_figure,
    create_panels,
    get_line_style,
    split_evenly,
    wrap_label,
)
from bench.storage.store import ConfigurationResults

MIN_PAIRWISE_HEIGHT = 5.4  # inches, to fit the label of the color bar
MAX_LOSS_COLUMNS, MAX_LOSS_PANELS = 3, 12
LOSS_LABELS = {"pretrain": "Pre-training loss"}  # by training stage


def plot_loss_curves(results: Sequence[ConfigurationResults]) -> list[Figure]:
    """Plot the mean and range of the first training stage's loss, in one panel per configuration.

    Every loss axis includes zero, so a loss that hardly changes looks flat.
    """
    # Configurations that share a pre-training have identical curves, which are plotted once.
    unique_curves: dict[bytes, tuple[ConfigurationResults, Array]] = {}
    for result in results:
        if (curves := _get_first_stage_losses(result)).size:
            unique_curves.setdefault(curves.tobytes(), (result, curves))
    return list(map(_plot_loss_panels, split_evenly(list(unique_curves.values()), MAX_LOSS_PANELS)))


def _plot_loss_panels(panels: Sequence[tuple[ConfigurationResults, Array]]) -> Figure:
    column_count = min(len(panels), MAX_LOSS_COLUMNS)
    row_count = math.ceil(len(panels) / column_count)
    titles = [wrap_label(format_title(result), 32) for result, _ in panels]
    # The layout is manual, in inches, because a constrained layout of many panels is slow.
    top_margin = 0.15 + LABEL_LINE_HEIGHT * count_max_lines(titles)
    left_margin, right_margin, bottom_margin, panel_height = 0.75, 0.2, 0.5, 1.2
    cell_width = FIGURE_WIDTH / max(column_count, 2)
    width, height = (
        column_count * cell_width,
        row_count * (top_margin + panel_height + bottom_margin),
    )
    figure = Figure(figsize=(width, height))
    grid = figure.add_gridspec(
        row_count,
        column_count,
        wspace=(left_margin + right_margin) / (cell_width - left_margin - right_margin),
        hspace=(top_margin + bottom_margin) / panel_height,
        left=left_margin / width,
        right=1 - right_margin / width,
        top=1 - top_margin / height,
        bottom=bottom_margin / height,
    )
    for index, (result, curves) in enumerate(panels):
        axis, color = figure.add_subplot(grid[index]), get_line_style(result)["color"]
        epochs = np.arange(curves.shape[1]) + 1
        axis.plot(epochs, curves.mean(0), color=color, marker="." if len(epochs) < 5 else "")
        axis.fill_between(epochs, curves.min(0), curves.max(0), color=color, alpha=0.2, lw=0)
        low, high = min(0, curves.min()), max(0, curves.max())
        axis.set_ylim(1.1 * low, 1.1 * high if high or low else 1)
        stage = next(stage for fit in result.fits for stage in fit.curves)
        axis.set(xlabel="Epoch", ylabel=LOSS_LABELS.get(stage, "Training loss"))
        axis.set_title(titles[index], fontsize=8)
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axis.locator_params(axis="y", nbins=4)
        axis.yaxis.set_major_formatter("{x:g}")
        axis.tick_params(labelsize=7)
    return figure


def _get_first_stage_losses(result: ConfigurationResults) -> Array:
    """Return the losses, of shape (fit_count, epoch_count).

    A search can select different epoch counts. Fits that differ from the first are omitted.
    """
    curves = [next(iter(fit.curves.values())) for fit in result.fits if fit.curves]
    return np.array([curve for curve in curves if len(curve) == len(curves[0])])


def plot_pairwise_differences(results: Sequence[ConfigurationResults]) -> Figure:
    """Plot the matrix of differences in the primary metric, with a dot on the significant ones."""
    count, metric_name = len(results), results[0].scoring.primary_metric
    metric = results[0].scoring.metrics[metric_name]
    index_pairs = [(i, j) for i in range(count) for j in range(i)]
    differences = np.full((count, count), np.nan)
    is_significant = np.zeros((count, count), dtype=bool)
    pairs = [(results[i], results[j]) for i, j in index_pairs]
    for (i, j), estimate in zip(index_pairs, estimate_differences(pairs, metric_name), strict=True):
        differences[i, j], differences[j, i] = estimate.mean, -estimate.mean
        is_significant[i, j] = is_significant[j, i] = estimate.p_value < ALPHA
    labels = [wrap_label(format_title(result)) for result in results]
    size = 2.4 + LABEL_LINE_HEIGHT * count_max_lines(labels) * count
    figure, (axis,) = create_panels(1, max(FIGURE_WIDTH, size), max(MIN_PAIRWISE_HEIGHT, size))
    limit = max(metric.max_value / 100, np.abs(np.nan_to_num(differences)).max())
    image = axis.imshow(differences, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    rows, columns = np.nonzero(is_significant)
    axis.scatter(columns, rows, s=28, color="black", edgecolors="white", zorder=2)
    axis.set_xticks(range(count), labels, rotation=90, fontsize=7)
    axis.set_yticks(range(count), labels, fontsize=7)
    figure.colorbar(image, ax=axis, label=f"{metric.title} difference (row − column)")
    return figure


def plot_score_by_runtime(results: Sequence[ConfigurationResults], metric_name: str) -> Figure:
    """Plot each configuration's mean score against its median time per fit."""
    with create_legend_figure() as (figure, axis):
        for result, style in zip(results, assign_line_styles(results), strict=True):
            seconds = max(1e-3, float(np.median([fit.total_seconds for fit in result.fits])))
            score = summarize_scores(result, metric_name).mean
            style |= {"linestyle": "none"}
            axis.plot(seconds, score, label=format_title(result), **style)
        axis.axhline(compute_chance_scores(results)[metric_name], **CHANCE_LINE_STYLE)
        axis.set(
            xscale="log",
            xlabel="Seconds per fit, including pre-training and tuning",
            ylabel=results[0].scoring.metrics[metric_name].axis_title,
        )
        axis.xaxis.set_major_formatter("{x:g}")
        axis.tick_params(which="minor", labelbottom=False)
    return figure
