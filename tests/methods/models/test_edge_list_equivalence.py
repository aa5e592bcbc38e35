"""Dense layers and losses, compared with torch-geometric's edge-list implementations."""

import copy

import numpy as np
import pytest
import torch
from edge_list import BASELINES, get_edge_list, to_data
from edge_list_layers import EdgeListCompleteGraphConv, make_gcn_conv, normalize_like_dgl
from helpers import make_method, make_small_cohort
from network_helpers import assert_same_outputs_and_gradients, make_batch
from torch import nn
from torch_geometric import nn as geometric
from torch_geometric.data import Batch as GraphBatch

from bench.methods.models.self_supervised import gate, spco
from bench.methods.models.supervised.braingb import MESSAGE_TYPES, CompleteGraphConv
from bench.methods.nn.layers import GraphConv, normalize_adjacency
from bench.methods.nn.random import RandomGenerator


@pytest.fixture
def directed_graphs():
    """Return directed graphs with an isolated node, as dense tensors and as edge lists."""
    torch.manual_seed(0)
    x = torch.randn(3, 9, 6, requires_grad=True)
    edges = torch.rand(3, 9, 9) * (torch.rand(3, 9, 9) < 0.4) * (1 - torch.eye(9))
    edges[:, 4], edges[:, :, 4] = 0, 0
    return x, edges, GraphBatch.from_data_list(list(map(to_data, x, edges, strict=True)))


def randomize_parameters(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.3)
    return module


@pytest.mark.parametrize("width", [4, 10])
@pytest.mark.parametrize("use_out_degree", [False, True])
def test_graph_conv_matches_gcn_conv(directed_graphs, width, use_out_degree):
    x, edges, graphs = directed_graphs
    layer, edge_list = randomize_parameters(GraphConv(6, width)), get_edge_list(graphs)
    if use_out_degree:
        edge_list = normalize_like_dgl(edge_list, 27)
    expected = make_gcn_conv(layer.linear, normalize=not use_out_degree)(graphs.x, *edge_list)
    actual = layer(x, normalize_adjacency(edges, use_out_degree))
    assert_same_outputs_and_gradients(actual, expected, [*layer.parameters()])


@pytest.mark.parametrize("message_type", MESSAGE_TYPES)
def test_complete_graph_conv_matches_message_passing(directed_graphs, message_type):
    x, edges, _ = directed_graphs
    graphs = GraphBatch.from_data_list(
        [to_data(*graph, torch.ones(9, 9)) for graph in zip(x, edges, strict=True)]
    )
    layer = randomize_parameters(CompleteGraphConv(6, 5, message_type))
    expected = EdgeListCompleteGraphConv(layer)(graphs.x, get_edge_list(graphs))
    assert_same_outputs_and_gradients(layer(x, edges), expected, [*layer.parameters()])


@pytest.mark.parametrize("depths", [(0, 1), (1, 0), (2, 7), (5, 3), (6, 4)])
def test_magcl_propagation_matches_iterated_steps(directed_graphs, depths):
    x, edges, graphs = directed_graphs
    method = make_method("ma-gcl", width=5)
    network = randomize_parameters(method.build_network(9, 6))
    baseline = BASELINES["ma-gcl"](method, network)
    expected = baseline.encode_nodes(graphs.x, get_edge_list(graphs), depths)
    actual = network.encode_nodes(x, edges, torch.tensor(depths), 7)
    assert_same_outputs_and_gradients(actual, expected, [*network.parameters()])


def make_edge_list_layer(layer_type, dense_layer):
    """Create torch-geometric's edge-list layer with the weights of `dense_layer`."""
    key_map = {}
    if layer_type == "gin":
        layer = geometric.GINConv(copy.deepcopy(dense_layer.nn))
    else:
        classes = {"gcn": geometric.GCNConv, "gat": geometric.GATConv, "sage": geometric.SAGEConv}
        layer = classes[layer_type](dense_layer.in_channels, dense_layer.out_channels)
    if layer_type == "sage":
        key_map = {
            "lin_rel.weight": "lin_l.weight",
            "lin_root.weight": "lin_r.weight",
            "lin_root.bias": "lin_l.bias",
        }
    weights = {key_map.get(key, key): weight for key, weight in dense_layer.state_dict().items()}
    layer.load_state_dict(
        {key: weight.view_as(layer.state_dict()[key]) for key, weight in weights.items()}
    )
    return layer


