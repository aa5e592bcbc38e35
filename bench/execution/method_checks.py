"""Contract test that every method, built-in or user-defined, is expected to pass."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import cloudpickle
import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.threads import limit_library_threads
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.datasets.cohort import Cohort
from bench.evaluation import fitting
from bench.evaluation.protocols.base import Split
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.evaluation.protocols.paper import PaperProtocol
from bench.execution.jobs import Job, execute_job
from bench.methods.base import Method
from bench.methods.registry import MethodSpec
from bench.storage.models import find_serialization_error

TOLERANCE = 1e-6
BATCH_TOLERANCE = 1e-4  # rounding errors depend on the batch size
EPOCH_FRACTION = 0.03


def check_contract(method_spec: MethodSpec) -> list[str]:
    """Test a method against each of `CLAUSES`, on small synthetic cohorts.

    Returns
    -------
    list of str
        The description of each clause.

    Raises
    ------
    BenchError
        If any clause is violated. The message lists the violated clauses.
    """
    tester, violations = _MethodTester(method_spec.method), []
    with limit_library_threads():
        for description, is_satisfied in CLAUSES.items():
            try:
                if not is_satisfied(tester):
                    violations.append(description)
            except BenchError as error:
                violations.append(f"{description} Error: {error}")
    if violations:
        raise BenchError(
            f"{method_spec.name} violates these clauses:\n  " + "\n  ".join(violations)
        )
    return list(CLAUSES)


class _MethodTester:
    """Method under test, with the default cohort and split of the clauses."""

    def __init__(self, method: Method) -> None:
        self.method = method.copy()
        self.method.effort = EPOCH_FRACTION
        self.cohort = make_synthetic_cohort(subject_count=40, roi_count=12, timepoint_count=48)
        self.split = CrossValidation(label_fraction=0.5).get_splits(self.cohort, 0)[0]

    def fit_predict(
        self, *splits: Split, cohort: Cohort | None = None, pretraining_method: Method | None = None
    ) -> Array:
        """Pre-train once, fit each of `splits`, and return the predictions of the last."""
        cohort, splits = cohort or self.cohort, splits or (self.split,)
        job = Job.from_cohort(cohort, [(self.method, split) for split in splits])
        job = replace(job, method=pretraining_method or self.method)
        result = execute_job(job, cohort.scans).fits[-1]
        if result.error:
            raise BenchError(result.error)
        return np.array(result.probabilities)

    def fit_predict_signals(self, signals: Array) -> Array:
        """Call `fit_predict` with the cohort's time series replaced by `signals`."""
        scans = self.cohort.scans.with_signals(signals)
        return self.fit_predict(cohort=replace(self.cohort, scans=scans))

    @cached_property
    def baseline(self) -> Array:
        """Predictions on the default cohort and split."""
        return self.fit_predict()


def _is_close(first: Array, second: Array, tolerance: float = TOLERANCE) -> bool:
    return bool(np.abs(first - second).max() <= tolerance)


def _is_deterministic(tester: _MethodTester) -> bool:
    return _is_close(tester.baseline, tester.fit_predict())


def _is_picklable(tester: _MethodTester) -> bool:
    with fitting.wrap_errors("pickling"):
        unpickled = cloudpickle.loads(cloudpickle.dumps(tester.method))
    return _is_close(tester.baseline, tester.fit_predict(pretraining_method=unpickled))


def _has_independent_predictions(tester: _MethodTester) -> bool:
    signals, index = tester.cohort.scans.signals.copy(), tester.split.test[0]
    signals[index] = np.random.default_rng(0).normal(3, 10, signals[index].shape)
    return _is_close(tester.baseline[1:], tester.fit_predict_signals(signals)[1:])


def _is_batch_invariant(tester: _MethodTester) -> bool:
    prediction = tester.fit_predict(replace(tester.split, test=tester.split.test[-1:]))
    return _is_close(prediction, tester.baseline[-1:], BATCH_TOLERANCE)


def _has_independent_folds(tester: _MethodTester) -> bool:
    first, second, *_ = PaperProtocol(label_fraction=0.5).get_splits(tester.cohort, 0)
    return _is_close(tester.fit_predict(second), tester.fit_predict(first, second))


def _has_valid_late_settings(tester: _MethodTester) -> bool:
    method = tester.method
    overrides = {
        name: next((value for value in values if value != method.settings[name]), values[0])
        for name, values in method.space.items()
        if method.parameters[name].late
    }
    modified = method.copy(**overrides)
    return _is_close(tester.baseline, tester.fit_predict(pretraining_method=modified))


def _supports_constant_rois(tester: _MethodTester) -> bool:
    signals = tester.cohort.scans.signals.copy()
    signals[::2, :, 3], signals[::3, :, 4:6] = 0, 7
    return bool(np.isfinite(tester.fit_predict_signals(signals)).all())


def _supports_small_cohorts(tester: _MethodTester) -> bool:
    cohort = make_synthetic_cohort(subject_count=17, roi_count=7, timepoint_count=21)
    split = CrossValidation(label_fraction=0.55).get_splits(cohort, 0)[0]
    return len(tester.fit_predict(split, cohort=cohort)) == len(split.test)


def _has_complete_state(tester: _MethodTester) -> bool:
    method, cohort, split = tester.method, tester.cohort, tester.split
    with fitting.wrap_errors("training"):
        pretrained = fitting.pretrain_method(method, cohort.scans[split.pretrain], 0, "cpu")
        fitted = fitting.fit_method(pretrained, cohort.select_labelled(split.labelled))
        reason = find_serialization_error(method, fitted, cohort.scans[split.test])
    if reason and fitted.state:
        raise BenchError(reason)
    return True


# The description that users see, and the predicate that tests it.
CLAUSES: dict[str, Callable[[_MethodTester], bool]] = {
    "The same seed gives the same probabilities.": _is_deterministic,
    "The method can be pickled and sent to a worker process.": _is_picklable,
    "Changing one test scan changes no other scan's probability.": _has_independent_predictions,
    "A scan's probability does not depend on the batch size.": _is_batch_invariant,
    "Fitting another fold first does not change a fold's predictions.": _has_independent_folds,
    "Pre-training does not depend on settings marked `late`.": _has_valid_late_settings,
    "Constant ROIs give finite probabilities.": _supports_constant_rois,
    "The method runs on 7 ROIs, 21 time points and 7 labels.": _supports_small_cohorts,
    "If the method uses `state`, that alone reproduces its predictions.": _has_complete_state,
}
