"""A-GCL: graph contrastive learning with an adversarially trained edge-dropping augmenter."""

from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.cache import InputType
from bench.methods.features.graphs import zero_diagonal
from bench.methods.nn.base import BaseGraphEncoder
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import (
    BaseLayer,
    NodeBatchNorm,
    Sequential,
    make_glorot_linear,
    mask_diagonal,
)
from bench.methods.nn.pairs import compute_pair_scores
from bench.methods.nn.precision import promote_to_float32
from bench.methods.nn.random import RandomGenerator
from bench.methods.nn.readout import normalize_vectors
from bench.methods.nn.training import BaseNetwork, Batch, Objective

ALFF_BANDS_HZ = ((0.01, 0.027), (0.027, 0.073), (0.01, 0.08))
EDGE_MLP_WIDTH = 64
QUEUE_SIZE = 256
DROPOUT_RATE = 0.3
BATCH_TEMPERATURE, MEMORY_TEMPERATURE = 0.2, 0.1
LOGIT_EPSILON = 1e-4  # keeps the gates' logistic noise finite


def build_positive_graph(correlations: Array) -> dict[str, Array]:
    """Return all correlations as `x` and the positive ones as `edges`, each ROIs × ROIs."""
    return {"x": correlations, "edges": zero_diagonal(correlations).clip(0)}


def compute_band_amplitudes(series: Array, tr: float) -> dict[str, Array]:
    """Return `amplitude` (ROIs × bands): the unscaled Fourier amplitudes summed in each band."""
    amplitude = np.abs(np.fft.rfft(series - series.mean(axis=0, dtype=float), axis=0))
    frequencies = np.fft.rfftfreq(len(series)) / tr
    band_masks = [(low <= frequencies) & (frequencies <= high) for low, high in ALFF_BANDS_HZ]
    return {"amplitude": amplitude.T @ np.stack(band_masks, axis=-1)}


def compute_alff(scans: Scans) -> Tensor:
    """Compute the ALFF (scans × ROIs × bands), min-max scaled over the ROIs of each scan."""
    amplitude = compute_per_scan(
        compute_band_amplitudes, scans, reads="series", scan_args=scans.tr.tolist()
    )["amplitude"]
    amplitude -= amplitude.amin(1, keepdim=True)
    return amplitude / amplitude.amax(1, keepdim=True).clamp(min=1e-30)


def _make_two_layer_mlp(in_features: int, width: int, bias: bool = True) -> Sequential:
    return Sequential(
        make_glorot_linear(in_features, width), nn.ReLU(), make_glorot_linear(width, width, bias)
    )


class GINEncoder(BaseLayer):
    """Two edge-weighted GIN layers, with L2-normalized node embeddings."""

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        # The batch normalization that follows would cancel a final bias.
        self.updates = nn.ModuleList(
            _make_two_layer_mlp(size, width, bias=False) for size in (in_features, width)
        )
        self.norms = nn.ModuleList([NodeBatchNorm(width), NodeBatchNorm(width)])

    @override
    def forward(self, h: Tensor, edges: Tensor, rng: RandomGenerator) -> Tensor:
        for depth, (update, norm) in enumerate(zip(self.updates, self.norms, strict=True)):
            # The input of the second layer is already non-negative.
            messages = h.relu() if depth == 0 else h
            h = norm(update(h + edges @ messages))
            if depth == 0:
                h = h.relu()
            if self.training:
                h = rng.apply_dropout(h, DROPOUT_RATE)
        return normalize_vectors(h)


class Augmenter(BaseLayer):
    """The adversary, which predicts the logit of keeping each edge."""

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.encoder = GINEncoder(in_features, width)
        self.hidden = make_glorot_linear(2 * width, EDGE_MLP_WIDTH)
        self.output = make_glorot_linear(EDGE_MLP_WIDTH, 1)

    def forward(self, x: Tensor, edges: Tensor, rng: RandomGenerator) -> Tensor:
        """Return a logit for each ordered pair of nodes."""
        h = self.encoder(x, edges, rng)
        sender_weight, receiver_weight = self.hidden.weight.chunk(2, dim=1)
        sender = functional.linear(h, sender_weight)
        receiver = functional.linear(h, receiver_weight, self.hidden.bias)
        return compute_pair_scores(receiver, sender, self.output.weight[0]) + self.output.bias


def compute_batch_info_nce(z: Tensor, z_augmented: Tensor) -> Tensor:
    """Compute the symmetric InfoNCE loss within a batch.

    The denominator excludes the positive pair, so the loss can be negative.
    """
    cosines = promote_to_float32(normalize_vectors(z) @ normalize_vectors(z_augmented).T)
    similarity = cosines / BATCH_TEMPERATURE
    negatives = mask_diagonal(similarity, -torch.inf)
    log_denominator = (negatives.logsumexp(0) + negatives.logsumexp(1)) / 2
    return log_denominator.mean() - similarity.diagonal().mean()


