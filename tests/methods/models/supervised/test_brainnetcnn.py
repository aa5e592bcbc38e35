"""Defining properties of BrainNetCNN."""

import torch
from network_helpers import make_network_and_batch

from bench.methods.models.supervised.brainnetcnn import EdgeToEdge


def test_edge_to_edge_filters_are_cross_shaped():
    layer, h = EdgeToEdge(6, 2, 3), torch.randn(1, 6, 6, 2)
    y = layer(h)[0]
    torch.testing.assert_close(y - y[:1] - y[:, :1] + y[:1, :1], torch.zeros_like(y))
    h[0, 1, 4] += 1
    changed = (layer(h)[0] - y).abs().sum(-1) > 1e-6
    assert changed.tolist() == [[i == 1 or j == 4 for j in range(6)] for i in range(6)]


def test_brainnetcnn_applies_dropout_only_in_training():
    network, batch = make_network_and_batch("brainnetcnn")
    assert torch.equal(network.compute_logits(batch), network.compute_logits(batch))
    network.train()
    assert not torch.equal(network.compute_logits(batch), network.compute_logits(batch))
