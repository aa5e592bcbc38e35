"""Defining properties of the Brain Network Transformer."""

import numpy as np
import torch
from helpers import make_method, make_small_cohort
from network_helpers import assert_same_outputs_and_gradients
from torch import nn

from bench.methods.models.supervised.bnt import TransformerLayer
from bench.methods.nn.random import RandomGenerator


def test_bnt_cluster_centres_are_orthonormal_and_frozen():
    cohort, method = make_small_cohort(), make_method("bnt", epochs=2, clusters=5)
    initial = method.load_network(cohort.scans)
    method.fit(cohort.select_labelled(np.arange(20)))
    trained = method.load_network(cohort.scans)
    assert torch.equal(initial.centres, trained.centres)
    assert not torch.equal(initial.head[0].weight, trained.head[0].weight)
    torch.testing.assert_close(trained.centres.T @ trained.centres, torch.eye(5))
    assignments = trained.assign_clusters(torch.randn(2, 12, 12))
    torch.testing.assert_close(assignments.sum(-1), torch.ones(2, 12))


def test_transformer_layer_matches_torch():
    layer = TransformerLayer(12).eval()
    reference = nn.TransformerEncoderLayer(12, 4, 1024, 0, batch_first=True)
    reference.self_attn.in_proj_weight = layer.projections.weight
    reference.self_attn.in_proj_bias = layer.projections.bias
    reference.self_attn.out_proj = layer.merge
    reference.linear1, reference.linear2 = layer.expand, layer.contract
    x = torch.randn(3, 12, 12, requires_grad=True)
    actual = layer(x, RandomGenerator(0))
    assert_same_outputs_and_gradients(actual, reference(x), [x, layer.projections.weight])
