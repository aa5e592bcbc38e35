"""Defining properties of MA-GCL."""

import pytest
import torch
from helpers import make_method, make_small_cohort
from network_helpers import make_network_and_batch

from bench.methods.features.graphs import build_brain_graph
from bench.methods.models.self_supervised.magcl import compute_matrix_powers, compute_propagators
from bench.methods.nn.layers import normalize_adjacency

SIGNALS = make_small_cohort(roi_count=40, timepoint_count=100).scans.signals[0]
EDGES = build_brain_graph(SIGNALS, 0.2, "signals")["edges"]
ADJACENCY = normalize_adjacency(torch.from_numpy(EDGES))


@pytest.mark.parametrize("depth", range(1, 8))
def test_propagator_is_lazy_low_pass_filter(depth):
    eigenvalues, eigenvectors = torch.linalg.eigh(ADJACENCY)
    (propagator,) = compute_propagators(ADJACENCY, torch.tensor([depth]), 7)
    expected = eigenvectors * ((1 + eigenvalues) / 2) ** depth
    torch.testing.assert_close(propagator[:, :-1] @ eigenvectors, expected)


def test_compute_matrix_powers_matches_torch():
    matrix = ADJACENCY[None]
    for exponent, power in enumerate(compute_matrix_powers(matrix, torch.arange(8), 7)):
        torch.testing.assert_close(power.expand_as(matrix), matrix.matrix_power(exponent))


def test_magcl_optionally_normalizes_by_out_degree():
    network = make_method("ma-gcl", degrees="out", width=3).build_network(3, 3)
    for layer in (network.first, network.second):
        torch.nn.init.eye_(layer.weight)
    edges = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 0, 0]])  # node 0 sends to nodes 1 and 2
    scale = torch.tensor([3.0, 1, 1]).rsqrt()
    operator = scale[:, None] * (edges + torch.eye(3)) * scale
    z = network.encode_nodes(torch.eye(3)[None], edges[None], torch.tensor([0, 0]), 1)
    torch.testing.assert_close(z[0], operator @ operator)


def test_magcl_parameter_shapes_are_independent_of_depth():
    networks = [make_method("ma-gcl", max_depth=depth).build_network(9, 20) for depth in (3, 7)]
    shapes = [[parameter.shape for parameter in network.parameters()] for network in networks]
    assert shapes[0] == shapes[1]


def test_magcl_views_differ_by_depth_without_augmentation():
    network, batch = make_network_and_batch("ma-gcl", edge_rate=0, mask_rate=0)
    views = [network.sample_views(batch) for _ in range(12)]
    assert all(not torch.allclose(view[:, 0], view[:, 1]) for view in views)
    assert len({round(view.sum().item(), 2) for view in views}) > 5
    assert torch.equal(network.compute_embeddings(batch), network.compute_embeddings(batch))
    a, b, c, d = network.depths.T
    assert ((a != c) & (b != d) & (a + b != c + d)).all()
    assert (set(a.tolist()), set(d.tolist())) == ({0, 1}, set(range(8)))
