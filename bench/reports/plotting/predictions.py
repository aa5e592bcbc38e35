"""Figures of stored test predictions: ROC, calibration, confusion and regression plots."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bench.core.arrays import Array
from bench.datasets.targets import BinaryTarget, ContinuousTarget, MulticlassTarget
from bench.reports.captions import format_title
from bench.reports.comparisons import summarize_scores
from bench.reports.plotting.style import (
    CHANCE_LINE_STYLE,
    FIGURE_WIDTH,
    assign_line_styles,
    count_max_lines,
    create_legend_figure,
    get_line_style,
    split_evenly,
    wrap_label,
)
from bench.reports.tables.confusion import compute_confusion_matrix
from bench.storage.records import StoredFit
from bench.storage.store import ConfigurationResults

FPR_GRID = np.linspace(0, 1, 101)  # the false-positive rates at which ROC curves are averaged
ROC_MARKER_SPACING = 18  # points of `FPR_GRID`
MAX_PANEL_COLUMNS, MAX_RESULTS_PER_FIGURE = 3, 6
MIN_BIN_COUNT, MAX_BIN_COUNT, SUBJECTS_PER_BIN = 3, 10, 30


def select_with_predictions(results: Sequence[ConfigurationResults]) -> list[ConfigurationResults]:
    """Return the `results` whose fits all have predictions. Published fits have only scores."""
    return [
        result
        for result in results
        if result.fits and all(fit.probabilities for fit in result.fits)
    ]


def plot_roc_curves(results: Sequence[ConfigurationResults]) -> Figure:
    """Plot the ROC curve of each configuration, averaged vertically over its fits."""
    with create_legend_figure() as (figure, axis):
        axis.plot([0, 1], [0, 1], **CHANCE_LINE_STYLE)
        for index, (result, style) in enumerate(
            zip(results, assign_line_styles(results), strict=True)
        ):
            if curves := [_interpolate_roc(fit) for fit in result.fits if len(set(fit.labels)) > 1]:
                # Markers are staggered, so that those of overlapping curves remain visible.
                first_marker = 2 + ROC_MARKER_SPACING * index // len(results)
                style |= {"linewidth": 1.2, "markersize": 4.5}
                style["markevery"] = (first_marker, ROC_MARKER_SPACING)
                label = f"{format_title(result)}, AUC {summarize_scores(result, 'auc').mean:.1f}"
                axis.plot(FPR_GRID, np.mean(curves, axis=0), label=label, **style)
        axis.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    return figure


def _interpolate_roc(fit: StoredFit) -> Array:
    """Return the true-positive rate of `fit` at each value of `FPR_GRID`."""
    labels, probabilities = np.array(fit.labels), np.array(fit.probabilities)
    thresholds = np.append(np.inf, np.unique(probabilities)[::-1])
    fpr = (probabilities[labels == 0, None] >= thresholds).mean(axis=0)
    tpr = (probabilities[labels == 1, None] >= thresholds).mean(axis=0)
    return np.asarray(np.interp(FPR_GRID, fpr, tpr))


def plot_calibration_curves(results: Sequence[ConfigurationResults]) -> Figure:
    """Plot the calibration curve of each configuration."""
    with create_legend_figure() as (figure, axis):
        axis.plot([0, 1], [0, 1], **CHANCE_LINE_STYLE)
        for result, style in zip(results, assign_line_styles(results), strict=True):
            style |= {"markersize": 4, "linewidth": 1}
            label = f"{format_title(result)}, Brier {summarize_scores(result, 'brier').mean:.1f}"
            axis.plot(*compute_calibration_curve(result.fits), label=label, **style)
        positive_class = results[0].scoring.target.class_names[1]
        label = wrap_label(f"Observed fraction of {positive_class}")
        axis.set(xlabel="Predicted probability", ylabel=label, aspect="equal")
    return figure


def compute_calibration_curve(fits: Sequence[StoredFit]) -> tuple[Array, Array]:
    """Compute the mean predicted probability and the fraction of positives per quantile bin."""
    labels = np.concatenate([fit.labels for fit in fits])
    probabilities = np.concatenate([fit.probabilities for fit in fits])
    # Additional seeds retest the same subjects, so they do not increase the bin count.
    subject_count = len({subject for fit in fits for subject in fit.subjects})
    bin_count = int(np.clip(subject_count // SUBJECTS_PER_BIN, MIN_BIN_COUNT, MAX_BIN_COUNT))
    edges = np.quantile(probabilities, np.arange(1, bin_count) / bin_count)
    _, bins = np.unique(edges.searchsorted(probabilities), return_inverse=True)
    bin_sizes = np.bincount(bins)
    return np.bincount(bins, probabilities) / bin_sizes, np.bincount(bins, labels) / bin_sizes


def plot_confusion_matrices(results: Sequence[ConfigurationResults]) -> Figure:
    """Plot each configuration's confusion matrix, shaded by the fraction of the true class."""
    class_names = results[0].scoring.target.class_names
    figure, axes = _create_panel_grid(results)
    for axis, result in zip(axes, results, strict=True):
        counts = compute_confusion_matrix(result.fits)
        fractions = counts / counts.sum(axis=1, keepdims=True).clip(1e-9)
        axis.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if fractions[row, column] > 0.6 else "black"
            axis.text(column, row, f"{count:.0f}", ha="center", va="center", color=color)
        axis.set_xticks(range(len(class_names)), class_names, rotation=30, ha="right")
        axis.set_yticks(range(len(class_names)), class_names)
    figure.supxlabel("Predicted class")
    figure.supylabel("True class")
    return figure


