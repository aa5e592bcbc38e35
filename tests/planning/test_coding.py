"""The check that columns are coded as in the training data."""

from dataclasses import replace

import numpy as np
import pytest

import bench
from bench import BenchError
from bench.storage.model_records import TrainingRanges

TIME = {"orientation": "time-by-roi"}


def make_table(name, seed):
    random = np.random.default_rng(seed)
    np.save(f"{name}.npy", random.normal(size=(30, 40, 6)))
    return {
        "subject": [f"{name}{index}" for index in range(30)],
        "label": np.arange(30) % 2,
        "age": random.uniform(7, 10, 30).round(1),
        "sex": random.choice(["M", "F"], 30),
        "iq": random.normal(100, 12, 30).round(),
        "hand": random.choice(["L", "R"], 30),
        "smokes": random.integers(2, size=30),
        "scanner": random.choice(["a", "b"], 30),
    }


def load_table(table, name):
    return bench.load_cohort(table, files=f"{name}.npy", stack_order="table", **TIME)


RECODINGS = [
    ("age", lambda values: 12 * values),
    ("sex", lambda values: np.where(values == "M", 1, 2)),
    ("iq", lambda values: (values - 100) / 12),
    ("hand", lambda values: np.where(values == "L", "left", "right")),
    ("hand", lambda values: np.where(values == "L", 0, 1)),
    ("smokes", lambda values: values + 1),
    ("smokes", lambda values: np.where(values, "yes", "no")),
]


@pytest.mark.parametrize(("column", "recode"), RECODINGS)
def test_adjust_rejects_other_coding(column, recode):
    training, table = load_table(make_table("old", 0), "old"), make_table("new", 1)
    recoded = load_table(table | {column: recode(table[column])}, "new")
    bench.fit("tangent-lr", training, "model", adjust=column, skip_cross_validation=True)
    assert len(bench.predict("model", load_table(table, "new"))) == 30
    with pytest.raises(BenchError, match=f"trained with {column} .* Use the same"):
        bench.predict("model", recoded)
    assert (
        len(bench.predict(bench.fit("tangent-lr", training, skip_cross_validation=True), recoded))
        == 30
    )
    with pytest.raises(BenchError, match=f"has {column} .* Use the same|In the column {column}"):
        bench.study("transfer", [training, recoded], "tangent-lr", adjust=column)


def test_predict_warns_of_new_batch():
    model = bench.fit("tangent-lr", load_table(make_table("old", 0), "old"), harmonise="scanner")
    cohort = load_table(make_table("new", 1) | {"scanner": ["c", "d"] * 15}, "new")
    with pytest.warns(bench.DistributionShiftWarning, match="not trained on the scanner c, d"):
        assert len(bench.predict(model, cohort)) == 30


def test_predict_checks_coding_by_stored_scaling():
    model = bench.fit("tangent-lr", load_table(make_table("old", 0), "old"), adjust="iq")
    table = make_table("new", 1)
    cohort = load_table(table | {"iq": table["iq"] / 100}, "new")
    with pytest.raises(BenchError, match="trained with iq from"):
        bench.predict(replace(model, training_ranges=TrainingRanges()), cohort)
