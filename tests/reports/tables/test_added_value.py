"""The table of the added value of imaging over covariates."""

import re

import numpy as np
import pytest
from report_helpers import get_cell_texts
from sklearn.metrics import roc_auc_score

from bench.reports.plotting.predictions import select_with_predictions
from bench.reports.tables.added_value import build_added_value_table
from bench.storage.published import load_published_results
from bench.storage.store import ConfigurationResults


def compute_odds(fit):
    probabilities = np.array(fit.probabilities)
    return probabilities / (1 - probabilities)


def test_added_value_is_paired_auc_gain_of_multiplied_odds(baseline_results):
    imaging_fits = baseline_results["tangent-lr"].fits
    covariate_aucs, combined_aucs = [], []
    for fit, covariate_fit in zip(imaging_fits, baseline_results["confounds"].fits, strict=True):
        combined_odds = compute_odds(fit) * compute_odds(covariate_fit)
        covariate_aucs.append(100 * roc_auc_score(fit.labels, covariate_fit.probabilities))
        combined_aucs.append(100 * roc_auc_score(fit.labels, combined_odds))
    covariate_auc, combined_auc = np.mean(covariate_aucs), np.mean(combined_aucs)
    (row,) = get_cell_texts(build_added_value_table(list(baseline_results.values())))
    assert row[1:4] == ["Tangent LR", f"{covariate_auc:.1f}", f"{combined_auc:.1f}"]
    gain, low, high = map(float, re.findall(r"[+-][\d.]+", row[4]))
    assert 0 < low < gain < high
    assert gain == pytest.approx(combined_auc - covariate_auc, abs=0.051)


def test_added_value_is_zero_for_copy_of_covariate_model(baseline_results):
    confounds = baseline_results["confounds"]
    duplicate = ConfigurationResults(
        baseline_results["tangent-lr"].metadata, confounds.fits[:7], []
    )
    (row,) = get_cell_texts(build_added_value_table([confounds, duplicate]))
    assert row[2] == row[3]
    assert row[4:] == ["+0.0 [+0.0, +0.0]", "1.000", "7"]


def test_added_value_table_requires_predictions():
    published = [
        ConfigurationResults(result.metadata, list(result.fits), [])
        for result in load_published_results()
    ]
    assert "confounds" in {result.identity.method for result in published}
    assert build_added_value_table(published) is None
    assert select_with_predictions(published) == []


def test_added_value_table_requires_covariate_model(baseline_results):
    results = [baseline_results["tangent-lr"], baseline_results["majority"]]
    assert build_added_value_table(results) is None
