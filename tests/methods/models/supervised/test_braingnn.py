"""Defining properties of BrainGNN."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from network_helpers import make_batch, make_network_and_inputs, permute_nodes

from bench.methods.models.supervised.braingnn import (
    compute_attention,
    compute_consistency_loss,
    compute_top_k_loss,
)


def test_braingnn_identifies_nodes_by_roi_index():
    network, inputs = make_network_and_inputs("braingnn", subject_count=6)
    order = torch.randperm(12, generator=torch.Generator().manual_seed(0))
    logits = network.compute_logits(make_batch(inputs))
    permuted = make_batch(permute_nodes(inputs, order))
    torch.testing.assert_close(network(permuted, order.expand(6, -1))[0], logits)
    assert (network.compute_logits(permuted) - logits).abs().max() > 1e-4


def test_braingnn_halves_nodes_twice_and_uses_eight_bases():
    network, inputs = make_network_and_inputs("braingnn", subject_count=6, roi_count=116)
    _, first_scores, second_scores = network(make_batch(inputs))
    assert (first_scores.shape[1], second_scores.shape[1]) == (116, 58)
    assert network.pool_nodes(torch.randn(2, 58, 32), 1)[0].shape[1] == 29
    for layer in (network.first, network.second):
        weights = layer.compute_weights().flatten(1) - layer.bases.bias
        assert torch.linalg.matrix_rank(weights, rtol=1e-4) == 8


def test_regularisers_match_hand_computed_values():
    scores, same_class = torch.tensor([0.9, 0.2, 0.6, 0.1]), torch.ones(2, dtype=torch.long)
    assert compute_consistency_loss(torch.stack([scores, scores]), same_class, 2) == 0
    opposite = torch.stack([scores, scores.flip(0)])
    assert compute_consistency_loss(opposite, same_class, 2) == pytest.approx(2 * (0.4**2 + 0.2**2))
    assert compute_consistency_loss(opposite, torch.tensor([0, 1]), 2) == 0
    expected = -np.log([0.9, 0.6, 0.8, 0.9]).sum() / 2
    assert compute_top_k_loss(scores[None], 0.5) == pytest.approx(expected)


def test_compute_attention_is_zero_for_absent_edges():
    attention = compute_attention(torch.tensor([[0, 2.0, 0], [2.0, 0, 0], [0, 0, 0]]))
    assert attention[2].tolist() == [0, 0, 1]
    assert attention[0].tolist() == pytest.approx([1 / (1 + np.e), np.e / (1 + np.e), 0])


def test_braingnn_learning_rate_halves_between_five_stages():
    network, _ = make_network_and_inputs("braingnn")
    factors = [network.compute_lr_factor(Fraction(epoch, 100)) for epoch in (0, 19, 20, 99)]
    assert factors == [1, 1, 1 / 2, 1 / 16]