def plot_predicted_values(results: Sequence[ConfigurationResults]) -> Figure:
    """Plot each subject's predicted against observed value, for the first seed."""
    figure, axes = _create_panel_grid(results)
    for axis, result in zip(axes, results, strict=True):
        fits = [fit for fit in result.fits if fit.seed == result.fits[0].seed]
        labels = np.concatenate([fit.labels for fit in fits])
        predictions = np.concatenate([fit.probabilities for fit in fits])
        limits, color = [labels.min(), labels.max()], get_line_style(result)["color"]
        axis.plot(limits, limits, **CHANCE_LINE_STYLE)
        axis.scatter(labels, predictions, s=5, alpha=0.5, color=color, linewidths=0)
        axis.set_box_aspect(1)
        axis.set(xlim=axis.get_ylim())
    target_name = results[0].scoring.target.column
    figure.supxlabel(f"Observed {target_name}")
    figure.supylabel(f"Predicted {target_name}")
    return figure


def _create_panel_grid(results: Sequence[ConfigurationResults]) -> tuple[Figure, list[Any]]:
    """Create a figure with one titled axis per result."""
    column_count = min(len(results), MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(results) / column_count)
    titles = [wrap_label(format_title(result), 96 // MAX_PANEL_COLUMNS) for result in results]
    panel_height = 2.25 + 0.15 * count_max_lines(titles)
    figure = Figure(figsize=(FIGURE_WIDTH, panel_height * row_count + 0.4), layout="constrained")
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(len(results))]
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title, fontsize=8)
    return figure, axes


PLOT_FUNCTIONS = {
    BinaryTarget.type_name: {"roc": plot_roc_curves, "calibration": plot_calibration_curves},
    MulticlassTarget.type_name: {"confusion": plot_confusion_matrices},
    ContinuousTarget.type_name: {"predicted": plot_predicted_values},
}


def plot_predictions(results: Sequence[ConfigurationResults]) -> Iterator[tuple[str, Figure]]:
    """Yield the type and the figure of each plot that applies to one cohort's `results`.

    Many results are split over several figures. The Majority baseline's constant is omitted.
    """
    plotted = [result for result in results if result.identity.method != "majority"] or results
    for name, plot_function in PLOT_FUNCTIONS[results[0].scoring.target.type_name].items():
        for chunk in split_evenly(plotted, MAX_RESULTS_PER_FIGURE):
            yield name, plot_function(chunk)
