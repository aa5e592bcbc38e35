"""Labels selected by the `target` and `classes` options."""

import numpy as np
import pandas as pd
import pytest

import bench
from bench import BenchError

SUBJECT_COUNT = 30


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for index in range(SUBJECT_COUNT):
        series = pd.DataFrame(rng.normal(size=(40, 6)), columns=list("uvwxyz"))
        series.to_csv(directory / f"{index}.csv", index=False)
    return pd.DataFrame(
        {
            "subject": [f"s{index:02d}" for index in range(SUBJECT_COUNT)],
            "path": [str(directory / f"{index}.csv") for index in range(SUBJECT_COUNT)],
            "dx": ["ASD", "ADHD", "control"] * 10,
            "AGE_AT_SCAN": rng.uniform(8, 30, SUBJECT_COUNT).round(1),
            "sex": ["M", "F"] * 15,
            "Total Score": rng.uniform(0, 40, SUBJECT_COUNT).round(1),
        }
    )


def test_target_accepts_decimal_commas_and_whitespace(table):
    reformatted = table.assign(
        **{"Total Score": [f" {score}".replace(".", ",") for score in table["Total Score"]]}
    )
    for manifest in (table, reformatted):
        cohort = bench.load_cohort(manifest, target="total_score")
        assert cohort.target.type_name == "numbers"
        assert cohort.labels.tolist() == table["Total Score"].tolist()


def test_target_keeps_and_counts_subjects_with_missing_values(table):
    scores = table["Total Score"].astype(str)
    scores[:3] = ["", "n/a", "-999"]
    manifest = table.assign(score=scores)
    assert np.isnan(bench.load_cohort(manifest, target="score").labels).sum() == 3
    assert "3 without a label" in bench.check(manifest, target="score").summary


def test_target_class_names_are_case_insensitive(table):
    cohort = bench.load_cohort(table.assign(dx=["asd", *table["dx"][1:]]), target="dx")
    assert cohort.target.class_names == ("ADHD", "ASD", "control")
    assert cohort.labels[:3].tolist() == [1, 0, 2]


def test_classes_selects_orders_and_pools_classes(table):
    binary_cohort = bench.load_cohort(table, classes="control,ASD")
    assert binary_cohort.target.type_name == "two classes"
    assert (len(binary_cohort), binary_cohort.labels[:2].tolist()) == (20, [1, 0])
    pooled_cohort = bench.load_cohort(table, classes="control,ASD+ADHD")
    assert pooled_cohort.labels[:3].tolist() == [1, 1, 0]


def test_classes_is_required_for_few_distinct_integers(table):
    manifest = table.assign(stage=[1, 2, 3] * 10)
    with pytest.raises(BenchError, match=r"classes='1,2,3'.*classes='none'"):
        bench.load_cohort(manifest, target="stage")
    for classes, expected in (([1, 2, 3], "classes"), ("none", "numbers")):
        cohort = bench.load_cohort(manifest, target="stage", classes=classes)
        assert cohort.target.type_name == expected


@pytest.mark.parametrize(
    ("first_score", "options", "message"),
    [
        ("pending", {"target": "score"}, "pending is not a number, for s00"),
        ("1,250", {"target": "score"}, "decimals or thousands"),
        ("1 250.5", {"target": "score"}, "1 250.5 is not a number"),
        ("999", {"target": "score"}, "code for a missing value"),
        ("1", {"target": "scor"}, "score"),
        ("1", {"classes": "ASD,OCD"}, "No subject has the class ocd"),
        ("1", {"classes": "ASD,asd"}, "each named once"),
        ("1", {"classes": "ASD,ADHD", "positive": "ASD"}, "cannot be combined with `positive`"),
    ],
)
def test_target_errors_name_the_cause(table, first_score, options, message):
    manifest = table.assign(score=[first_score, *table["Total Score"][1:]])
    with pytest.raises(BenchError, match=message):
        bench.load_cohort(manifest, **options)


@pytest.mark.parametrize(
    ("target", "hidden_covariate"),
    [("age", "age"), ("AGE_AT_SCAN", "age"), ("months", "age"), ("adult", "age"), ("male", "sex")],
)
def test_target_hides_the_covariate_that_leaks_it(table, target, hidden_covariate):
    age = table["AGE_AT_SCAN"]
    manifest = table.assign(
        months=(12 * age).round(),
        adult=np.where(age >= 18, "yes", "no"),
        male=np.where(table["sex"] == "M", "yes", "no"),
    )
    scans = bench.load_cohort(manifest, target=target).scans
    assert {name for name in ("age", "sex") if not scans.mask_known(name).any()} == {
        hidden_covariate
    }


def test_check_names_a_class_too_small_for_the_folds(table):
    manifest = table.assign(dx=["OCD", "OCD", *table["dx"][2:]])
    assert "class OCD" in bench.check(manifest, target="dx").findings["finding"].str.cat()


def test_make_cohort_accepts_a_continuous_target():
    rng = np.random.default_rng(0)
    ages = rng.uniform(8, 30, 12)
    cohort = bench.make_cohort(rng.normal(size=(12, 40, 6)), ages, target="age", age=ages)
    assert cohort.labels.tolist() == ages.tolist()
    assert not cohort.scans.mask_known("age").any()


def test_target_rejects_malformed_numbers(table):
    volumes = [f"1,{100 + index},000.5" for index in range(SUBJECT_COUNT)]
    with pytest.raises(BenchError, match="Write plain numbers"):
        bench.load_cohort(table.assign(volume=volumes), target="volume")