@pytest.mark.parametrize("layer_type", ["gcn", "gat", "gin", "sage"])
def test_gcn_network_matches_edge_list_layers(directed_graphs, layer_type):
    x, edges, graphs = directed_graphs
    method = make_method("gcn", layer=layer_type, width=5)
    network, expected = randomize_parameters(method.build_network(6, 20)), graphs.x
    edge_args = get_edge_list(graphs) if layer_type == "gcn" else [graphs.edge_index]
    for dense_layer in network.layers:
        expected = make_edge_list_layer(layer_type, dense_layer)(expected, *edge_args).relu()
    assert_same_outputs_and_gradients(network.encode_nodes(x, edges), expected, [x])


DETERMINISTIC_SETTINGS = {
    "gca": {"mask_rate": 0},
    "ma-gcl": {"edge_rate": 0, "mask_rate": 0},
    "cca-ssg": {"edge_rate": 0, "mask_rate": 0, "width": 8},
    "braingb": {"mixup": False},
    "bragcl": {"edge_threshold": -99, "node_threshold": -99},
}


@pytest.mark.parametrize("name", BASELINES)
def test_loss_matches_benchmark_baseline_without_augmentation(name, monkeypatch):
    monkeypatch.setattr(spco, "EDGE_DROP_RATES", (0, 0))
    monkeypatch.setattr(spco, "FEATURE_MASK_RATES", (0, 0))
    for constant in ("EDGE_DROP_RATE", "FEATURE_MASK_RATE", "DROPOUT_RATE"):
        monkeypatch.setattr(gate, constant, 0)
    monkeypatch.setattr(RandomGenerator, "apply_dropout", lambda self, x, drop_rate: x)
    monkeypatch.setattr(RandomGenerator, "sample_uniform", lambda _, *shape: torch.full(shape, 0.3))
    labelled = make_small_cohort().select_labelled(np.arange(10))
    method = make_method(name, **DETERMINISTIC_SETTINGS.get(name, {}))
    network = method.load_network(labelled.scans)
    inputs = method.compute_training_inputs(labelled.scans)
    baseline = BASELINES[name](method, network)
    baseline.dropout_rate = 0
    if name in ("gca", "gate"):
        baseline.compute_inputs = lambda _: inputs
    network.begin_epoch(0.95)
    if name == "gca":
        inputs["edge_thresholds"].fill_(-(2**15))
    elif name == "ma-gcl":
        network.depths = network.depths[-1:]
    if name == "gate":
        network.sample_windows = lambda: (torch.tensor([0]), torch.tensor([4]))
        (graphs,) = baseline.make_loader(labelled, [10])
    else:
        inputs["labels"] = torch.from_numpy(labelled.labels)
        graphs = GraphBatch.from_data_list(baseline.make_dataset(labelled))
    objectives = zip(network.get_objectives(), baseline.get_loss_functions(), strict=True)
    for (parameters, dense_loss), baseline_loss in objectives:
        saved_buffers = {key: buffer.clone() for key, buffer in network.named_buffers()}
        losses = []
        for compute_loss, batch in ((dense_loss, make_batch(inputs)), (baseline_loss, graphs)):
            for key, buffer in saved_buffers.items():  # running statistics and A-GCL's queue
                module_name, _, buffer_name = key.rpartition(".")
                setattr(network.get_submodule(module_name), buffer_name, buffer.clone())
            baseline.train()
            losses.append(compute_loss(batch))
        assert_same_outputs_and_gradients(*losses, list(parameters), tolerance=2e-4)
