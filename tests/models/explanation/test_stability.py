"""Stability is high only for connections that resampled training sets agree on."""

import numpy as np
from network_pairs import NetworkDesign, simulate_cohort
from planted_networks import explain_as_tables, make_planted_cohort

import bench
from bench.models.explanation.stability import sample_halves


def test_sample_halves_keeps_families_and_balances_classes():
    cohort = simulate_cohort(NetworkDesign(family_size=2), 0)
    halves = sample_halves(cohort, 0)
    assert (halves == halves[:, cohort.groups]).all()
    assert (halves.mean(0) == 0.5).all()
    assert np.abs(halves @ cohort.labels - cohort.labels.sum() / 2).max() <= 1
    assert len(np.unique(halves, axis=0)) == len(halves)


def test_stability_separates_planted_connections():
    table = explain_as_tables(bench.fit("correlation-lr", make_planted_cohort()))["connections"]
    is_planted = (table["network"] == "A") & (table["other_network"] == "C")
    assert table["stability"][is_planted].mean() > 0.7  # 7 of the 9 fit in the top tenth
    assert table["stability"][~is_planted].max() < 0.1
    assert table["stability"].between(0.05, 0.95).any()
