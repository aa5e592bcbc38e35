"""GCA: contrastive learning with centrality-based edge dropping and feature masking."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.graphs import build_brain_graph
from bench.methods.nn.activations import PReLU
from bench.methods.nn.base import SINGLE_GRAPH_DEPARTURES, BaseNodeEncoder
from bench.methods.nn.grace import BaseGraceNetwork
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.random import compute_mask_threshold
from bench.methods.nn.training import BaseNetwork, Batch

MAX_DROP_RATE = 0.7
SECOND_VIEW_RATE_OFFSET = 0.1  # added to the edge drop rate
PAGERANK_DAMPING = 0.85
TIE_TOLERANCE = 1e-9
EPSILON = 1e-8


def compute_centrality(adjacency: Array, measure: str) -> Array:
    """Compute the centrality of each node of a binary `adjacency` matrix."""
    degree = adjacency.sum(axis=1)
    if measure == "degree":
        return np.asarray(degree)
    if measure == "eigenvector":
        eigenvalues, eigenvectors = np.linalg.eigh(adjacency)
        # The largest eigenvalue is repeated if connected components tie.
        leading = eigenvectors[:, eigenvalues > eigenvalues[-1] - TIE_TOLERANCE]
        vector = leading @ leading.sum(axis=0)
        return np.asarray((vector / np.linalg.norm(vector)).clip(0) + EPSILON)
    node_count = len(adjacency)
    transition = np.where(degree > 0, adjacency / degree.clip(1), 1 / node_count)
    restart = np.full(node_count, (1 - PAGERANK_DAMPING) / node_count)
    return np.linalg.solve(np.eye(node_count) - PAGERANK_DAMPING * transition, restart)


def compute_drop_weights(importance: Array, counts: Array) -> Array:
    """Compute (max z − z) / (max z − mean z) for z = log `importance`, weighted by `counts`."""
    z = np.log(importance + EPSILON)
    if not counts.any():
        return np.ones(z.shape, z.dtype)
    maximum, mean = z[counts > 0].max(), np.average(z, weights=counts)
    if maximum - mean <= TIE_TOLERANCE:
        return np.ones(z.shape, z.dtype)
    return np.asarray(((maximum - z) / (maximum - mean)).clip(0))


def compute_scan_drop_weights(
    scan: Array, edge_density: float, node_features: str, measure: str
) -> dict[str, Array]:
    """Return the drop weights of the edges into each `receiver` and of each feature `column`."""
    graph = build_brain_graph(scan, edge_density, node_features)
    adjacency = (graph["edges"] > 0).astype(float)
    centrality = compute_centrality(adjacency, measure)
    column_importance = centrality @ np.abs(graph["x"])
    return {
        "receiver": compute_drop_weights(centrality, adjacency.sum(axis=1)),
        "column": compute_drop_weights(column_importance, np.ones_like(column_importance)),
    }


def compute_drop_rates(weights: Tensor, first_rate: float, second_rate: float) -> Tensor:
    """Scale the drop `weights` by each view's mean rate. The result is scans × 2 × entries."""
    rates = torch.stack([first_rate * weights, second_rate * weights], dim=1)
    return rates.clamp(max=MAX_DROP_RATE)


def _expand_views(tensor: Tensor) -> Tensor:
    """Insert a view axis of size 2, so that both views pass through the encoder together."""
    return tensor[:, None].expand(-1, 2, -1, -1)


class GCANetwork(BaseGraceNetwork):
    """GRACE with a separate drop rate for each edge and feature."""

    @override
    def sample_views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return (
            self.rng.mask_columns(_expand_views(batch["x"]), batch["column_thresholds"]),
            self.rng.drop_edges(_expand_views(batch["edges"]), batch["edge_thresholds"]),
        )


class GCA(BaseNodeEncoder):
    """Graph contrastive learning with adaptive augmentation (Zhu et al., 2021)."""

    name, title = "gca", "GCA"
    citation = "Zhu et al., Graph Contrastive Learning with Adaptive Augmentation, WWW 2021"
    departures = (
        *SINGLE_GRAPH_DEPARTURES,
        "Negatives come from the same graph only, and centrality is computed for each graph.",
        "The learning rate is 0.001. The original uses 0.01 for dense features: `rate=0.01`.",
        "PageRank includes the teleportation term, which the original code omits.",
    )

    centrality = setting(
        "degree", "node centrality measure", choices=["degree", "pagerank", "eigenvector"]
    )
    tau = setting(0.4, "temperature of the contrastive loss", low=0.03)
    edge_rate = setting(
        0.2,
        "mean edge drop rate of view 1; that of view 2 is 0.1 higher",
        low=0,
        high=MAX_DROP_RATE,
    )
    mask_rate = setting(0.1, "mean feature mask rate", low=0, high=MAX_DROP_RATE)
    width = setting(256, "embedding dimension", low=2, high=8192)
    weight_decay = 1e-5

    space = {
        "centrality": ["degree", "pagerank", "eigenvector"],
        "tau": [0.2, 0.4, 0.8],
        "edge_rate": [0.2, 0.4],
        "width": [64, 256],
    }

    @override
    def compute_training_inputs(self, scans: Scans) -> TensorDict:
        weights = compute_per_scan(
            compute_scan_drop_weights,
            scans,
            self.edge_share,
            self.node_features,
            self.centrality,
            reads=self.reads,
            device=self.device,
        )
        edge_rates = compute_drop_rates(
            weights["receiver"], self.edge_rate, self.edge_rate + SECOND_VIEW_RATE_OFFSET
        )
        column_rates = compute_drop_rates(weights["column"], self.mask_rate, self.mask_rate)
        return self.compute_inputs(scans) | {
            "edge_thresholds": compute_mask_threshold(edge_rates[..., :, None]),
            "column_thresholds": compute_mask_threshold(column_rates[..., None, :]),
        }

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        in_features = self.count_node_features(roi_count, timepoint_count)
        return GCANetwork(in_features, self.width, self.tau, PReLU())
