"""FENet in scikit-learn."""

import numpy as np
import pytest
from helpers import make_small_cohort
from sklearn.model_selection import cross_val_score
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

import bench

TRAINING, NEW = make_small_cohort(), make_small_cohort(subject_count=6, seed=1)


def test_classifier_works_in_cross_validation():
    cohort = make_small_cohort(subject_count=60, effect=3.0)
    x, y = cohort.scans.signals, np.where(cohort.labels, "patient", "control")
    estimator = bench.FENetClassifier(epochs=3, device="cpu")
    assert cross_val_score(estimator, x, y, cv=3, scoring="roc_auc").mean() > 0.9
    assert (estimator.fit(x[:40], y[:40]).predict(x[40:]) == y[40:]).mean() > 0.8
    assert (estimator.transform(x).shape, estimator.embed(x).shape) == ((60, 66), (60, 12, 48))
    with pytest.raises(ValueError, match="time points, ROIs"):
        estimator.predict(x[:, :20])


def test_classifier_pretrains_on_unlabelled_scans():
    x, y = TRAINING.scans.signals, TRAINING.labels

    def fit_and_predict(*arguments, **keywords):
        return (
            bench.FENetClassifier(epochs=2, device="cpu")
            .fit(*arguments, **keywords)
            .predict_proba(NEW.scans.signals)
        )

    marked = fit_and_predict(x, np.where(np.arange(40) < 20, y, -1))
    assert (marked == fit_and_predict(x[:20], y[:20], unlabelled=x[20:])).all()
    assert (marked != fit_and_predict(x[:20], y[:20])).any()


@pytest.mark.parametrize("state", [None, np.random.RandomState(0), np.int64(3)])
def test_classifier_accepts_any_random_state(state):
    estimator = bench.FENetClassifier(epochs=1, device="cpu", random_state=state)
    estimator.fit(TRAINING.scans.signals, TRAINING.labels)
    assert estimator.predict_proba(NEW.scans.signals).sum(axis=1) == pytest.approx(1)


def convert_to_scans(X):
    """Convert each row of scikit-learn's tabular test data to a scan."""
    table = check_array(X, dtype=float)
    waves = np.random.default_rng(0).normal(size=(1 + table.shape[1], 12, 5))
    return waves[0] + np.tensordot(np.tanh(table / 4), waves[1:], 1)


class TabularClassifier(bench.FENetClassifier):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags

    def fit(self, X, y):
        return super().fit(convert_to_scans(X), y)

    def _make_scans(self, X):
        return super()._make_scans(convert_to_scans(X))


def get_expected_failures(_):
    columns = "it counts a table's columns, which a scan does not have"
    rounding = "it allows 1e-7, and float32 features round by 6e-7 in batches of another size"
    return {
        "check_n_features_in": columns,
        "check_n_features_in_after_fitting": columns,
        "check_classifiers_train": columns,
        "check_transformer_general": columns,
        "check_methods_subset_invariance": rounding,
        "check_methods_sample_order_invariance": rounding,
    }


@parametrize_with_checks(
    [TabularClassifier(epochs=1, device="cpu")], expected_failed_checks=get_expected_failures
)
def test_classifier_passes_sklearn_checks(estimator, check):
    check(estimator)
