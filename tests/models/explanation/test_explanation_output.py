"""The captioned figures of a model."""

import numpy as np
from planted_networks import make_planted_cohort

import bench
from bench.models.explanation.output import build_explanation_figures


def test_figures_without_geometry_mark_significant_pair_and_name_rois():
    omissions = []
    figures = build_explanation_figures(
        bench.fit("correlation-lr", make_planted_cohort()), omissions
    )
    assert list(figures) == ["networks", "circle"]
    assert [text.split(",")[0] for text in omissions] == ["Left out the glass brain"]

    matrix, caption = figures["networks"]
    (asterisk,) = matrix.axes[0].lines
    assert asterisk.get_xydata().tolist() == [[0, 2]]
    assert np.ma.argmax(matrix.axes[0].images[0].get_array()) == 2 * 4
    assert "in 1 of 10 pairs of networks, given site" in caption
    assert {text.get_text()[0] for text in figures["circle"][0].axes[0].texts} == {"A", "C"}
