"""Defining properties of GCA."""

import networkx
import numpy as np
import pytest
import torch
from helpers import make_method, make_small_cohort

from bench.methods.features.graphs import build_brain_graph
from bench.methods.models.self_supervised import gca
from bench.methods.nn.training import Batch

SCANS = make_small_cohort(roi_count=40, timepoint_count=100).scans[:1]
GRAPH = build_brain_graph(SCANS.signals[0], 0.2, "signals")
ADJACENCY = (GRAPH["edges"] > 0).astype(float)
MEASURES = ["degree", "pagerank", "eigenvector"]


@pytest.mark.parametrize("measure", MEASURES)
def test_drop_rates_decrease_with_centrality(measure):
    centrality = gca.compute_centrality(ADJACENCY, measure)
    weights = gca.compute_scan_drop_weights(SCANS.signals[0], 0.2, "signals", measure)
    rates = gca.compute_drop_rates(torch.from_numpy(weights["receiver"])[None], 0.01, 0.6)
    low_rates, high_rates = rates[0].numpy()
    assert (np.diff(high_rates[np.argsort(centrality)]) <= 1e-9).all()
    assert high_rates[centrality.argmax()] == 0
    assert high_rates.max() == gca.MAX_DROP_RATE
    assert np.average(low_rates, weights=ADJACENCY.sum(1)) == pytest.approx(0.01)
    assert weights["column"][(centrality @ abs(GRAPH["x"])).argmax()] == 0


def test_pagerank_matches_networkx():
    expected = networkx.pagerank(networkx.from_numpy_array(ADJACENCY), tol=1e-12, max_iter=1000)
    actual = gca.compute_centrality(ADJACENCY, "pagerank")
    np.testing.assert_allclose(actual, list(expected.values()), atol=1e-8)


@pytest.mark.parametrize("measure", MEASURES)
def test_drop_weights_are_uniform_on_regular_graph(measure):
    cycle = np.roll(np.eye(8), 1, 0) + np.roll(np.eye(8), -1, 0)
    weights = gca.compute_drop_weights(gca.compute_centrality(cycle, measure), cycle.sum(1))
    assert weights.tolist() == [1] * 8


def test_gca_views_drop_edges_by_receiver_centrality():
    method = make_method("gca")
    batch = Batch(method.compute_training_inputs(SCANS), torch.zeros(300, dtype=torch.long))
    x, edges = method.load_network(SCANS).sample_views(batch)
    drop_rates, hub = 1 - (edges > 0).float().mean(0).numpy(), ADJACENCY.sum(1).argmax()
    assert not drop_rates[:, hub, ADJACENCY[hub] > 0].any()
    assert drop_rates[:, ADJACENCY > 0].mean(1) == pytest.approx([0.2, 0.3], abs=0.03)
    assert (x == 0).float().mean() == pytest.approx(0.1, abs=0.01)
