"""Defining properties of meanMLP."""

import torch
from network_helpers import make_batch, make_network_and_inputs


def test_meanmlp_is_invariant_to_permuting_and_repeating_time_points():
    network, inputs = make_network_and_inputs("meanmlp")
    expected, x = network.compute_logits(make_batch(inputs)), inputs["x"]
    for changed in (x[:, torch.randperm(48)], x.repeat(1, 3, 1)):
        torch.testing.assert_close(network.compute_logits(make_batch({"x": changed})), expected)
