"""Shared style, layout and export of figures. A method has the same line style in all of them."""

import io
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import ceil, isnan
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bench.core.files import write_atomic
from bench.evaluation.metrics.base import Metric
from bench.evaluation.statistics import Estimate
from bench.storage.store import ConfigurationResults

# The Okabe-Ito palette, which is safe for all common forms of color blindness.
BLACK, ORANGE, SKY_BLUE, GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
BLUE, RED, PINK, GRAY = "#0072B2", "#D55E00", "#CC79A7", "#888888"
COLORS = (BLUE, RED, GREEN, ORANGE, SKY_BLUE, PINK, BLACK, GRAY)
MARKERS = ("o", "s", "^", "D", "P", "<", ">")  # coprime to `COLORS`, so their pairs are unique
_DASH_PATTERNS: tuple[Any, ...] = ("-", "--", "-.", ":", (0, (4, 1, 1, 1, 1, 1)))
# Pairs of dash pattern and marker that no method has by default.
_TRANSFER_LINE_STYLE = ((0, (6, 2)), "X")
_SOURCE_ONLY_LINE_STYLE = ((0, (1, 3)), "v")
_METHOD_ORDER = (
    *("fenet", "fenet-plus", "tangent-lr", "cca-ssg", "correlation-lr", "fenet-untrained"),
    *("confounds", "majority", "braingnn", "braingb", "bnt", "brainnetcnn", "meanmlp", "gate"),
    *("bragcl", "a-gcl", "ma-gcl", "gca", "spco", "fenet-t", "fenet-f", "fenet-fl", "fenet-fm"),
    *("fenet-fh", "svm", "cpm", "gcn", "bqn", "alter", "bolt", "smoothing"),
)
FIGURE_WIDTH, PANEL_HEIGHT, LABEL_LINE_HEIGHT = 7.2, 3.7, 0.17  # inches
MAX_LABEL_WIDTH = 42  # characters per line of a legend entry or tick label
CHANCE_LINE_STYLE: dict[str, Any] = {"color": "0.75", "linewidth": 1, "zorder": 0, "gid": "chance"}
RC_PARAMS: Any = {
    "text.parse_math": False,  # a dollar sign in user text must not start math mode
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def use_style() -> Any:
    """Return a context manager or decorator that applies `RC_PARAMS`."""
    return matplotlib.rc_context(RC_PARAMS)


def get_line_style(result: ConfigurationResults) -> dict[str, Any]:
    """Return the color, line style and marker of the method of `result`.

    Non-default settings give an unfilled marker, transfer learning gives long dashes, and its
    source-only control gives sparse dots.
    """
    name, variant = result.metadata.method.name, result.metadata.variant
    if name in _METHOD_ORDER:
        index = _METHOD_ORDER.index(name)
    else:
        index = len(_METHOD_ORDER) + zlib.crc32(name.encode()) % len(COLORS)
    line_style, marker = _DASH_PATTERNS[index // len(COLORS)], MARKERS[index % len(MARKERS)]
    if variant.source_only:
        line_style, marker = _SOURCE_ONLY_LINE_STYLE
    elif variant != variant.without_sources:
        line_style, marker = _TRANSFER_LINE_STYLE
    is_external = variant.pretrained_on or variant.trained_on
    is_modified = variant.settings or variant.search or variant.confounds or is_external
    return {
        "color": COLORS[index % len(COLORS)],
        "linestyle": line_style,
        "marker": marker,
        "fillstyle": "none" if is_modified else "full",
    }


def assign_line_styles(results: Sequence[ConfigurationResults]) -> list[dict[str, Any]]:
    """Return `get_line_style` of each result, modified so that all lines and markers differ.

    The configuration with the shortest variant keeps its method's style.
    """
    styles = [get_line_style(result) for result in results]
    used_lines, used_markers = set[tuple[str, Any]](), set[tuple[str, str, str]]()
    for index in sorted(range(len(results)), key=lambda i: len(results[i].identity.variant)):
        style = styles[index]
        dashes = [style["linestyle"]]
        if style["linestyle"] in _DASH_PATTERNS:  # the other patterns have a meaning, so they stay
            dashes += _DASH_PATTERNS
        lines = _select_unused(product([style["color"], *COLORS], dashes), used_lines)
        style["color"], style["linestyle"] = lines
        markers = product([style["color"]], [style["marker"], *MARKERS], [style["fillstyle"]])
        style["marker"] = _select_unused(markers, used_markers)[1]
    return styles


def _select_unused(candidates: Iterable[Any], used: set[Any]) -> Any:
    """Return the first candidate that is not in `used`, or else the first, and add it to `used`."""
    selected = min(candidates, key=used.__contains__)
    used.add(selected)
    return selected


def format_interval_label(metric: Metric, estimates: Sequence[Estimate]) -> str:
    """Return the label of a score axis. A single fold has no confidence interval to mention."""
    if all(isnan(estimate.low) for estimate in estimates):
        return metric.axis_title
    return f"{metric.axis_title} with 95% CI"


def split_evenly[Item](items: Sequence[Item], max_size: int) -> list[Sequence[Item]]:
    """Split `items` into the fewest consecutive chunks of at most `max_size`, of similar sizes."""
    count = ceil(len(items) / max_size)
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def wrap_label(label: str, width: int = MAX_LABEL_WIDTH) -> str:
    """Wrap `label` to `width` characters. A title with many variant tags can span a page."""
    return textwrap.fill(label, width, break_on_hyphens=False)


def count_max_lines(labels: Iterable[str]) -> int:
    """Return the largest line count among the wrapped `labels`."""
    return max(label.count("\n") + 1 for label in labels)


def add_legend(figure: Figure, axis: Any, **legend_options: Any) -> list[str]:
    """Add a legend of the lines in `axis` to `figure`, and return its wrapped labels."""
    # Labels are passed explicitly, since matplotlib omits those that start with an underscore.
    lines = [line for line in axis.get_lines() if line.get_gid() != CHANCE_LINE_STYLE["gid"]]
    labels = [wrap_label(line.get_label()) for line in lines]
    figure.legend(lines, labels, **legend_options)
    return labels


def create_panels(
    count: int, width: float, height: float, **subplot_options: Any
) -> tuple[Figure, list[Any]]:
    """Create a figure with a row of `count` axes, each `width` by `height` inches."""
    figure = Figure(figsize=(width * count, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, **subplot_options)[0])


@contextmanager
def create_legend_figure() -> Iterator[tuple[Figure, Any]]:
    """Yield a figure and its single axis, and add a legend of the plotted lines on exit."""
    figure, (axis,) = create_panels(1, FIGURE_WIDTH, PANEL_HEIGHT)
    # If a fixed-aspect axis is centered, the layout underestimates the margins of its labels.
    axis.set_anchor("SW")
    yield figure, axis
    labels = add_legend(figure, axis, loc="outside right center", fontsize=8, handlelength=3.5)
    line_count = sum(len(label.splitlines()) for label in labels)
    figure.set_figheight(max(PANEL_HEIGHT, LABEL_LINE_HEIGHT * line_count))
    if axis.get_aspect() == 1:  # a square axis cannot widen, which would detach a short legend
        legend_width = figure.legends[0].get_window_extent().width / figure.dpi
        figure.set_figwidth(figure.get_figheight() + 0.4 + legend_width)


def render_figure(figure: Figure, file_format: str) -> bytes:
    """Return the file content of `figure`. `file_format` is "png", "pdf" or "svg"."""
    buffer = io.BytesIO()
    with use_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # characters that the default font lacks
        metadata = {"CreationDate": None} if file_format == "pdf" else None  # reproducible bytes
        figure.savefig(buffer, format=file_format, dpi=150, metadata=metadata)
    return buffer.getvalue()


def save_figure(figure: Figure, directory: Path, stem: str) -> list[Path]:
    """Save `figure` in `directory` as `stem`.png and `stem`.pdf, and return both paths."""
    paths = {file_format: directory / f"{stem}.{file_format}" for file_format in ("png", "pdf")}
    for file_format, path in paths.items():
        write_atomic(path, render_figure(figure, file_format))
    return list(paths.values())
