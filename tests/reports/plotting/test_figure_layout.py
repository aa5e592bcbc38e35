"""Layout of every figure when configurations have long titles."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from bench.evaluation.studies.base import MAIN_STUDY
from bench.evaluation.variants import Variant
from bench.reports.captions import format_title
from bench.reports.plotting import forest, predictions, scores, studies
from bench.reports.plotting.style import use_style
from bench.reports.verdicts import compute_verdicts
from bench.storage.records import NullScores

PLOT_FUNCTIONS = {
    "roc": predictions.plot_roc_curves,
    "calibration": predictions.plot_calibration_curves,
    "confusion": predictions.plot_confusion_matrices,
    "pairwise": scores.plot_pairwise_differences,
    "losses": lambda results: scores.plot_loss_curves(results)[0],
    "forest": lambda results: forest.plot_score_forest(compute_verdicts(results)),
    "time": partial(scores.plot_score_by_runtime, metric_name="auc"),
    "null": studies.plot_null_distributions,
    "intervals": partial(studies.plot_intervals, study=MAIN_STUDY),
    "learning-curves": partial(studies.plot_learning_curves, study=MAIN_STUDY),
}
LONG_VARIANT = Variant(
    folds=2,
    settings={"epochs": 2, "width": 16, "readout": "mean", "node_features": "correlations"},
    adjust=("age", "sex", "motion"),
    harmonise="site",
)


@pytest.fixture(scope="module")
def long_title_results(baseline_results):
    """Return three results with long titles, loss curves and null scores."""
    rng, results = np.random.default_rng(0), []
    for result in baseline_results.values():
        fits = [
            replace(fit, curves={"pretraining": rng.random(2).tolist()})
            for fit in result.fits
            if fit.seed == 0
        ]
        null_scores = [
            NullScores(fold=fit.fold, split=fit.split, scores={"auc": [45.0, 55.0]}) for fit in fits
        ]
        metadata = replace(result.metadata, variant=LONG_VARIANT)
        results.append(replace(result, metadata=metadata, fits=fits, null_scores=null_scores))
    assert min(len(format_title(result)) for result in results) > 90
    return results


@pytest.mark.filterwarnings("error:constrained_layout")
@pytest.mark.parametrize("figure_type", PLOT_FUNCTIONS)
def test_figure_fits_long_titles_without_shrinking_axes(figure_type, long_title_results):
    with use_style():
        figure = PLOT_FUNCTIONS[figure_type](long_title_results)
        FigureCanvasAgg(figure).draw()
    width, height = figure.get_size_inches()
    bounds = figure.get_tightbbox()
    assert min(bounds.x0, bounds.y0, width - bounds.x1, height - bounds.y1) > -0.02
    assert min(figure.axes[0].get_position().size * (width, height)) > 0.7
