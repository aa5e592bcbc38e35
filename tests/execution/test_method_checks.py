"""Tests of the method contract."""

import numpy as np
import pytest
from helpers import METHODS, make_method

import bench
from bench.execution.method_checks import CLAUSES


@pytest.mark.parametrize("name", METHODS)
def test_check_method_accepts_built_in_method(name):
    small_settings = {"bolt": {"heads": 1}, "alter": {"epochs": 1}, "bqn": {"epochs": 1}}
    method = make_method(name, **small_settings[name]) if name in small_settings else name
    assert bench.check_method(method) == list(CLAUSES)


class BatchDependent(bench.Method):
    def fit(self, train, validation=None):
        pass

    def predict_proba(self, scans):
        power = scans.signals.var(axis=(1, 2))
        return power / power.sum()


class SharedState(bench.Method):
    training_labels = []  # shared by all copies

    def fit(self, train, validation=None):
        self.training_labels.extend(train.labels)

    def predict_proba(self, scans):
        return np.full(len(scans), 1 / len(self.training_labels))


@pytest.mark.parametrize(
    ("method", "clause"), [(BatchDependent, "one test scan"), (SharedState, "another fold")]
)
def test_check_method_detects_leak(method, clause):
    with pytest.raises(bench.BenchError, match=clause):
        bench.check_method(method)
