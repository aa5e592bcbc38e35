"""The test of network pairs finds a planted pair, and not a confound."""

from dataclasses import replace

import numpy as np
import pytest
from network_pairs import (
    DESIGNS,
    NETWORKS,
    PLANTED_PAIR_INDEX,
    NetworkDesign,
    find_significant_pairs,
    simulate_cohort,
)

from bench.datasets.scans import Scans
from bench.models.explanation.networks import (
    NetworkTest,
    compute_network_connectivity,
    index_networks,
    run_network_test,
)


@pytest.mark.parametrize(
    ("target", "contrast", "effect"),
    [
        ("two classes", "patients minus controls", 0.3),
        ("three classes", "c minus a", 0.6),
        ("regression", "per SD of score", 0.3),
    ],
)
def test_network_test_finds_planted_pair(target, contrast, effect):
    cohort = simulate_cohort(NetworkDesign(target=target, effect=0.3), 0)
    test = run_network_test(cohort, NETWORKS, [], "", 0)
    assert np.flatnonzero(np.array(test.p_fwe) < 0.05).tolist() == [PLANTED_PAIR_INDEX]
    assert test.effect[PLANTED_PAIR_INDEX] == pytest.approx(effect, rel=0.2)
    assert test.contrast[PLANTED_PAIR_INDEX] == contrast
    assert NetworkTest.from_array(test.to_array()) == test


def test_network_test_rarely_rejects_when_site_and_motion_predict_label():
    design = DESIGNS["site and motion predict the label"]
    assert find_significant_pairs(design, 20).any(1).sum() <= 3
    # Without the covariates, the same cohort has significant pairs.
    cohort = simulate_cohort(design, 0)
    one_site = replace(cohort, scans=replace(cohort.scans, site=np.full(len(cohort), "")))
    assert min(run_network_test(one_site, NETWORKS, [], "", 0).p_fwe) < 0.01


def test_network_test_is_unchanged_by_repeated_scans():
    cohort = simulate_cohort(NetworkDesign(effect=0.05), 0)
    once, repeated = (
        run_network_test(scans, NETWORKS, [], "", 0)
        for scans in (cohort, cohort[np.append(np.arange(60), np.arange(30))])
    )
    assert repeated.statistic == pytest.approx(once.statistic)
    assert repeated.p_fwe == pytest.approx(once.p_fwe)


def test_network_connectivity_omits_rois_without_signal():
    matrix = np.where(np.eye(4), 1, 0.5)
    matrix[3, :3] = matrix[:3, 3] = 0
    scans, z = Scans.from_matrices([matrix], 4), np.arctanh(0.5)
    # A network of one ROI has no pair with itself.
    np.testing.assert_allclose(compute_network_connectivity(scans, "AABB"), [[z, z, np.nan]])
    np.testing.assert_allclose(compute_network_connectivity(scans, "AAAB"), [[z, np.nan]])


def test_index_networks_uses_yeo_order():
    names, indices = index_networks(["Subcortical/other", "Default", "Mine", "Vis"])
    assert names == ["Vis", "Default", "Mine", "Subcortical/other"]
    assert indices.tolist() == [3, 1, 2, 0]
