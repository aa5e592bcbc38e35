"""SpCo: contrastive learning against a graph that differs most at high graph frequencies."""

from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.graphs import build_brain_graph, compute_inverse_sqrt
from bench.methods.nn.base import SINGLE_GRAPH_DEPARTURES, BaseNodeEncoder
from bench.methods.nn.grace import BaseGraceNetwork
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.training import BaseNetwork, Batch

EDGE_DROP_RATES, FEATURE_MASK_RATES = (0.2, 0.4), (0.3, 0.4)  # one for each view
SINKHORN_ITERATION_COUNT = 3


def normalize_symmetric(matrix: Array) -> Array:
    """Compute E^(-1/2) M E^(-1/2), where E holds the row sums of |M|."""
    scale = compute_inverse_sqrt(np.abs(matrix).sum(axis=1))
    return np.asarray(scale[:, None] * matrix * scale)


def run_sinkhorn(kernel: Array, marginal: Array) -> Array:
    """Scale the rows and columns of `kernel` so that they sum to `marginal`."""
    u = np.full(len(kernel), 1 / len(kernel))
    for _ in range(SINKHORN_ITERATION_COUNT):
        u = marginal / (kernel @ (marginal / (u @ kernel)))
    return np.asarray(u[:, None] * kernel * (marginal / (u @ kernel)))


def iter_transport_plans(
    edges: Array, update_count: int, increase_cost: bool
) -> Iterator[tuple[Array, Array]]:
    """Yield Δ₊ and Δ₋ after each update. The first has θ = 0, which normalizes their mass to 1."""
    laplacian = np.eye(len(edges)) - normalize_symmetric(edges)
    marginal = (edges.sum(axis=1) + 1) / (edges.sum() + len(edges))
    added = removed = np.full_like(edges, 0.5)
    for index in range(update_count):
        theta = max(index - 1, 0) / update_count if increase_cost else min(index, 1)
        cost = theta * laplacian
        added = run_sinkhorn(np.exp(2 * np.vdot(cost, added) * cost), marginal)
        removed = run_sinkhorn(np.exp(-2 * np.vdot(cost, removed) * cost), marginal)
        yield added, removed


def compute_perturbation(edges: Array, added: Array, removed: Array) -> Array:
    """Restrict Δ₊ − Δ₋ to the edges and the diagonal, and normalize it."""
    return normalize_symmetric((added - removed) * ((edges > 0) | np.eye(len(edges), dtype=bool)))


def compute_perturbed_graphs(
    scan: Array,
    edge_density: float,
    node_features: str,
    binary_edges: bool,
    eta: float,
    update_count: int,
    increase_cost: bool,
) -> dict[str, Array]:
    """Return `perturbed_edges` after each update, of shape updates × ROIs × ROIs."""
    edges = build_brain_graph(scan, edge_density, node_features)["edges"]
    edges = np.sign(edges) if binary_edges else edges
    graphs = np.array(
        [
            edges + eta * compute_perturbation(edges, *plans)
            for plans in iter_transport_plans(edges, update_count, increase_cost)
        ]
    )
    # The sequence does not depend on the network, so it is precomputed, in float16 to save memory.
    return {"perturbed_edges": torch.from_numpy(graphs.clip(0)).half().numpy()}


class SpCoNetwork(BaseGraceNetwork):
    """GRACE on a spectrally perturbed graph and the original graph."""

    update_index: Tensor

    def __init__(self, method: SpCo, in_features: int) -> None:
        super().__init__(in_features, method.width, method.tau, nn.ReLU())
        self.update_count = method.turns
        self.register_buffer("update_index", torch.zeros((), dtype=torch.long), persistent=False)

    @override
    def begin_epoch(self, progress: Fraction) -> Hashable:
        self.update_index.fill_(int(progress * self.update_count))
        return None

    @override
    def sample_views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        x = batch["x"]
        graphs = batch.select_slice("perturbed_edges", self.update_index), batch["edges"]
        features = [self.rng.mask_columns(x, rate) for rate in FEATURE_MASK_RATES]
        edges = list(map(self.rng.drop_edges, graphs, EDGE_DROP_RATES, strict=True))
        return torch.stack(features, dim=1), torch.stack(edges, dim=1)


class SpCo(BaseNodeEncoder):
    """Spectral graph contrastive learning (Liu et al., 2022)."""

    name, title = "spco", "SpCo"
    citation = (
        "Liu et al., Revisiting Graph Contrastive Learning from the Perspective of Graph "
        "Spectrum, NeurIPS 2022"
    )
    departures = (
        *SINGLE_GRAPH_DEPARTURES,
        "The base model is GRACE, with negatives from the same graph only.",
        "The marginals include self-loops, since the original divides by zero at an isolated node.",
        "The diagonal of the perturbation is added to the self-loops, and negative edge weights "
        "are clipped to zero.",
    )

    eta = setting(0.5, "strength of the spectral perturbation", low=0, high=100)
    turns = setting(10, "number of updates of the perturbed graph", low=1, high=100)
    rising_cost = setting(False, "increase the cost scale θ during training instead of using 1")
    tau = setting(0.4, "temperature of the contrastive loss", low=0.03)
    width = setting(128, "embedding dimension", low=2, high=8192)
    rate = 5e-4
    weight_decay = 1e-5

    space = {
        "eta": [0.1, 0.5, 1.0],
        "tau": [0.2, 0.4, 0.8],
        "width": [64, 128],
        "rate": [5e-4, 1e-3],
    }

    @override
    def compute_training_inputs(self, scans: Scans) -> TensorDict:
        return self.compute_inputs(scans) | compute_per_scan(
            compute_perturbed_graphs,
            scans,
            self.edge_share,
            self.node_features,
            self.binary_edges,
            self.eta,
            self.turns,
            self.rising_cost,
            reads=self.reads,
            device=self.device,
        )

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        perturbed_bytes = self.turns * torch.float16.itemsize * roi_count**2
        return super().estimate_input_bytes(roi_count, timepoint_count) + perturbed_bytes

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return SpCoNetwork(self, self.count_node_features(roi_count, timepoint_count))
