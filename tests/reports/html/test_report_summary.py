"""The opening paragraph of the report."""

from dataclasses import replace

import numpy as np
import pytest
from report_helpers import replace_predictions

from bench.evaluation.statistics import Estimate
from bench.reports.html.summary import build_summary
from bench.reports.verdicts import compute_verdicts


@pytest.fixture(scope="module")
def verdicts(baseline_results):
    return compute_verdicts(list(baseline_results.values()))


def test_summary_states_target_interval_chance_and_covariates(verdicts, baseline_results):
    score = verdicts[baseline_results["tangent-lr"]].score
    summary = build_summary(verdicts)
    assert "diagnosis" in summary
    assert "60 patients and 60 controls" in summary
    assert (
        f"Tangent LR was {score.mean:.1f}% (95% CI {score.low:.1f} to {score.high:.1f})" in summary
    )
    assert "This is significantly above chance (50%)" in summary
    assert "goes beyond the covariates" in summary
    assert f"was {verdicts[baseline_results['confounds']].score.mean:.1f}%" in summary


def test_summary_claims_nothing_for_random_predictions(baseline_results):
    rng = np.random.default_rng(0)
    result = replace_predictions(baseline_results["tangent-lr"], lambda y: rng.random(len(y)))
    summary = build_summary(compute_verdicts([result]))
    assert "This is not significantly above chance (50%)." in summary
    assert "no evidence of prediction beyond the covariates" in summary


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"is_above_chance": False}, "(50%) after adjustment for multiple comparisons"),
        ({"score": Estimate(70.0)}, "too few fits for a confidence interval"),
        ({"matched": Estimate()}, "do not suffice to separate the prediction from site, age"),
    ],
)
def test_summary_explains_missing_evidence(changes, expected, verdicts, baseline_results):
    result = baseline_results["tangent-lr"]
    assert expected in build_summary({result: replace(verdicts[result], **changes)})


def test_summary_warns_that_highest_score_is_optimistic(baseline_results):
    result = baseline_results["tangent-lr"]
    weaker = replace_predictions(result, lambda labels: np.linspace(0, 1, len(labels)))
    summary = build_summary(compute_verdicts([weaker, result]))
    assert "highest of 2 imaging models" in summary
    assert summary.endswith("is an optimistic estimate.")
