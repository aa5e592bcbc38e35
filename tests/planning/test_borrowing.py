"""Borrowing, external validation and prediction across atlases, and from stored models."""

import gc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import SERIAL
from sklearn.metrics import roc_auc_score
from two_atlases import make_parcellated_cohort

import bench
from bench import BenchError
from bench.planning.compatibility import mask_training_subjects

LAB = make_parcellated_cohort("coarse", slice(40), "lab")
SOURCE = make_parcellated_cohort("fine", slice(40, 200), "source")
RENAMED = make_parcellated_cohort("fine", slice(20, 200), "source", id_prefix="x9")
OPTIONS = {"seeds": 1, "folds": 2, "labels": 0.3, **SERIAL}


@cache
def fit_source_model():
    return bench.fit("tangent-lr", SOURCE)


def get_probabilities(results, tag):
    table = bench.export(results)
    return table[table["variant"].str.contains(tag)]["probability"].to_numpy()


def test_borrow_maps_weights_from_cohort_and_model_alike():
    scores = bench.run("tangent-lr", LAB, borrow=SOURCE, results="cohort", **OPTIONS)
    aucs = scores.groupby("variant")["auc"].mean()
    assert aucs["folds=2 borrow=source"] > max(aucs["folds=2"] + 10, 80)
    assert aucs["folds=2 source-only=source"] > 80
    assert "covers 48 of the 48 ROIs of source and 47 of the 47" in bench.format_table("cohort")
    fit_source_model().save("shared")
    bench.run("tangent-lr", LAB, borrow="shared", results="model", **OPTIONS)
    expected = get_probabilities("cohort", "borrow")
    assert get_probabilities("model", "borrow=shared") == pytest.approx(expected, abs=1e-6)


def test_borrow_ignores_source_with_shuffled_labels():
    source = replace(SOURCE, labels=np.random.default_rng(0).permutation(SOURCE.labels))
    bench.run("tangent-lr", LAB, borrow=source, results="runs", **OPTIONS)
    assert (get_probabilities("runs", "borrow") == get_probabilities("runs", "2$")).all()


def test_borrow_trains_source_only_for_missing_fits(monkeypatch):
    bench.run("correlation-lr", LAB, borrow=SOURCE, **OPTIONS)
    gc.collect()  # releases the trained source model
    monkeypatch.delattr("bench.planning.borrowing._train_method")
    assert len(bench.run("correlation-lr", LAB, borrow=SOURCE, **OPTIONS)) == 6
    with pytest.raises(NameError):  # other source labels must not reuse the stored fits
        bench.run(
            "correlation-lr", LAB, borrow=replace(SOURCE, labels=1 - SOURCE.labels), **OPTIONS
        )


def test_borrow_maps_scans_for_networks_and_skips_them_for_models():
    scores = bench.run("gcn", LAB, borrow=SOURCE[:20], settings={"epochs": 2}, **OPTIONS)
    assert (scores["error"] == "").all()
    assert "The scans of source are mapped" in bench.format_table()
    bench.run("majority,tangent-lr", LAB, borrow=fit_source_model(), results="model", **OPTIONS)
    assert "cannot borrow a stored model" in bench.format_table("model")


def test_borrow_excludes_renamed_subjects_on_other_atlas():
    bench.run("correlation-lr", LAB, borrow=RENAMED, **OPTIONS)
    assert "20 subjects of source are excluded" in bench.format_table()


def test_borrow_rejects_model_trained_on_test_subjects():
    with pytest.raises(BenchError, match="trained on 20 scans of subjects in lab"):
        bench.run("tangent-lr", LAB, borrow=bench.fit("correlation-lr", RENAMED), **OPTIONS)


def test_saved_model_recognises_subjects_of_its_sources():
    bench.fit("tangent-lr", LAB[:20], "model", borrow=fit_source_model())
    cohort = make_parcellated_cohort("coarse", slice(10, 50), "new", id_prefix="x9")
    mask = mask_training_subjects(bench.load_model("model"), cohort)
    assert mask.tolist() == [True] * 10 + [False] * 20 + [True] * 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: replace(model, sketch={}), "record of its training subjects"),
        (lambda model: bench.fit("majority", SOURCE), "without weights on connections"),
        (lambda model: replace(model, atlas=type(model.atlas)()), "fit the model with `atlas`"),
        (lambda model: replace(model, provenance={"dataset": "a", "diagnosis": "b"}), "have b"),
    ],
)
def test_borrow_rejects_unusable_model(change, message):
    with pytest.raises(BenchError, match=message):
        bench.run("tangent-lr", replace(LAB, diagnosis="autism"), borrow=change(fit_source_model()))


@pytest.mark.parametrize(
    ("name", "content"), [("tangent-lr", "weights"), ("correlation-lr", "scans")]
)
def test_predict_and_test_on_agree_across_atlases(name, content):
    with pytest.warns(bench.DistributionShiftWarning, match=f"The {content} of") as caught:
        table = bench.predict(bench.fit(name, SOURCE), LAB)
    assert any("not guaranteed on another atlas" in str(item.message) for item in caught)
    assert table["atypical"].isna().all()
    predicted = table["probability"]
    assert roc_auc_score(LAB.labels, predicted) > 0.8
    bench.run(name, SOURCE, test_on=LAB, seeds=1, **SERIAL)
    external = bench.export().set_index("subject")["probability"][LAB.subjects]
    assert external.tolist() == pytest.approx(predicted.tolist(), abs=1e-4)
    assert f"The {content} of" in bench.format_table()


@pytest.mark.parametrize(
    "options",
    [{"harmonise": "site"}, {"adjust": "age"}, {"protocol": "site", "folds": None}],
    ids=str,
)
def test_borrow_across_atlases_works_with_option(options):
    def add_covariates(cohort, sites):
        indices = np.arange(len(cohort))
        scans = replace(
            cohort.scans, site=np.array(sites)[indices // 2 % 2], age=20.0 + indices % 7
        )
        return replace(cohort, scans=scans)

    target, source = add_covariates(LAB, ["A", "B"]), add_covariates(SOURCE, ["C", "C"])
    scores = bench.run("correlation-lr", target, borrow=source, **OPTIONS | options)
    assert (scores["error"] == "").all()
    assert scores.query("variant.str.contains('source-only')")["auc"].mean() > 70
