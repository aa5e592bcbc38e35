"""`bench explain` recovers a simulated effect."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort
from planted_networks import explain_as_tables

import bench
from bench import BenchError
from bench.datasets.builtin.synthetic import EFFECT_ROIS

EFFECT_ROI_NAMES = {f"ROI_{roi:02d}" for roi in EFFECT_ROIS}


@pytest.mark.parametrize("name", ["fenet", "tangent-lr"])
def test_explain_finds_effect_rois_and_band(name):
    tables = explain_as_tables(bench.fit(name, "synthetic", skip_cross_validation=True))
    rois = tables["rois"]
    assert set(rois["roi"][:4]) == EFFECT_ROI_NAMES
    assert rois["importance"].sum() == pytest.approx(1)
    bands = tables["bands"].set_index("band")["contribution"]
    assert {"low", "middle", "high"} <= set(bands.index)
    assert bands["below 0.027 Hz"] < bands[["0.027 to 0.073 Hz", "above 0.073 Hz"]].min()
    assert len(tables["spectra"]) == 16


def test_explain_writes_files_and_removes_stale_ones(command, tmp_path):
    command("fit --method tangent-lr --dataset synthetic --out model")
    assert command("explain model --out why").code == 0
    assert pd.read_csv("why/connections.csv")["stability"][0] == 1
    assert len(pd.read_csv("why/networks.csv")) == 10
    images = {path.name for path in (tmp_path / "why").glob("*.png")}
    assert images == {"circle.png", "connectome.png", "networks.png", "spectra.png"}

    cohort = make_small_cohort()
    matrices = bench.make_cohort(cohort.scans.connectivity(), cohort.labels)
    (tmp_path / "why/notes.txt").touch()
    bench.explain(bench.fit("correlation-lr", matrices), "why")
    stems = {path.stem for path in (tmp_path / "why").iterdir()}
    assert stems == {"captions", "circle", "connections", "notes", "rois"}


# FENet's features are connections between embeddings, which mix each ROI with its neighbours.
@pytest.mark.parametrize("name", ["fenet-plus", "tangent-lr", "correlation-lr"])
def test_pattern_finds_effect_connections(name):
    pattern = bench.fit(name, "synthetic", skip_cross_validation=True).explanation["pattern"]
    first, second = np.triu_indices(16, 1)
    strongest = np.argsort(-np.abs(pattern))[:3]
    assert {*first[strongest], *second[strongest]} <= set(EFFECT_ROIS)
    assert (pattern[strongest] > 0).all()


def test_ranking_follows_shifted_effect():
    cohort = bench.load_cohort("synthetic")
    shifted = replace(cohort, scans=cohort.scans.with_signals(np.roll(cohort.scans.signals, 2, 2)))
    rois = explain_as_tables(bench.fit("tangent-lr", shifted, skip_cross_validation=True))["rois"][
        "roi"
    ]
    assert set(rois[:4]) == {f"ROI_{roi + 2:02d}" for roi in EFFECT_ROIS}


def test_pattern_is_uniform_without_effect():
    def compute_effect_fraction(effect, seed):
        cohort = make_small_cohort(subject_count=120, roi_count=16, effect=effect, seed=seed)
        matrices = replace(cohort, scans=cohort.scans.with_matrices(cohort.scans.connectivity()))
        squares = (
            bench.fit("tangent-lr", matrices, skip_cross_validation=True).explanation["pattern"]
            ** 2
        )
        is_effect_edge = np.isin(np.triu_indices(16, 1), EFFECT_ROIS).all(axis=0)
        return squares[is_effect_edge].sum() / squares.sum()

    # They are 6 of the 120 connections.
    assert np.mean([compute_effect_fraction(0.0, seed) for seed in range(8)]) == pytest.approx(
        0.05, 0.5
    )
    assert compute_effect_fraction(0.7, 0) > 0.25


def test_explain_rejects_method_without_connections():
    with pytest.raises(BenchError, match="no weights on connections"):
        bench.explain(bench.fit("confounds", make_small_cohort()), "why")
