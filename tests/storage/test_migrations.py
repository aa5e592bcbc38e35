"""Tests that results and models of earlier releases still load. Never regenerate the fixtures."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.storage import documents
from bench.storage.records import ConfigurationMetadata

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")


@pytest.fixture(autouse=True)
def skip_figure_rendering(monkeypatch):
    """Build the figures from the stored data, but skip their slow rendering to files."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **kwargs: None)
    monkeypatch.setattr("bench.reports.html.figures.FigureCollection.save_pdfs", lambda *args: None)


def test_reports_read_fits_of_format_1():
    expected = pd.read_csv(FORMAT_1 / "export.csv")
    pd.testing.assert_frame_equal(bench.export(FORMAT_1 / "results")[expected.columns], expected)
    assert "FENet (quick folds=2 search=tpe:2)" in bench.format_table(FORMAT_1 / "results")
    assert len(bench.chosen_settings(FORMAT_1 / "results")) == 2 * 7
    assert "ROC" in bench.report(FORMAT_1 / "results").read_text("utf-8")


def test_predict_and_explain_read_model_of_format_1():
    scans = bench.make_cohort(np.load(FORMAT_1 / "scans.npy"))
    expected = pd.read_csv(FORMAT_1 / "predictions.csv")["probability"]
    np.testing.assert_allclose(
        bench.predict(FORMAT_1 / "model", scans)["probability"], expected, atol=1e-4
    )
    assert len(bench.explain(FORMAT_1 / "model", "explanation")) == 8


def test_export_reads_every_prediction_of_format_2():
    exported = bench.export(FORMAT_2 / "results").to_csv(index=False)
    expected = pd.read_csv(FORMAT_2 / "export.csv", dtype=str)
    actual = pd.read_csv(io.StringIO(exported), dtype=str)
    pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_scores_reads_every_fit_of_format_2():
    expected = pd.read_csv(FORMAT_2 / "scores.csv").drop(columns="r2")  # format 2 did not pool it
    actual = pd.read_csv(io.StringIO(bench.scores(FORMAT_2 / "results").to_csv(index=False)))
    pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_report_reads_searches_permutations_and_borrowing_of_format_2():
    page = bench.report(FORMAT_2 / "results").read_text("utf-8")
    for text in ("Permutation test", "borrow=synthetic", "Macro AUC", "MAE", "search=grid"):
        assert text in page
    assert len(bench.chosen_settings(FORMAT_2 / "results")) == 2


@pytest.mark.parametrize("name", ["fenet", "adjusted"])
def test_predict_and_explain_read_model_of_format_2(name):
    arrays = dict(np.load(FORMAT_2 / "scans.npz"))
    cohort = bench.make_cohort(arrays.pop("signals"), tr=2.0, **arrays)
    predicted = bench.predict(FORMAT_2 / "models" / name, cohort)["probability"]
    expected = pd.read_csv(FORMAT_2 / "predictions.csv")[name]
    np.testing.assert_allclose(predicted, expected, atol=1e-4)
    assert len(bench.explain(FORMAT_2 / "models" / name, "explanation")) == 8


@pytest.mark.parametrize(
    "variant",
    [
        "",
        "quick folds=2 search=tpe:2 vary=gamma+rate standardise=false bands=low+high",
        "quick folds=2 gamma=1e-05 pretrained-on=my lab[length=20 pad]",
        "trained-on=abide[sites-A]",
    ],
)
def test_load_record_preserves_variant_of_format_1(variant, tmp_path):
    document = json.loads(next(FORMAT_1.glob("results/*/main.json")).read_text("utf-8"))
    document |= {"variant": variant, "quick": "quick" in variant}
    document["search"] = document["search"] if "search=" in variant else None
    (tmp_path / "main.json").write_text(json.dumps(document))
    metadata = documents.load_record(tmp_path / "main.json", ConfigurationMetadata)
    assert str(metadata.variant) == variant
