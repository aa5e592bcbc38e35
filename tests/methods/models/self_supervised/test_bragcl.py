"""Defining properties of BraGCL."""

import math
from fractions import Fraction

import pytest
import torch
from helpers import make_small_cohort
from network_helpers import make_network_and_batch

from bench.methods.models.self_supervised.bragcl import build_knn_graph, compute_weighted_info_nce


def test_guided_views_share_important_entries_and_partition_others():
    network, batch = make_network_and_batch("bragcl", roi_count=40)
    x, edges = batch["x"], batch["edges"]
    node_scores = network.score_nodes(sum(network.compute_layer_outputs(x, edges))).detach()
    (x1, edges1), (x2, edges2) = network.sample_guided_views(x, edges)
    assert torch.equal(edges1.maximum(edges2), edges)
    for index, scores in enumerate(node_scores):
        edge_mask = edges[index] > 0
        edge_scores = (scores[:, None] + scores)[edge_mask]
        is_key_edge = edge_scores > edge_scores.mean() + edge_scores.std(correction=0)
        assert is_key_edge.any()
        assert torch.equal((edges1 * edges2)[index][edge_mask] > 0, is_key_edge)
        is_key_node = scores > scores.mean() + 2 * scores.std(correction=0)
        assert torch.equal((x1 + x2)[index], x[index] * (1 + is_key_node[:, None]))
        assert torch.equal(x2[index, scores.argmin()], x[index, scores.argmin()])


def test_build_knn_graph_optionally_keeps_negative_neighbours():
    correlations = make_small_cohort().scans.connectivity()[0]
    assert not build_knn_graph(correlations, 12, positive_only=True)["x"].all()
    assert (build_knn_graph(correlations, 12, positive_only=False)["x"] == 1).all()


@pytest.mark.parametrize(("statistics", "expected_count"), [("running", 0), ("batch", 1)])
def test_scoring_statistics_controls_batch_norm_updates(statistics, expected_count):
    network, batch = make_network_and_batch("bragcl", scoring_statistics=statistics)
    network.train().sample_guided_views(batch["x"], batch["edges"])
    assert network.norms[0].num_batches_tracked == expected_count


def test_negative_weights_are_normalized_detached_and_equivariant():
    network, _ = make_network_and_batch("bragcl")
    z, order = torch.randn(8, 256, requires_grad=True) * 5, torch.randperm(8)
    weights = network.compute_negative_weights(z)
    assert weights.min() >= 0
    assert weights.std() > 0
    assert weights.mean() == pytest.approx(1)
    assert not weights.requires_grad
    torch.testing.assert_close(network.compute_negative_weights(z[order]), weights[order][:, order])


def test_weighted_info_nce_increases_with_negative_weight():
    z, weights = torch.ones(6, 4), torch.ones(6, 6)
    assert compute_weighted_info_nce(z, z, weights, 0.4) == pytest.approx(math.log(6))
    weights[1, 3] = 2
    assert compute_weighted_info_nce(z, z, weights, 0.4) > math.log(6) + 0.01


def test_pseudo_labels_recover_two_clusters():
    network, _ = make_network_and_batch("bragcl")
    cluster = torch.tensor([0.0, 0, 1, 1, 0, 1])
    z = 100 * cluster[:, None] + torch.randn(6, 3)
    assert torch.equal(network.compute_pseudo_labels(z, z), (cluster[:, None] != cluster).float())


def test_abstainer_trains_only_during_warm_up():
    network, batch = make_network_and_batch("bragcl")
    for epoch, has_gradient in ((0, True), (28, True), (29, False)):
        network.begin_epoch(Fraction(epoch, 100))
        network.zero_grad()
        network.train().compute_loss(batch).backward()
        assert (network.abstainer[0].weight.grad is not None) == has_gradient
