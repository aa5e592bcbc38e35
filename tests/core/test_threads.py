"""Tests of thread-level parallelism, and of the limit of one thread per BLAS call."""

import itertools
import threading

import numpy as np
import pytest
from helpers import make_method, make_small_cohort
from threadpoolctl import threadpool_info, threadpool_limits

import bench
from bench.core.threads import PENDING_ITEMS_PER_THREAD, map_threaded, use_thread_count
from bench.datasets.identity.fingerprinting import compute_profiles
from bench.evaluation import fitting
from bench.methods.confounds.steps import add_correction_steps
from bench.methods.features.cache import CPU_CACHE
from bench.methods.nn.inputs import compute_per_scan
from bench.methods.probe import fitting as probe_fitting
from bench.methods.probe import span


def get_min_thread_count():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.fixture
def thread_counts(monkeypatch):
    """Record the BLAS thread count in each linear algebra call, under an outer limit of 2."""
    counts = []

    def wrap_function(function):
        return lambda matrix: counts.append(get_min_thread_count()) or function(matrix)

    for name in ("inv", "eigvalsh"):
        monkeypatch.setattr(np.linalg, name, wrap_function(getattr(np.linalg, name)))
    with threadpool_limits(2, user_api="blas"):
        if not any(pool["user_api"] == "blas" for pool in threadpool_info()):
            pytest.skip("this BLAS does not report its thread count")
        yield counts
        assert get_min_thread_count() == 2


@pytest.fixture
def scans():
    return bench.load_cohort("synthetic").scans[:4]


def test_compute_profiles_uses_one_thread(scans, thread_counts):
    compute_profiles(scans.series, are_series=True)
    assert thread_counts == [1]


def test_make_cohort_uses_one_thread(scans, thread_counts):
    bench.make_cohort(scans.connectivity(), [0, 1, 0, 1])
    assert set(thread_counts) == {1}


def test_compute_per_scan_uses_one_thread(scans, thread_counts):
    compute_per_scan(
        lambda matrix: {"spectrum": np.linalg.eigvalsh(matrix)}, scans, reads="connectivity"
    )
    assert thread_counts == [1] * 4


def test_map_threaded_runs_items_concurrently_and_preserves_order():
    barrier = threading.Barrier(2, timeout=30)

    def sum_in_nested_call(count):
        barrier.wait()
        return sum(map_threaded(abs, range(count)))

    with use_thread_count(2):
        assert list(map_threaded(sum_in_nested_call, [5, 2, 4, 3])) == [10, 1, 6, 3]


def test_map_threaded_bounds_pending_items():
    counter = itertools.count()
    with use_thread_count(2):
        assert next(map_threaded(str, counter)) == "0"
    assert next(counter) <= 2 * PENDING_ITEMS_PER_THREAD + 1


def test_map_threaded_propagates_exception():
    with use_thread_count(2), pytest.raises(ZeroDivisionError):
        list(map_threaded(lambda value: 1 / value, [1, 0, 2]))


@pytest.mark.parametrize(
    ("name", "max_full_rank"),
    [("tangent-lr", 0), ("tangent-lr", 1000), ("fenet-plus", 1000), ("svm", 1000), ("fenet", 1000)],
)
def test_predictions_are_independent_of_thread_count(name, max_full_rank, monkeypatch):
    monkeypatch.setattr("bench.core.arrays.BLOCK_ENTRIES", 500)
    monkeypatch.setattr(span, "MAX_FULL_RANK", max_full_rank)
    monkeypatch.setattr(span, "BREAK_EVEN_RATIO", 0)
    monkeypatch.setattr(span, "LEADING_COMPONENT_COUNT", 4)
    monkeypatch.setattr(CPU_CACHE, "capacity", 0)
    monkeypatch.setattr(probe_fitting, "MAX_CACHED_MODELS", 0)
    monkeypatch.setattr(probe_fitting, "_models", type(probe_fitting._models)())
    cohort, method = make_small_cohort(), make_method(name, effort=0.02)
    add_correction_steps(method, ["age"], "site")

    def predict_with_threads(thread_count):
        with use_thread_count(thread_count), threadpool_limits(thread_count):
            pretrained = fitting.pretrain_method(method, cohort.scans[:30], 0, "cpu")
            trained = fitting.fit_method(pretrained, cohort.select_labelled(np.arange(30)))
            return fitting.compute_predictions(trained, cohort.scans[30:])

    assert np.array_equal(predict_with_threads(3), predict_with_threads(1))
