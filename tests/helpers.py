"""Small cohorts and methods for tests."""

from functools import cache

import numpy as np

from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.execution.jobs import Job, execute_job
from bench.methods.nn.base import BaseNeuralMethod
from bench.methods.registry import BUILT_IN, resolve_method

METHODS = list(BUILT_IN)
IMAGING = [name for name in METHODS if name not in ("majority", "confounds")]
NETWORKS = [
    name
    for name in METHODS
    if isinstance(resolve_method(name).method, BaseNeuralMethod) and name != "fenet-untrained"
]
SERIAL = {"jobs": 1, "device": "cpu"}


@cache
def make_small_cohort(subject_count=40, roi_count=12, timepoint_count=48, **options):
    return make_synthetic_cohort(subject_count, roi_count, timepoint_count, **options)


def make_method(name, effort=1.0, **settings):
    method = resolve_method(name).method.configure(settings)
    method.effort = effort
    return method


def fit_folds(method, cohort, *splits, device="cpu"):
    """Pre-train once, and return the fit result of each split."""
    fits = execute_job(
        Job.from_cohort(cohort, [(method, split) for split in splits]), cohort.scans, device
    ).fits
    assert [fit.error for fit in fits] == [""] * len(fits)
    return fits


def predict_probabilities(method, cohort, *splits, device="cpu"):
    return np.array(fit_folds(method, cohort, *splits, device=device)[-1].probabilities)
