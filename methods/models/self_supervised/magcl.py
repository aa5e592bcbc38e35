"""MA-GCL: contrastive learning between weight-sharing encoders of different propagation depth."""

from itertools import product
from typing import override

import torch
from torch import Tensor, nn

from bench.methods.base import setting
from bench.methods.nn.base import SINGLE_GRAPH_DEPARTURES, BaseNodeEncoder
from bench.methods.nn.layers import make_glorot_linear, normalize_adjacency
from bench.methods.nn.losses import compute_node_info_nce
from bench.methods.nn.training import BaseNetwork, Batch

INFERENCE_DEPTH = 2


def enumerate_depths(max_depth: int) -> Tensor:
    """Return all (K1, K2, K1′, K2′) whose views differ in each layer's depth and in the total."""
    # The paper's inequalities, with depths a and b for view 1, and c and d for view 2.
    candidates = product(range(2), range(2), range(max_depth + 1), range(max_depth + 1))
    return torch.tensor(
        [(a, b, c, d) for a, b, c, d in candidates if a != c and b != d and a + b != c + d]
    )


def compute_propagators(adjacency: Tensor, depths: Tensor, max_depth: int) -> list[Tensor]:
    """Return the matrix [M v] with Prop_K(H) = M H + v bᵀ for each K in `depths`.

    A lazy propagation step is affine, so K steps are one matrix power, which needs no gradient.
    Depth 0 denotes one standard step. No depth may exceed `max_depth`.
    """
    node_count = adjacency.shape[-1]
    identity = torch.eye(node_count + 1, dtype=adjacency.dtype, device=adjacency.device)
    standard = nn.functional.pad(adjacency, (0, 1, 0, 1))
    standard[..., -1].fill_(1)
    lazy = (identity + standard) / 2
    if adjacency.is_cuda:
        powers = compute_matrix_powers(lazy, depths, max_depth)
        operators = [torch.where(k == 0, standard, p) for k, p in zip(depths, powers, strict=True)]
    else:
        operators = [lazy.matrix_power(k) if k else standard for k in depths.tolist()]
    return [operator[..., :node_count, :] for operator in operators]


def compute_matrix_powers(matrix: Tensor, exponents: Tensor, max_exponent: int) -> list[Tensor]:
    """Raise `matrix` to each of `exponents` by squaring.

    The sequence of kernels does not depend on `exponents`, so a CUDA graph can replay it.
    """
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    squares = [matrix]
    while len(squares) < max_exponent.bit_length():
        squares.append(squares[-1] @ squares[-1])
    powers = []
    for exponent in exponents:
        power = torch.where(exponent % 2 == 1, matrix, identity)
        for bit, square in enumerate(squares[1:], 1):
            power = torch.where((exponent >> bit) % 2 == 1, power @ square, power)
        powers.append(power)
    return powers


def _apply_layer(h: Tensor, propagator: Tensor, linear: nn.Linear) -> Tensor:
    matrix, bias_scale = propagator[..., :-1].contiguous(), propagator[..., -1:].contiguous()
    out = nn.functional.linear(matrix @ h, linear.weight)
    return torch.addcmul(out, bias_scale, linear.bias.to(out.dtype))


class MAGCLNetwork(BaseNetwork):
    """Two-layer graph encoder whose propagation depths are resampled in every step."""

    depths: Tensor

    def __init__(self, method: MAGCL, in_features: int) -> None:
        super().__init__()
        self.method = method
        self.first = make_glorot_linear(in_features, method.width)
        self.second = make_glorot_linear(method.width, method.width)
        self.register_buffer("depths", enumerate_depths(method.max_depth), persistent=False)

    def encode_nodes(self, x: Tensor, edges: Tensor, depths: Tensor, max_depth: int) -> Tensor:
        """Return embeddings (graphs × nodes × width), with `depths[i]` propagations in layer i."""
        if self.method.degrees == "in":
            adjacency = normalize_adjacency(edges)
        else:
            adjacency = normalize_adjacency(edges.mT).mT
        first, second = compute_propagators(adjacency, depths, max_depth)
        return _apply_layer(_apply_layer(x, first, self.first).relu_(), second, self.second)

    def sample_views(self, batch: Batch) -> Tensor:
        """Encode two augmented views. The result is graphs × 2 × nodes × width."""
        method, rng, x, edges = self.method, self.rng, batch["x"], batch["edges"]
        depths = self.depths.index_select(0, rng.sample_integer(len(self.depths))).view(2, 2)
        views = [
            self.encode_nodes(
                rng.mask_columns(x, method.mask_rate),
                rng.drop_edges(edges, method.edge_rate),
                view_depths,
                max_depth,
            )
            for view_depths, max_depth in zip(depths, (1, method.max_depth), strict=True)
        ]
        return torch.stack(views, dim=1)

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        return compute_node_info_nce(self.sample_views(batch), self.method.tau, intra_view=False)

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        depths = self.depths.new_full((2,), INFERENCE_DEPTH)
        return self.encode_nodes(batch["x"], batch["edges"], depths, INFERENCE_DEPTH)


class MAGCL(BaseNodeEncoder):
    """Graph contrastive learning with model augmentation (Gong et al., 2023)."""

    name, title = "ma-gcl", "MA-GCL"
    citation = (
        "Gong, Yang and Shi, MA-GCL: Model Augmentation Tricks for Graph Contrastive Learning, "
        "AAAI 2023"
    )
    departures = (
        *SINGLE_GRAPH_DEPARTURES,
        "Negatives come from the same graph only.",
        "The propagation depths always satisfy the paper's two inequalities, which the original "
        "code does not enforce.",
        "Augmented graphs are directed, since each edge direction is dropped independently, and "
        "are normalised by in-degree. The original uses out-degree: `degrees=out`.",
        "The embedding dimension is 256. With the other defaults used here, the original's is "
        "512: `width=512`.",
    )

    max_depth = setting(7, "maximum propagation depth of view 2", low=2, high=63)
    tau = setting(0.4, "temperature of the contrastive loss", low=0.03)
    edge_rate = setting(0.4, "edge drop rate", low=0, high=1)
    mask_rate = setting(0.5, "feature mask rate", low=0, high=0.99)
    width = setting(256, "embedding dimension", low=2, high=8192)
    degrees = setting(
        "in", "node degree used to normalise the adjacency", choices=["in", "out"], formerly="in"
    )
    rate = 5e-4
    weight_decay = 1e-5

    space = {
        "max_depth": [3, 7],
        "tau": [0.2, 0.4, 0.8],
        "mask_rate": [0.2, 0.5],
        "width": [64, 256],
    }

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return MAGCLNetwork(self, self.count_node_features(roi_count, timepoint_count))
