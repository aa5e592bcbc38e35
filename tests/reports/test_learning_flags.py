"""Tests of the flags for fits that may have learned nothing."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort

import bench
from bench.methods.probe import shrinkage
from bench.reports import learning
from bench.reports.learning import compute_learning_flags, is_flat_curve
from bench.storage.published import drop_predictions

NOISE = np.random.default_rng(0).normal(size=100)
FLAT, FALLING = [0.693] * 20, np.linspace(0.7, 0.2, 20).tolist()


def modify(result, spread=1.0, quick=False, settings=None, uses_probe=False, **fit_fields):
    """Return `result` with its predictions scaled by `spread` around 0.5, and changed fields."""
    metadata = result.metadata
    method = replace(metadata.method, settings=settings or {}, uses_probe=uses_probe)
    metadata = replace(metadata, method=method, variant=replace(metadata.variant, quick=quick))
    fits = [
        replace(
            fit, probabilities=[0.5 + spread * (p - 0.5) for p in fit.probabilities], **fit_fields
        )
        for fit in result.fits
    ]
    return replace(result, metadata=metadata, fits=fits)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ()),
        ({"spread": 0}, ("constant",)),
        ({"spread": 0.01}, ("low-variance",)),
        ({"spread": 0.01, "labelled_size": 10}, ("low-variance",)),
        ({"spread": 0.01, "uses_probe": True}, ("low-variance",)),
        ({"spread": 0.01, "uses_probe": True, "labelled_size": 10}, ()),
        ({"spread": 0.01, "settings": {"epochs": 0}}, ()),
        ({"curves": {"fit": FALLING, "validation": FLAT}}, ()),
        ({"curves": {"pretrain": FLAT, "fit": FALLING}}, ("flat-loss",)),
        ({"curves": {"pretrain": FLAT}, "quick": True}, ("flat-loss",)),
        ({"curves": {"fit": FLAT}, "spread": 0.01, "quick": True, "training_score": 90}, ()),
        ({"curves": {"fit": FLAT}, "quick": True, "training_score": 50}, ("flat-loss",)),
        # Earlier releases stored neither `uses_probe` nor a training score.
        ({"spread": 0.01, "uses_probe": None, "labelled_size": 10}, ()),
        (
            {"spread": 0.01, "uses_probe": None, "labelled_size": 10, "curves": {"fit": FLAT}},
            ("low-variance", "flat-loss"),
        ),
        ({"curves": {"fit": FLAT}, "quick": True, "training_score": None}, ()),
    ],
)
def test_compute_learning_flags_flags_only_failed_training(baseline_results, changes, expected):
    result = modify(baseline_results["tangent-lr"], **changes)
    assert set(compute_learning_flags(result)) == {expected}


def test_majority_is_not_flagged(baseline_results):
    assert set(compute_learning_flags(baseline_results["majority"])) == {()}


def test_published_fit_keeps_its_flags(baseline_results):
    result = baseline_results["tangent-lr"]
    fit = drop_predictions(result.fits[0], {}, ("flat-loss",))
    assert compute_learning_flags(replace(result, fits=[fit])) == [("flat-loss",)]


def test_shrinkage_limit_equals_that_of_probe():
    assert learning.MIN_UNSHRUNK_SUBJECTS == shrinkage.MIN_UNSHRUNK_SUBJECTS


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        (np.linspace(0.693, 0.690, 100), True),
        (1 + 0.2 * NOISE, True),
        (np.linspace(1, 0.5, 100) + 0.15 * NOISE, False),
        ([2.0, *[1.0] * 99], False),  # converged within the first epoch
        (np.linspace(-350, -420, 20), False),
        (np.linspace(1.8, 2.8, 20), False),  # an adversarial loss
        ([0.7], False),
    ],
)
def test_is_flat_curve_separates_trend_from_noise(losses, expected):
    assert is_flat_curve(losses) is expected


def test_table_flags_network_with_zero_learning_rate():
    options = {"seeds": 1, "folds": 2, "labels": 1, **SERIAL}
    for rate in (0, 0.01):
        scores = bench.run(
            "gcn", make_small_cohort(), settings={"rate": rate, "epochs": 20}, **options
        )
        assert scores["learning_flags"].str.contains("flat-loss").tolist() == [rate == 0] * 2
    lines = bench.format_table().splitlines()
    (row,) = (line for line in lines if line.startswith("|") and "!" in line)
    (note,) = (line for line in lines if "the loss hardly moved in 2 of 2 fits" in line)
    assert "rate=0.0 " in row.replace(")", " ")
    assert "The training AUC is" in note