class AGCLNetwork(BaseNetwork):
    """The encoder and the augmenter, which are optimized alternately."""

    queue: Tensor
    queue_mask: Tensor

    def __init__(self, method: AGCL, in_features: int) -> None:
        super().__init__()
        self.method, width = method, method.width
        self.encoder = GINEncoder(in_features, width)
        self.projector = _make_two_layer_mlp(width, width)
        self.augmenter = Augmenter(in_features, width)
        self.register_buffer("queue", torch.zeros(QUEUE_SIZE, width), persistent=False)
        self.register_buffer(
            "queue_mask", torch.zeros(QUEUE_SIZE, dtype=torch.bool), persistent=False
        )

    def encode_graphs(self, x: Tensor, edges: Tensor) -> Tensor:
        """Return sum-pooled embeddings of shape graphs × width."""
        return self.encoder(x, edges, self.rng).sum(1)

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        return self.encode_graphs(batch["x"], batch["edges"])

    def sample_gates(self, logits: Tensor) -> Tensor:
        """Sample a gate in (0, 1) for each edge from the relaxed Bernoulli distribution."""
        return (logits + self.rng.sample_uniform(*logits.shape).logit_(LOGIT_EPSILON)).sigmoid()

    def compute_projections(self, batch: Batch, gates: Tensor) -> tuple[Tensor, Tensor]:
        """Project the original graphs and those with gated edges, each to graphs × width."""
        x, edges = batch["x"], batch["edges"]
        gated_edges = edges * gates.to(edges.dtype)
        return (
            self.projector(self.encode_graphs(x, edges)),
            self.projector(self.encode_graphs(x, gated_edges)),
        )

    @torch.no_grad()
    def enqueue_projections(self, z: Tensor) -> None:
        """Append the normalized projections `z` to the memory queue, and evict the oldest."""
        entries = promote_to_float32(normalize_vectors(z))
        self.queue.copy_(torch.cat([self.queue, entries])[-QUEUE_SIZE:])
        mask = torch.cat([self.queue_mask, self.queue_mask.new_ones(len(z))])
        self.queue_mask.copy_(mask[-QUEUE_SIZE:])

    def compute_contrastive_loss(self, z: Tensor, z_augmented: Tensor) -> Tensor:
        """Compute the InfoNCE loss within the batch plus the weighted loss against the queue."""
        anchors = normalize_vectors(z)
        negatives = promote_to_float32(anchors @ self.queue.T)
        negatives = negatives.masked_fill(~self.queue_mask, -torch.inf)
        positives = promote_to_float32(anchors * normalize_vectors(z_augmented)).sum(1)
        memory_loss = (negatives / MEMORY_TEMPERATURE).logsumexp(1) - positives / MEMORY_TEMPERATURE
        batch_loss = compute_batch_info_nce(z, z_augmented)
        return batch_loss + self.method.memory_weight * memory_loss.mean()

    def compute_augmenter_loss(self, batch: Batch) -> Tensor:
        """Compute the edge-drop penalty minus the contrastive loss."""
        self.encoder.eval()
        gates = self.sample_gates(self.augmenter(batch["x"], batch["edges"], self.rng))
        z, z_augmented = self.compute_projections(batch, gates)
        self.enqueue_projections(z_augmented)
        edge_mask = promote_to_float32(batch["edges"].sign())
        drop_ratio = ((1 - gates) * edge_mask).sum((1, 2)) / edge_mask.sum((1, 2)).clamp(min=1)
        penalty = self.method.drop_weight * drop_ratio.mean()
        return penalty - self.compute_contrastive_loss(z, z_augmented)

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            gates = self.sample_gates(self.augmenter.eval()(batch["x"], batch["edges"], self.rng))
        return self.compute_contrastive_loss(*self.compute_projections(batch, gates))

    @override
    def get_objectives(self) -> list[Objective]:
        encoder_parameters = [*self.encoder.parameters(), *self.projector.parameters()]
        return [
            (self.augmenter.parameters(), self.compute_augmenter_loss),
            (encoder_parameters, self.compute_loss),
        ]


class AGCL(BaseGraphEncoder):
    """Adversarial graph contrastive learning (Zhang et al., 2023)."""

    name, title = "a-gcl", "A-GCL"
    citation = (
        "Zhang et al., A-GCL: Adversarial graph contrastive learning for fMRI analysis to "
        "diagnose neurodevelopmental disorders, Medical Image Analysis 90, 2023"
    )
    departures = (
        "ALFF is computed from ROI time series instead of voxels. If the TR is unknown, the node "
        "features are rows of the correlation matrix, and the result is marked accordingly.",
        "The ALFF of each band is min-max scaled over the ROIs of a scan.",
        "Edges are the positive correlations. They keep their weights in the augmented graph and "
        "at evaluation, and the encoder minimises the memory-bank loss; the original code differs "
        "in all three respects.",
        "Only filled memory-bank entries are used, no minibatch is dropped, and the classifier is "
        "the shared linear probe instead of an SVM.",
    )

    node_features = setting(
        "alff",
        "node features: the ROI's ALFF or its row of correlations",
        choices=["alff", "correlations"],
    )
    drop_weight = setting(2.0, "weight of the augmenter's penalty for dropping edges", low=0)
    memory_weight = setting(0.4, "weight of the memory-bank contrastive loss", low=0)
    width = setting(32, "embedding dimension", low=2, high=8192)
    rate = 5e-4

    reduced = {"tr": {"node_features": "correlations"}, "series": {"node_features": "correlations"}}
    space = {
        "drop_weight": [0.5, 2.0, 5.0],
        "memory_weight": [0.0, 0.4],
        "width": [32, 64],
        "node_features": ["alff", "correlations"],
    }

    @property
    @override
    def needs(self) -> set[str]:
        return {"tr"} if self.node_features == "alff" else set()

    @property
    @override
    def reads(self) -> InputType:
        return "series" if self.node_features == "alff" else "connectivity"

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        inputs = compute_per_scan(
            build_positive_graph, scans, reads="connectivity", device=self.device
        )
        if self.node_features == "alff":
            inputs["x"] = compute_alff(scans).to(self.device)
        return inputs

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return AGCLNetwork(self, len(ALFF_BANDS_HZ) if self.node_features == "alff" else roi_count)
