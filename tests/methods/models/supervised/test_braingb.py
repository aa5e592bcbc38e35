"""Defining properties of BrainGB."""

import pytest
import torch
from network_helpers import make_batch, make_network_and_inputs, permute_nodes

from bench.methods.models.supervised.braingb import MESSAGE_TYPES, CompleteGraphConv


def test_complete_graph_conv_matches_double_loop():
    layer = CompleteGraphConv(4, 3, "node-edge-concat")
    x, weights = torch.randn(5, 4), torch.rand(5, 5)
    h = layer.transform(x)
    messages = [
        [layer.mix(torch.cat([h[i], h[j], weights[i, j, None]])) for j in range(5)]
        for i in range(5)
    ]
    expected = torch.stack([sum(row) + layer.bias for row in messages])
    torch.testing.assert_close(layer(x[None], weights[None])[0], expected)


@pytest.mark.parametrize("message_type", MESSAGE_TYPES)
def test_braingb_ignores_edge_weights_only_with_node_concat(message_type):
    network, inputs = make_network_and_inputs("braingb", message=message_type)
    changed = inputs | {"edges": torch.rand_like(inputs["edges"]) ** 8}
    logits = [network.compute_logits(make_batch(tensors)) for tensors in (inputs, changed)]
    assert torch.equal(*logits) == (message_type == "node-concat")


def test_braingb_readout_depends_on_node_order():
    network, inputs = make_network_and_inputs("braingb")
    assert network.head[0].in_features == 8 * 12
    permuted = permute_nodes(inputs, torch.randperm(12, generator=torch.Generator().manual_seed(0)))
    logits = [network.compute_logits(make_batch(tensors)) for tensors in (inputs, permuted)]
    assert (logits[0] - logits[1]).abs().max() > 1e-4
