"""The figures of `bench explain`."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Rectangle, Wedge
from matplotlib.path import Path

from bench.core.arrays import Array
from bench.datasets.atlases.roi_names import NUMBERED_ROI_PATTERN
from bench.datasets.cohort import Atlas
from bench.evaluation.statistics import ALPHA
from bench.methods.features.spectra import compute_band_indices
from bench.models.explanation.bands import BAND_FRACTION
from bench.models.explanation.loading import Explanation
from bench.models.explanation.networks import NetworkTest, index_networks, list_network_pairs
from bench.models.explanation.stability import TOP_FRACTION
from bench.models.explanation.tables import build_network_table
from bench.reports.plotting.style import COLORS, FIGURE_WIDTH, GRAY, create_panels, wrap_label

MAX_PLOTTED_CONNECTIONS = 30
MAX_NAME_LENGTH = 28  # characters of an ROI or network name
DIVERGING_COLORMAP = colormaps["RdBu_r"].with_extremes(bad="white")
MIN_NODE_AREA, MAX_NODE_AREA = 6, 110  # square points
Z_95 = 1.96


def plot_network_matrix(explanation: Explanation, test: NetworkTest) -> Figure:
    """Plot the tested effect of each pair of networks and, beside it, the model's pattern."""
    table = build_network_table(explanation, test)
    contrasts = table["contrast"].unique()
    is_multiclass = len(explanation.target.class_names) > 2
    contrast = "most distinct pair of classes" if is_multiclass else contrasts[0]
    values = table["effect"].abs() if is_multiclass else table["effect"]
    panels = [(values, "Effect in the data (tested)", f"Fisher z, {contrast}")]
    if explanation.pattern is not None:
        label = f"Mean {get_pattern_name(explanation)}"
        panels.append((table["pattern"], "Model (not tested)", label))
    figure, axes = create_panels(len(panels), FIGURE_WIDTH / len(panels), 4.3)
    for axis, (values, title, label) in zip(axes, panels, strict=True):
        image = _draw_matrix(axis, test.networks, values)
        axis.set_title(title, fontsize=9)
        _add_colorbar(figure, image, label, ax=axis, shrink=0.75 if len(axes) > 1 else 0.4)
    if is_multiclass:  # the sign depends on the pair of classes
        axes[0].images[0].colorbar.ax.set_xlim(left=0)
    columns, rows = list_network_pairs(test.networks)
    image = axes[0].images[0]
    for index in np.flatnonzero(table["p_fwe"] < ALPHA):
        x, y = columns[index], rows[index]
        is_dark = abs(image.norm(image.get_array()[y, x]) - 0.5) > 0.3
        marker_size = min(7, 60 / (rows.max() + 1))
        axes[0].plot(x, y, marker=(6, 2, 0), ms=marker_size, c="white" if is_dark else "black")
        axes[0].add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, lw=1, clip_on=False))
    return figure


