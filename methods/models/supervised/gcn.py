"""Generic graph neural network with GCN, GAT, GIN or GraphSAGE layers from torch-geometric."""

import warnings
from itertools import pairwise
from typing import override

from torch import Tensor, nn

from bench.methods.base import setting
from bench.methods.features.graphs import NODE_FEATURES
from bench.methods.nn.base import EDGE_DENSITY_HELP, NODE_FEATURES_HELP, BaseGraphClassifier
from bench.methods.nn.classifier import BaseClassifier
from bench.methods.nn.layers import Linear, make_mlp
from bench.methods.nn.training import BaseNetwork, Batch

LAYER_TYPES = ("gcn", "gat", "gin", "sage")


def make_graph_layer(layer_type: str, in_features: int, out_features: int) -> nn.Module:
    """Create a dense torch-geometric layer. Tests check it against the edge-list equivalent."""
    # The import takes seconds, and warns about the library's own use of TorchScript.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        from torch_geometric.nn import dense

    layer: nn.Module
    if layer_type == "gcn":
        layer = dense.DenseGCNConv(in_features, out_features)
    elif layer_type == "gat":
        layer = dense.DenseGATConv(in_features, out_features)
    elif layer_type == "gin":
        mlp = make_mlp(in_features, out_features, out_features, activation=nn.ReLU())
        layer = dense.DenseGINConv(mlp)
    else:
        layer = dense.DenseSAGEConv(in_features, out_features)
    return layer


class GCNNetwork(BaseClassifier):
    """Graph layers with ReLU, followed by pooling, dropout and a linear head."""

    supports_cuda_graphs = False  # torch-geometric does not guarantee capturable layers

    def __init__(self, method: GCN, roi_count: int, in_features: int) -> None:
        super().__init__()
        self.method = method
        widths = [in_features] + [method.width] * method.depth
        self.layers = nn.ModuleList(
            make_graph_layer(method.layer, *pair) for pair in pairwise(widths)
        )
        pooled_width = method.width if method.pooling == "mean" else roi_count * method.width
        self.head = Linear(pooled_width, method.target.outputs)

    def encode_nodes(self, x: Tensor, edges: Tensor) -> Tensor:
        """Return node embeddings of shape graphs × nodes × width."""
        if self.method.layer != "gcn":  # of the edge-list layers, only GCN takes edge weights
            edges = edges.sign()
        for layer in self.layers:
            x = layer(x, edges).relu()
        return x

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        h = self.encode_nodes(batch["x"], batch["edges"])
        pooled = h.mean(1) if self.method.pooling == "mean" else h.flatten(1)
        return self.head(self.apply_dropout(pooled, self.method.dropout))


class GCN(BaseGraphClassifier):
    """Supervised graph neural network baseline."""

    name, title = "gcn", "Plain GCN"
    citation = (
        "Kipf and Welling, ICLR 2017 (GCN); Veličković et al., ICLR 2018 (GAT); Xu et al., ICLR "
        "2019 (GIN); Hamilton et al., NeurIPS 2017 (GraphSAGE); the layers are torch-geometric's"
    )
    departures = (
        "This is a generic baseline, not one paper's model: graph layers with ReLU, pooling, "
        "dropout and a linear head, on the same brain graph as the node-level methods.",
        "Only `layer=gcn` uses edge weights. GAT has one attention head.",
    )

    layer = setting("gcn", "graph layer type", choices=LAYER_TYPES)
    depth = setting(2, "number of graph layers", low=1, high=20)
    width = setting(64, "hidden layer width", low=2, high=8192)
    pooling = setting("mean", "pooling over nodes", choices=["mean", "concat"])
    dropout = setting(0.5, "dropout rate before the linear head", low=0, high=0.99)
    node_features = setting("correlations", NODE_FEATURES_HELP, choices=NODE_FEATURES)
    edge_share = setting(0.2, EDGE_DENSITY_HELP, low=0, high=1)
    weight_decay = 5e-4

    space = {
        "layer": list(LAYER_TYPES),
        "width": [32, 64],
        "pooling": ["mean", "concat"],
        "rate": [1e-3, 1e-2],
    }

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return GCNNetwork(self, roi_count, self.count_node_features(roi_count, timepoint_count))
