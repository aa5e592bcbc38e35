"""BrainNetCNN: cross-shaped convolutional filters on the connectivity matrix."""

from typing import cast, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.methods.nn.connectome import BaseConnectomeClassifier, BaseConnectomeMethod
from bench.methods.nn.layers import BaseLayer, Linear
from bench.methods.nn.pairs import compute_pairwise_relu, sum_pairwise_relu
from bench.methods.nn.training import BaseNetwork, Batch

NEGATIVE_SLOPE = 0.33
DROPOUT_RATE = 0.5


class EdgeToEdge(BaseLayer):
    """Layer whose output (i, j) is a filter response of row i plus one of column j."""

    def __init__(self, roi_count: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.row = Linear(roi_count * in_channels, out_channels)
        self.column = Linear(roi_count * in_channels, out_channels, bias=False)

    def apply_filters(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """Return the row and column responses, each graphs × ROIs × channels."""
        return self.row(h.flatten(2)), self.column(h.transpose(1, 2).flatten(2))

    def forward(self, h: Tensor) -> Tensor:
        """Filter `h`. Input and output are graphs × rows × columns × channels."""
        rows, columns = self.apply_filters(h)
        return rows[:, :, None] + columns[:, None]


def apply_pairwise_filter(linear: Linear, rows: Tensor, columns: Tensor) -> Tensor:
    """Apply `linear` to each row i of LeakyReLU(`rows`_i + `columns`_j).

    `rows`, `columns` and the result are graphs × ROIs × channels. A leaky ReLU interpolates between
    a ReLU and the identity, and the identity term needs no pairwise tensor.
    """
    weight = linear.weight.unflatten(1, rows.shape[1:])  # outputs × ROIs × channels
    if linear.out_features == 1:
        relu_term = sum_pairwise_relu(rows, columns, weight[0])[..., None]
    else:
        weight = weight.to(rows.dtype)
        relu_term = compute_pairwise_relu(rows, columns).flatten(2) @ weight.flatten(1).T
    identity_term = rows @ weight.sum(1).T + (columns.flatten(1) @ weight.flatten(1).T)[:, None]
    out = torch.lerp(relu_term, identity_term.to(relu_term.dtype), NEGATIVE_SLOPE)
    return out if linear.bias is None else out + linear.bias.to(out.dtype)


class BrainNetCNNNetwork(BaseConnectomeClassifier):
    """Two edge-to-edge layers, an edge-to-node layer and an MLP head."""

    def __init__(self, method: BrainNetCNN, roi_count: int) -> None:
        super().__init__()
        self.use_mixup = method.mixup
        self.edges = nn.ModuleList([EdgeToEdge(roi_count, 1, 32), EdgeToEdge(roi_count, 32, 64)])
        self.to_node = Linear(64 * roi_count, 1)
        self.hidden = nn.ModuleList([Linear(roi_count, 256), Linear(256, 128), Linear(128, 30)])
        self.output = Linear(30, method.target.outputs)

    def encode_nodes(self, correlations: Tensor) -> Tensor:
        """Apply the edge-to-edge and edge-to-node layers. The result is graphs × ROIs."""
        h = correlations[..., None]
        for layer in self.edges:
            h = functional.leaky_relu_(layer(h), NEGATIVE_SLOPE)
        return self.to_node(h.flatten(2))[..., 0]

    def encode_nodes_on_cpu(self, correlations: Tensor) -> Tensor:
        """Compute the result of `encode_nodes` with fewer passes over pairwise tensors."""
        first, second = cast(list[EdgeToEdge], list(self.edges))
        rows, columns = first.apply_filters(correlations[..., None])
        rows, columns = (
            apply_pairwise_filter(second.row, rows, columns),
            apply_pairwise_filter(second.column, columns, rows),
        )
        return apply_pairwise_filter(self.to_node, rows, columns)[..., 0]

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        correlations = batch["r"]
        encode_nodes = self.encode_nodes if correlations.is_cuda else self.encode_nodes_on_cpu
        h = functional.leaky_relu(encode_nodes(correlations), NEGATIVE_SLOPE)
        for layer in self.hidden:
            h = self.apply_dropout(functional.leaky_relu(layer(h), NEGATIVE_SLOPE), DROPOUT_RATE)
        return self.output(h)


class BrainNetCNN(BaseConnectomeMethod):
    """Convolutional neural network for brain networks (Kawahara et al., 2017)."""

    name, title = "brainnetcnn", "BrainNetCNN"
    citation = (
        "Kawahara et al., BrainNetCNN: Convolutional neural networks for brain networks, "
        "NeuroImage 146, 2017"
    )
    departures = (
        "Layer sizes and training follow the reimplementation of Kan et al., except that dropout "
        "is disabled at test time and no activation is applied to the logits.",
    )

    space = {"rate": [1e-4, 1e-3], "mixup": [True, False]}

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BrainNetCNNNetwork(self, roi_count)
