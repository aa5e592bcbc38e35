"""Edge-list (torch-geometric) equivalents of the dense layers, sharing their parameters.

They are the reference implementation in the tests, and the baseline of the speed benchmark.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv, MessagePassing, SimpleConv
from torch_geometric.utils import add_self_loops, scatter, softmax

EdgeList = tuple[Tensor, Tensor]  # edge index and edge weights

aggregate_messages = SimpleConv()


def make_gcn_conv(linear: nn.Linear, normalize: bool = True) -> Any:
    layer = GCNConv(
        linear.in_features, linear.out_features, bias=linear.bias is not None, normalize=normalize
    )
    layer.lin.weight, layer.bias = linear.weight, linear.bias
    return layer


def drop_edges(edges: EdgeList, drop_rate: float | Tensor) -> EdgeList:
    index, weights = edges
    mask = torch.rand_like(weights) >= drop_rate
    return index[:, mask], weights[mask]


def mask_columns(x: Tensor, graphs: Any, drop_rate: float | Tensor) -> Tensor:
    mask = torch.rand(graphs.num_graphs, x.shape[1], device=x.device) >= drop_rate
    return x * mask[graphs.batch]


def normalize_like_dgl(edges: EdgeList, node_count: int) -> EdgeList:
    """Add self-loops, and scale by the sender's out-degree and the receiver's in-degree."""
    index, weights = add_self_loops(*edges, fill_value=1.0, num_nodes=node_count)
    sender_scale, receiver_scale = (
        scatter(weights, nodes, dim_size=node_count).rsqrt()[nodes] for nodes in index
    )
    return index, weights * sender_scale * receiver_scale


def compute_info_nce(z1: Tensor, z2: Tensor, tau: float, intra_view: bool = True) -> Tensor:
    """Compute the GRACE loss in its authors' formulation, batched over graphs."""

    def compute_direction(u: Tensor, v: Tensor) -> Tensor:
        inter = torch.exp(u @ v.mT / tau)
        denominator = inter.sum(-1)
        if intra_view:
            intra = torch.exp(u @ u.mT / tau)
            denominator = denominator + intra.sum(-1) - intra.diagonal(dim1=-2, dim2=-1)
        return -torch.log(inter.diagonal(dim1=-2, dim2=-1) / denominator).mean()

    u, v = functional.normalize(z1, dim=-1), functional.normalize(z2, dim=-1)
    if not intra_view:
        return compute_direction(u, v)
    return (compute_direction(u, v) + compute_direction(v, u)) / 2


class EdgeListRoiAwareConv(MessagePassing):
    def __init__(self, dense_layer: Any) -> None:
        super().__init__(aggr="add")
        self.dense_layer = dense_layer

    def forward(self, x: Tensor, edges: EdgeList, roi_indices: Tensor) -> Tensor:
        layer = self.dense_layer
        index, weights = add_self_loops(*edges, fill_value=1.0, num_nodes=len(x))
        matrices = layer.bases(layer.membership[roi_indices].relu()).view(len(x), x.shape[1], -1)
        x = (x[:, None] @ matrices)[:, 0]
        attention = softmax(weights, index[1], num_nodes=len(x))
        return self.propagate(index, x=x, attention=attention) + layer.bias

    def message(self, x_j: Tensor, attention: Tensor) -> Tensor:
        return attention[:, None] * x_j


class EdgeListCompleteGraphConv(MessagePassing):
    def __init__(self, dense_layer: Any) -> None:
        super().__init__(aggr="add")
        self.dense_layer = dense_layer

    def forward(self, x: Tensor, edges: EdgeList) -> Tensor:
        layer = self.dense_layer
        return self.propagate(edges[0], x=layer.transform(x), weight=edges[1]) + layer.bias

    def message(self, x_i: Tensor, x_j: Tensor, weight: Tensor) -> Tensor:
        layer = self.dense_layer
        if layer.message_type == "weighted-sum":
            return weight[:, None] * x_j
        edge_features = [weight[:, None]] if layer.message_type == "node-edge-concat" else []
        return layer.mix(torch.cat([x_i, x_j, *edge_features], dim=1))


def apply_gin(encoder: Any, h: Tensor, edges: EdgeList, dropout_rate: float) -> Tensor:
    for depth, (update, norm) in enumerate(zip(encoder.updates, encoder.norms, strict=True)):
        h = norm(update(h + aggregate_messages(h.relu(), *edges)))
        h = functional.dropout(h if depth else h.relu(), dropout_rate, encoder.training)
    return functional.normalize(h, dim=-1)