def _draw_matrix(axis: Any, networks: Sequence[str], values: pd.Series[float]) -> Any:
    """Draw one value per pair of `list_network_pairs` as a lower triangle, and return the image."""
    names = list(map(_shorten_name, index_networks(networks)[0]))
    matrix = np.full((len(names), len(names)), np.nan)
    matrix[list_network_pairs(networks)[::-1]] = values
    image = axis.imshow(matrix, DIVERGING_COLORMAP, _make_norm(matrix), interpolation="nearest")
    font_size = min(8, 130 / len(names))
    axis.set_yticks(range(len(names)), names, fontsize=font_size)
    axis.set_xticks(
        range(len(names)),
        names,
        fontsize=font_size,
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    axis.spines[:].set_visible(False)
    axis.tick_params(length=0)
    return image


def plot_circle(explanation: Explanation, pattern: Array) -> Figure:
    """Plot the strongest connections between their labelled ROIs, which are grouped by network."""
    atlas = explanation.atlas
    first, second, values = select_top_connections(pattern, len(atlas.names))
    network_indices = index_networks(atlas.networks or [""] * len(atlas.names))[1]
    rois = np.union1d(first, second)
    rois = rois[np.argsort(network_indices[rois], kind="stable")]
    # Each network is followed by a gap.
    ranks = np.unique(network_indices[rois], return_inverse=True)[1]
    positions = np.arange(len(rois)) + 0.7 * ranks
    angles = np.zeros(len(atlas.names))
    angles[rois] = np.pi / 2 - 2 * np.pi * (positions + 0.85) / (positions[-1] + 1.7)
    points = np.column_stack([np.cos(angles), np.sin(angles)])

    figure = Figure(figsize=(FIGURE_WIDTH, 7))
    axis = figure.add_axes((0, 0.14, 1, 0.86), aspect="equal")
    labels = [_format_roi_label(atlas, roi) for roi in rois]
    label_length = max(map(len, labels))
    font_size = min(7, 160 / label_length)
    # The labels get about 0.6 em per character of the half-height, which is 217 points.
    limit = 1.14 / (1 - 0.6 * font_size * label_length / 217)
    axis.set(xlim=(-limit, limit), ylim=(-limit, limit))
    axis.set_axis_off()
    scale = ScalarMappable(_make_norm(values), DIVERGING_COLORMAP)
    for start, end, value in zip(first[::-1], second[::-1], values[::-1], strict=True):
        control = 0.25 * (points[start] + points[end])
        curve = Path([points[start], control, points[end]], [Path.MOVETO, *[Path.CURVE3] * 2])
        width = 2.2 * abs(value / values[0])
        axis.add_patch(PathPatch(curve, fill=False, edgecolor=scale.to_rgba(value), lw=width))
    colors, areas = _get_node_styles(explanation)
    x, y = points[rois].T
    axis.scatter(x, y, areas[rois], colors[rois], edgecolors="white", lw=0.4, zorder=3)
    half_width = 180 / (positions[-1] + 1.7)  # degrees
    for roi, label in zip(rois, labels, strict=True):
        start, end = np.degrees(angles[roi]) + np.array([-half_width, half_width])
        axis.add_patch(Wedge((0, 0), 1.09, start, end, width=0.03, color=colors[roi], lw=0.3))
        is_left = points[roi, 0] < 0
        axis.text(
            1.12 * points[roi, 0],
            1.12 * points[roi, 1],
            label,
            rotation=np.degrees(angles[roi]) + 180 * is_left,
            rotation_mode="anchor",
            ha="right" if is_left else "left",
            va="center",
            fontsize=font_size,
        )
    _add_keys(figure, explanation, scale)
    return figure


def plot_glass_brain(explanation: Explanation) -> Figure:
    """Plot the ROIs, colored by network and sized by importance, and the strongest connections."""
    from nilearn.plotting import plot_glass_brain

    centres, pattern = np.array(explanation.atlas.centres), explanation.pattern
    colors, areas = _get_node_styles(explanation)
    figure = Figure(figsize=(FIGURE_WIDTH, 3.7))
    display = plot_glass_brain(
        None, figure=figure, axes=figure.add_axes((0, 0.27, 1, 0.73)), alpha=0.4, colorbar=False
    )
    edges, scale = np.zeros((len(centres), len(centres))), None
    if pattern is not None and pattern.any():
        first, second, values = select_top_connections(pattern, len(centres))
        edges[first, second] = edges[second, first] = values
        scale = ScalarMappable(_make_norm(values), DIVERGING_COLORMAP)
    order = np.argsort(areas)  # the largest nodes are drawn last
    limit = np.abs(edges).max() or 1
    display.add_graph(
        edges[np.ix_(order, order)],
        centres[order],
        node_color=colors[order].tolist(),
        node_size=areas[order],
        edge_cmap=DIVERGING_COLORMAP,
        edge_vmin=-limit,
        edge_vmax=limit,
        edge_kwargs={"linewidth": 1.2},
        node_kwargs={"edgecolors": "white", "linewidths": 0.3},
    )
    _add_keys(figure, explanation, scale)
    return figure


def select_top_connections(pattern: Array, roi_count: int) -> tuple[Array, Array, Array]:
    """Return both ROIs and the value of the connections to plot, strongest first."""
    count = min(MAX_PLOTTED_CONNECTIONS, int(np.ceil(TOP_FRACTION * len(pattern))))
    strongest = np.argsort(-np.abs(pattern))[: min(count, np.count_nonzero(pattern))]
    first, second = np.triu_indices(roi_count, 1)
    return first[strongest], second[strongest], pattern[strongest]


def get_pattern_name(explanation: Explanation) -> str:
    """Return the technical term for `explanation.pattern`."""
    return "signed attribution" if explanation.is_attribution else "activation pattern"


def get_network_colors(networks: Sequence[str]) -> dict[str, str]:
    """Return the color of each network, or {} if there are too many to distinguish."""
    names = index_networks(networks)[0]
    if len(names) > colormaps["tab20"].N:
        return {}
    palette = COLORS if len(names) <= len(COLORS) else map(to_hex, colormaps["tab20"](range(20)))
    return dict(zip(names, palette, strict=False))


def _get_node_styles(explanation: Explanation) -> tuple[Array, Array]:
    """Return the color and the marker area of each ROI."""
    networks, importance = explanation.atlas.networks, explanation.roi_importance
    palette = get_network_colors(networks)
    colors = [palette.get(name, GRAY) for name in networks] or [GRAY] * len(importance)
    relative = (importance - importance.min()) / (np.ptp(importance) or 1)
    return np.array(colors), MIN_NODE_AREA + (MAX_NODE_AREA - MIN_NODE_AREA) * relative**2


def _add_keys(figure: Figure, explanation: Explanation, scale: ScalarMappable | None) -> None:
    """Fill the bottom inch of `figure` with the legends of the nodes and the color bar."""
    inch = 1 / figure.get_figheight()
    style: dict[str, Any] = {"title_fontsize": 7, "handletextpad": 0.2}

    def make_marker(color: str, area: float) -> Line2D:
        return Line2D([], [], ls="", marker="o", color=color, ms=area**0.5, mew=0)

    if palette := get_network_colors(explanation.atlas.networks):
        labels, column_count = list(map(_shorten_name, palette)), -(-len(palette) // 5)
        figure.legend(
            [make_marker(color, 36) for color in palette.values()],
            labels,
            fontsize=min(7, 470 / column_count / (5 + max(map(len, labels)))),  # fits the left half
            title="Network",
            loc="upper left",
            bbox_to_anchor=(0.01, inch),
            ncols=column_count,
            columnspacing=0.6,
            labelspacing=0.35,
            alignment="left",
            **style,
        )
    importance = explanation.roi_importance
    figure.legend(
        [make_marker(GRAY, area) for area in (MIN_NODE_AREA, MAX_NODE_AREA)],
        [f"{100 * value:.2g}%" for value in (importance.min(), importance.max())],
        fontsize=7,
        title="ROI importance",
        loc="upper center",
        bbox_to_anchor=(0.62, inch),
        labelspacing=0.9,
        **style,
    )
    if scale:
        axis = figure.add_axes((0.73, 0.7 * inch, 0.23, 0.1 * inch))
        _add_colorbar(figure, scale, get_pattern_name(explanation).capitalize(), cax=axis)


def _add_colorbar(figure: Figure, scale: Any, label: str, **placement: Any) -> None:
    colorbar = figure.colorbar(scale, orientation="horizontal", format="{x:.2g}", **placement)
    colorbar.set_label(wrap_label(label), fontsize=7)
    colorbar.ax.locator_params(nbins=4)
    colorbar.ax.tick_params(labelsize=7)


def _make_norm(values: Array) -> CenteredNorm:
    return CenteredNorm(halfrange=np.abs(np.nan_to_num(values)).max() or 1)


def _format_roi_label(atlas: Atlas, roi: int) -> str:
    """Return the ROI's name, with its MNI coordinates if the name is only a number."""
    name = atlas.names[roi]
    if not (atlas.centres and NUMBERED_ROI_PATTERN.fullmatch(name)):
        return _shorten_name(name)
    coordinates = ", ".join(str(round(value)) for value in atlas.centres[roi])
    return f"{name} ({coordinates.replace('-', '−')})"


def _shorten_name(name: str) -> str:
    """Drop Schaefer's prefix, and elide the middle of a long name, whose end may be its side."""
    name = name.removeprefix("7Networks_").removeprefix("17Networks_")
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH - 11]}…{name[-10:]}"


