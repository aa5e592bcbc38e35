"""Networks that are known at `fit` or only at `explain`, and models of earlier releases."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort
from planted_networks import NETWORKS, ROI_NAMES, explain_as_tables, make_planted_cohort

import bench
from bench import BenchError
from bench.datasets.options import CohortOptions
from bench.models.explanation.loading import load_explanation


@cache
def fit_planted(networks=NETWORKS):
    return bench.fit("correlation-lr", make_planted_cohort(networks), adjust="age")


@pytest.fixture
def atlas_table():
    """Write a table in the reverse of the scans' ROI order."""
    pd.DataFrame({"name": ROI_NAMES, "network": NETWORKS})[::-1].to_csv("atlas.csv", index=False)
    return "atlas.csv"


def test_stored_model_has_network_test_and_nothing_per_subject():
    fit_planted().save("model")
    model = bench.load_model("model")
    table = explain_as_tables(model)["networks"]
    assert list(table)[:4] == ["network_a", "network_b", "effect", "p_fwe"]
    assert table[table["p_fwe"] < 0.01].iloc[:, :2].to_numpy().tolist() == [["A", "C"]]
    assert load_explanation(model, CohortOptions()).network_test.covariates == ["site", "age"]
    assert all(
        32 not in tensor.shape
        for name, tensor in model.explanation.items()
        if name != "fingerprint"
    )


def test_networks_given_at_explain_need_training_cohort(atlas_table):
    model, expected = fit_planted(()), explain_as_tables(fit_planted())["networks"]
    explanation = load_explanation(model, CohortOptions(atlas=atlas_table))
    assert explanation.network_test is None
    assert "Pass the training cohort, arrays, as `dataset`" in explanation.omissions[-1]
    actual = explain_as_tables(model, make_planted_cohort(()), atlas=atlas_table)["networks"]
    pd.testing.assert_frame_equal(actual, expected)


def test_stored_test_is_used_only_for_same_networks(atlas_table):
    assert "networks" in explain_as_tables(fit_planted(), atlas=atlas_table)
    Path(atlas_table).write_text(Path(atlas_table).read_text().replace(",D", ",A"))
    assert "networks" not in explain_as_tables(fit_planted(), atlas=atlas_table)


def test_explain_rejects_other_cohort():
    cohort = make_planted_cohort()
    for other in (cohort[2:], replace(cohort, labels=np.roll(cohort.labels, 1))):
        with pytest.raises(BenchError, match="is not the cohort that the model was trained on"):
            bench.explain(fit_planted(), "why", dataset=other)


def test_explain_rejects_cohort_option_without_dataset():
    with pytest.raises(BenchError, match="`only_sites` requires `dataset`"):
        bench.explain(fit_planted(), "why", only_sites="East")


def test_explain_rejects_atlas_of_other_size():
    with pytest.raises(BenchError, match="The atlas has 200 ROIs, and the model has 12"):
        bench.explain(fit_planted(), "why", atlas="cc200")


def test_earlier_model_gains_stability_from_training_cohort():
    model = fit_planted()
    earlier = replace(model, explanation={"pattern": model.explanation["pattern"]})
    assert "stores no stability" in " ".join(load_explanation(earlier, CohortOptions()).omissions)
    assert explain_as_tables(earlier)["connections"]["stability"].isna().all()
    actual, expected = explain_as_tables(earlier, make_planted_cohort()), explain_as_tables(model)
    for name in ("connections", "networks"):
        pd.testing.assert_frame_equal(actual[name], expected[name])


def test_explain_warns_if_site_determines_label():
    cohort = make_small_cohort()
    confounded = replace(cohort, scans=replace(cohort.scans, site=cohort.labels.astype(str)))
    model = bench.fit("correlation-lr", confounded)
    with pytest.warns(UserWarning, match="the target is determined by site"):
        assert explain_as_tables(model)["networks"]["p_fwe"].isna().all()


def test_explain_command_tests_networks_from_manifest(atlas_table, command, monkeypatch):
    monkeypatch.setattr("bench.models.explanation.output.save_figure", lambda *_: None)
    cohort = make_planted_cohort()
    for subject, matrix in zip(cohort.subjects, cohort.scans.connectivity(), strict=True):
        pd.DataFrame(matrix, columns=ROI_NAMES).to_csv(f"{subject}.csv", index=False)
    columns = {"subject": cohort.subjects, "label": cohort.labels}
    manifest = pd.DataFrame(columns).assign(path=lambda table: table["subject"] + ".csv")
    manifest.to_csv("cohort.csv", index=False)
    command("fit --method correlation-lr --dataset cohort.csv --out model --skip-cross-validation")
    assert command(f"explain model --out why --atlas {atlas_table} --dataset cohort.csv").code == 0
    assert pd.read_csv("why/networks.csv").iloc[0, :2].tolist() == ["A", "C"]
