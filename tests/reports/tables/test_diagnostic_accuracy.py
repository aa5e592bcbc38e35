"""The table of sensitivity, specificity and predictive values."""

from dataclasses import replace

import numpy as np
import pytest
from report_helpers import get_cell_texts
from sklearn.metrics import precision_score, recall_score

from bench.reports.tables.diagnostic_accuracy import build_diagnostic_accuracy_table


def test_diagnostic_accuracy_table_matches_scikit_learn_at_stored_threshold(baseline_results):
    result = baseline_results["confounds"]
    fits = [replace(fit, threshold=0.4) for fit in result.fits if fit.seed == 0]
    labels = np.concatenate([fit.labels for fit in fits])
    predicted = np.concatenate([fit.probabilities for fit in fits]) > 0.4
    expected = [
        100 * metric(labels, predicted, pos_label=label)
        for metric in (recall_score, precision_score)
        for label in (1, 0)
    ]
    table = build_diagnostic_accuracy_table([replace(result, fits=fits)])
    ((_, *cells, threshold),) = get_cell_texts(table)
    assert [float(cell.split()[0]) for cell in cells] == pytest.approx(expected, abs=0.051)
    assert all(" to " in cell for cell in cells)
    assert threshold == "0.40"
    assert "patients, 50%" in table.caption
