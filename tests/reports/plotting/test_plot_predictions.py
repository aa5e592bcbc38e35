"""Calibration curves."""

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from bench.reports.plotting.predictions import compute_calibration_curve


def test_compute_calibration_curve_matches_scikit_learn(baseline_results):
    fits = baseline_results["tangent-lr"].fits
    labels = np.concatenate([fit.labels for fit in fits])
    probabilities = np.concatenate([fit.probabilities for fit in fits])
    observed, predicted = calibration_curve(labels, probabilities, n_bins=4, strategy="quantile")
    expected = np.array([predicted, observed])
    assert np.array(compute_calibration_curve(fits)) == pytest.approx(expected)
