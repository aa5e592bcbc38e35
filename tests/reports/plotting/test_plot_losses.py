"""Loss curves."""

from dataclasses import replace

import pytest

from bench.reports.plotting.scores import plot_loss_curves


@pytest.mark.parametrize("losses", [[0.6932, 0.6931], [-310.0, -320.0], [1.0, -1.0], [0.0, 0.0]])
def test_plot_loss_curves_labels_axes_and_includes_zero(losses, baseline_results):
    result = baseline_results["tangent-lr"]
    result = replace(result, fits=[replace(result.fits[0], curves={"pretrain": losses})])
    ((axis,),) = (figure.axes for figure in plot_loss_curves([result]))
    low, high = axis.get_ylim()
    assert low <= min(0, *losses) <= max(0, *losses) <= high
    assert (axis.get_xlabel(), axis.get_ylabel()) == ("Epoch", "Pre-training loss")
