"""BrainGB: message passing on the complete graph of ROIs, computed in closed form."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.cache import InputType
from bench.methods.features.graphs import fisher_transform
from bench.methods.nn.base import BaseSupervisedMethod
from bench.methods.nn.classifier import MIXUP_HELP, BaseClassifier
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import (
    BaseLayer,
    Linear,
    NodeBatchNorm,
    Sequential,
    make_glorot_linear,
    make_mlp,
)
from bench.methods.nn.precision import FLOAT32_BYTES
from bench.methods.nn.training import BaseNetwork, Batch

MESSAGE_TYPES = ("node-edge-concat", "node-concat", "weighted-sum")
NODE_OUTPUT_WIDTH = 8
NEGATIVE_SLOPE = 0.2


def build_complete_graph(correlations: Array) -> dict[str, Array]:
    """Return the Fisher z-values as `x` and their absolute values as `edges` (ROIs × ROIs)."""
    x = fisher_transform(correlations)
    return {"x": x, "edges": abs(x)}


def normalize_edge_weights(edges: Tensor) -> Tensor:
    """Compute D^(-1/2) W D^(-1/2), without self-loops."""
    degree = edges.sum(-1, keepdim=True)
    scale = torch.where(degree > 0, degree.rsqrt(), 0).to(edges.dtype)
    return edges * scale * scale.mT


class CompleteGraphConv(BaseLayer):
    """Layer that sums messages from all nodes. Input and output are graphs × nodes × features."""

    def __init__(self, in_features: int, width: int, message_type: str) -> None:
        super().__init__()
        self.message_type, self.width = message_type, width
        self.transform = make_glorot_linear(in_features, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))
        if message_type == "node-concat":
            self.mix = Linear(2 * width, width)
        elif message_type == "node-edge-concat":
            self.mix = Linear(2 * width + 1, width)

    @override
    def forward(self, h: Tensor, edge_weights: Tensor) -> Tensor:
        if self.message_type == "weighted-sum":
            return edge_weights @ self.transform(h) + self.bias
        # Messages are affine, so their sum over senders needs no pairwise tensor.
        node_count, width = h.shape[1], self.width
        receiver_weight, sender_weight, strength_weight = self.mix.weight.tensor_split(
            [width, 2 * width], dim=1
        )
        receiver_term = functional.linear(h, node_count * receiver_weight @ self.transform.weight)
        sender_term = functional.linear(
            self.transform(h.sum(1)), sender_weight, node_count * self.mix.bias + self.bias
        )
        if self.message_type == "node-concat":
            return receiver_term + sender_term[:, None]
        strength = edge_weights.sum(-1, keepdim=True).to(receiver_term.dtype)
        return torch.addcmul(
            receiver_term + sender_term[:, None],
            strength,
            strength_weight.T.to(receiver_term.dtype),
        )


class BrainGBNetwork(BaseClassifier):
    """Two message-passing layers, concatenation pooling and an MLP head."""

    def __init__(self, method: BrainGB, roi_count: int) -> None:
        super().__init__()
        self.use_mixup = method.mixup
        width, activation = method.width, nn.LeakyReLU(NEGATIVE_SLOPE)
        self.first = CompleteGraphConv(roi_count, width, method.message)
        self.after_first = Sequential(Linear(width, width), activation, NodeBatchNorm(width))
        self.second = CompleteGraphConv(width, width, method.message)
        self.after_second = Sequential(
            make_mlp(width, 64, NODE_OUTPUT_WIDTH, activation=activation),
            activation,
            NodeBatchNorm(NODE_OUTPUT_WIDTH),
        )
        self.head = make_mlp(
            NODE_OUTPUT_WIDTH * roi_count, 256, 32, method.target.outputs, activation=activation
        )

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        edge_weights = normalize_edge_weights(batch["edges"])
        h = self.after_first(self.first(batch["x"], edge_weights))
        return self.head(self.after_second(self.second(h, edge_weights)).flatten(1))


class BrainGB(BaseSupervisedMethod):
    """The GCN model of the BrainGB benchmark (Cui et al., 2023)."""

    name, title = "braingb", "BrainGB"
    citation = (
        "Cui et al., BrainGB: A Benchmark for Brain Network Analysis with Graph Neural Networks, "
        "IEEE Transactions on Medical Imaging 42(2), 2023"
    )
    departures = (
        "Only the GCN variant is implemented, configured as in the authors' ABIDE example.",
        "Minibatches are shuffled, batch normalisation stays in training mode after the first "
        "epoch, and mixup also interpolates edge weights; the original code does none of these.",
    )

    message = setting(MESSAGE_TYPES[0], "message function", choices=MESSAGE_TYPES)
    width = setting(256, "hidden layer width", low=2, high=8192)
    mixup = setting(True, MIXUP_HELP)
    batch_size = 16
    rate = 1e-4
    weight_decay = 1e-4

    space = {
        "message": list(MESSAGE_TYPES),
        "width": [64, 256],
        "rate": [1e-4, 1e-3],
        "mixup": [True, False],
    }

    @property
    @override
    def reads(self) -> InputType:
        return "connectivity"

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        return compute_per_scan(build_complete_graph, scans, reads=self.reads, device=self.device)

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        return 2 * FLOAT32_BYTES * roi_count**2

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BrainGBNetwork(self, roi_count)
