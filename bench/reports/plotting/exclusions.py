"""The flowchart of a cohort's excluded scans."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from matplotlib.figure import Figure

from bench.reports.plotting.style import FIGURE_WIDTH
from bench.reports.tables.demographics import get_demographics
from bench.storage.records import CohortSummary

LINE_HEIGHT, BOX_GAP = 0.16, 0.4  # inches
MAIN_BOX_CENTER, EXCLUSION_BOX_LEFT = 1.6, 2.7  # inches from the left edge
MAX_LINE_LENGTH = 62  # characters
MAX_REASON_COUNT = 12


def plot_exclusion_flowchart(cohort: CohortSummary) -> Figure:
    """Plot three boxes: the listed scans, the exclusions by reason, and the analysed scans."""
    # Earlier releases stored each reason only with its details.
    counts = cohort.exclusion_counts or dict(
        Counter(reason for _, reason in cohort.excluded).most_common()
    )
    box_lines = [
        [f"{cohort.scans + len(cohort.excluded)} scans listed"],
        [f"{len(cohort.excluded)} excluded:", *_format_reasons(counts)],
        [
            f"{cohort.scans} scans of {cohort.people} subjects analysed",
            *(f"{group.people} {group.name}" for group in get_demographics(cohort).classes),
        ],
    ]
    listed, excluded, analysed = map("\n".join, box_lines)
    heights = [LINE_HEIGHT * len(lines) + BOX_GAP for lines in box_lines]
    top, middle, bottom = (sum(heights[:index]) + heights[index] / 2 for index in range(3))

    figure = Figure(figsize=(FIGURE_WIDTH, sum(heights)))
    axis = figure.add_axes((0, 0, 1, 1), xlim=(0, FIGURE_WIDTH), ylim=(sum(heights), 0))
    axis.set_axis_off()
    border = {"boxstyle": "square,pad=0.6", "facecolor": "white", "linewidth": 0.8}
    top_box = axis.text(MAIN_BOX_CENTER, top, listed, ha="center", va="center", bbox=border)
    side_box = axis.text(EXCLUSION_BOX_LEFT, middle, excluded, va="center", bbox=border)
    bottom_box = axis.text(MAIN_BOX_CENTER, bottom, analysed, ha="center", va="center", bbox=border)
    arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 6}
    axis.annotate("", (0.5, 1), (0.5, 0), bottom_box, top_box, arrowprops=arrow | {"shrinkA": 6})
    axis.annotate("", (0, 0.5), (MAIN_BOX_CENTER, middle), side_box, "data", arrowprops=arrow)
    return figure


def _format_reasons(counts_by_reason: Mapping[str, int]) -> list[str]:
    items = list(counts_by_reason.items())
    if len(items) > MAX_REASON_COUNT:
        remaining_count = sum(count for _, count in items[MAX_REASON_COUNT:])
        items = [*items[:MAX_REASON_COUNT], ("other reasons", remaining_count)]
    return [
        line
        for reason, count in items
        for line in textwrap.wrap(f"{reason} ({count})", MAX_LINE_LENGTH)
    ]
