"""Confusion matrices."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from bench.reports.tables.confusion import compute_confusion_matrix


def test_compute_confusion_matrix_matches_scikit_learn(baseline_results):
    fits = [replace(fit, threshold=0.3) for fit in baseline_results["tangent-lr"].fits]
    labels = np.concatenate([fit.labels for fit in fits])
    probabilities = np.concatenate([fit.probabilities for fit in fits])
    expected = confusion_matrix(labels, probabilities > 0.3) / 2  # the mean of two seeds
    assert compute_confusion_matrix(fits) == pytest.approx(expected)