def plot_spectra(means: Array, errors: Array, groups: Sequence[str]) -> Figure:
    """Plot the paper's Figure 1(b). `means` and `errors` are groups × graph frequencies."""
    figure, (absolute, relative) = create_panels(2, 3.8, 3.2)
    ranks = np.arange(1, means.shape[1] + 1)
    colors = list(islice(cycle(COLORS), len(groups)))
    for group, color, mean, error in zip(groups, colors, means, errors, strict=True):
        absolute.plot(ranks, mean, "-" if group == groups[0] else "--", color=color, label=group)
        margin = Z_95 * error
        absolute.fill_between(ranks, mean - margin, mean + margin, color=color, alpha=0.2, lw=0)
    absolute.set(yscale="log", ylabel="Mean squared coefficient, 95% CI")
    absolute.yaxis.set_major_formatter("{x:g}")
    absolute.tick_params(which="minor", labelleft=False)
    absolute.legend()

    to_percent = 100 / means[0].clip(1e-12)
    for color, mean, error in zip(colors[1:], means[1:], errors[1:], strict=True):
        change = to_percent * (mean - means[0])
        margin = to_percent * Z_95 * np.hypot(error, errors[0])
        relative.plot(ranks, change, color=color)
        relative.fill_between(ranks, change - margin, change + margin, color=color, alpha=0.2, lw=0)
    relative.axhline(0, color="0.5", linewidth=1)
    relative.set_ylabel(f"Difference from {groups[0]} (%), 95% CI")

    middle = compute_band_indices(len(ranks), BAND_FRACTION)["middle"]
    for axis in (absolute, relative):
        axis.axvspan(middle[0] + 0.5, middle[-1] + 1.5, color="0.95", zorder=0)
        axis.set_xlabel("Graph frequency, by rank (middle band shaded)")
    return figure
