"""Forest plots of scores and of paired differences."""

import pandas as pd
import pytest

from bench.evaluation.metrics.binary import METRICS
from bench.reports.plotting.forest import plot_difference_forest, plot_score_forest
from bench.reports.verdicts import compute_verdicts


def get_intervals(axis):
    return [tuple(lines.get_segments()[0][:, 0]) for lines in axis.collections]


def test_plot_score_forest_draws_primary_and_matched_intervals(baseline_results):
    verdicts = compute_verdicts(list(baseline_results.values()))
    primary, matched = plot_score_forest(verdicts).axes
    assert get_intervals(primary) == [(x.score.low, x.score.high) for x in verdicts.values()]
    assert get_intervals(matched) == [(x.matched.low, x.matched.high) for x in verdicts.values()]
    assert primary.get_lines()[-1].get_xdata()[0] == pytest.approx(50)


def test_plot_difference_forest_prints_pooled_or_only_difference():
    rows = [
        ("A", "pooled", 2, -90, 94, True),
        ("A", "_first", 1, -1, 3, False),
        ("A", "second", 3, 0, 6, False),
        ("B", "second", -4, -8, 0, False),
    ]
    columns = ["title", "dataset", "difference", "ci_low", "ci_high", "is_pooled"]
    figure = plot_difference_forest(pd.DataFrame(rows, columns=columns), METRICS["auc"], "C")
    (axis,) = figure.axes
    assert axis.get_xlim() == pytest.approx((-9.4, 7.4))
    assert get_intervals(axis) == [(-1, 3), (0, 6), (-90, 94), (-8, 0)]
    assert [text.get_text() for text in axis.texts] == [
        "+2.0 (−90.0 to 94.0)",
        "−4.0 (−8.0 to 0.0)",
    ]
    assert [x.get_text() for x in figure.legends[0].texts] == ["_first", "second", "Pooled"]
