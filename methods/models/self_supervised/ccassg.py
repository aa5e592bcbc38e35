"""CCA-SSG: maximal correlation between two views, with decorrelated embedding dimensions."""

from typing import override

import torch
from torch import Tensor

from bench.methods.base import setting
from bench.methods.nn.base import SINGLE_GRAPH_DEPARTURES, BaseNodeEncoder
from bench.methods.nn.layers import GraphConv, normalize_adjacency
from bench.methods.nn.losses import STD_EPSILON, compute_gram, compute_identity_distance
from bench.methods.nn.precision import promote_to_float32
from bench.methods.nn.training import BaseNetwork, Batch


def compute_cca_loss(z1: Tensor, z2: Tensor, decorrelation_weight: float) -> Tensor:
    """Compute the CCA-SSG loss of two views, each … × nodes × width.

    The covariance matrices are rescaled, which is cheaper than standardising the embeddings.
    """
    node_count = z1.shape[-2]
    centred = [z + z.sum(-2, keepdim=True) / -node_count for z in (z1, z2)]
    covariances = [promote_to_float32(compute_gram(z)) / node_count for z in centred]
    variances = [c.diagonal(dim1=-2, dim2=-1) * node_count / (node_count - 1) for c in covariances]
    # The constant under the square root keeps the gradient of a constant column finite.
    scales = [1 / ((variance + 1e-24).sqrt() + STD_EPSILON) for variance in variances]
    cross_covariances = promote_to_float32(torch.mul(*centred).sum(-2)) / node_count
    correlations = cross_covariances * scales[0] * scales[1]
    penalties = [
        compute_identity_distance(c * scale[..., :, None] * scale[..., None, :])
        for c, scale in zip(covariances, scales, strict=True)
    ]
    return decorrelation_weight * (penalties[0] + penalties[1]) - correlations.sum(-1).mean()


class CCASSGNetwork(BaseNetwork):
    """Two-layer GCN encoder without a projection head."""

    def __init__(self, method: CCASSG, in_features: int) -> None:
        super().__init__()
        self.method = method
        self.first = GraphConv(in_features, method.width)
        # The loss centres each column, so a final bias would receive no gradient.
        self.second = GraphConv(method.width, method.width, bias=False)

    def encode_nodes(self, x: Tensor, edges: Tensor) -> Tensor:
        """Return node embeddings of shape graphs × nodes × width."""
        adjacency = normalize_adjacency(edges, use_out_degree=True)
        return self.second(self.first(x, adjacency).relu(), adjacency)

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        method, x, edges = self.method, batch["x"], batch["edges"]

        def sample_view() -> Tensor:
            masked = self.rng.mask_columns(x, method.mask_rate)
            z = self.encode_nodes(masked, self.rng.drop_edges(edges, method.edge_rate))
            return z if method.per_graph else z.flatten(0, 1)

        return compute_cca_loss(sample_view(), sample_view(), method.decorrelation)

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        return self.encode_nodes(batch["x"], batch["edges"])


class CCASSG(BaseNodeEncoder):
    """Self-supervised graph learning by canonical correlation analysis (Zhang et al., 2021)."""

    name, title = "cca-ssg", "CCA-SSG"
    citation = (
        "Zhang et al., From Canonical Correlation Analysis to Self-supervised Graph Neural "
        "Networks, NeurIPS 2021"
    )
    departures = (
        *SINGLE_GRAPH_DEPARTURES,
        "Embedding dimensions are standardised over all nodes of the minibatch.",
        "The last layer has no bias, since the loss does not depend on it.",
    )

    decorrelation = setting(1e-3, "weight λ of the decorrelation loss", low=0)
    edge_rate = setting(0.2, "edge drop rate", low=0, high=1)
    mask_rate = setting(0.2, "feature mask rate", low=0, high=0.99)
    per_graph = setting(False, "standardise the embeddings within each graph")
    width = setting(512, "embedding dimension", low=2, high=8192)
    epochs = 20

    space = {
        "decorrelation": [1e-4, 1e-3, 1e-2],
        "width": [128, 512],
        "edge_rate": [0.2, 0.4],
        "epochs": [5, 20, 100],
    }

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return CCASSGNetwork(self, self.count_node_features(roi_count, timepoint_count))
