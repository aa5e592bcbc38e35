"""BrainGNN: ROI-aware graph convolutions with top-k pooling."""

import math
from fractions import Fraction
from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.cache import InputType
from bench.methods.features.graphs import (
    check_semidefinite,
    covariance_to_correlation,
    estimate_ledoit_wolf,
    fisher_transform,
    standardize_signals,
    threshold_edges,
)
from bench.methods.nn.base import BaseSupervisedMethod
from bench.methods.nn.classifier import BaseClassifier
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import BaseLayer, Linear, gather_rows
from bench.methods.nn.precision import FLOAT32_BYTES, promote_to_float32
from bench.methods.nn.training import BaseNetwork, Batch

WIDTH, BASIS_COUNT = 32, 8
SPARSE_EDGE_DENSITY = 0.1
FIXED_SHRINKAGE = 0.1
COVARIANCE_TOLERANCE = 1e-12
DROPOUT_RATE = 0.5
LR_STAGE_COUNT = 5  # the learning rate is halved between stages
LOG_EPSILON = 1e-10


def compute_attention(edges: Tensor) -> Tensor:
    """Compute the softmax of the edge weights over each node's neighbours and its self-loop."""
    adjacency = edges.clone()
    adjacency.diagonal(dim1=-2, dim2=-1).fill_(1)
    return adjacency.masked_fill_(adjacency == 0, -math.inf).softmax(-1)


def build_partial_correlation_graph(
    scan: Array, is_complete: bool, estimator: str
) -> dict[str, Array]:
    """Return the features `x`, the first layer's `attention`, and `adjacency` with self-loops.

    All are ROIs × ROIs. `scan` is a time series if `estimator` is "ledoit-wolf", and otherwise a
    correlation matrix.
    """
    if estimator == "ledoit-wolf":
        covariance = estimate_ledoit_wolf(standardize_signals(scan))
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(scan)
        check_semidefinite(eigenvalues[0], len(scan))
        shrunk = (1 - FIXED_SHRINKAGE) * eigenvalues.clip(0) + FIXED_SHRINKAGE
        covariance = (eigenvectors * shrunk) @ eigenvectors.T
        covariance[np.abs(covariance) < COVARIANCE_TOLERANCE] = 0  # a constant ROI stays isolated
    partial = -covariance_to_correlation(np.linalg.inv(covariance + 1e-9 * np.eye(len(covariance))))
    if not is_complete:
        partial = threshold_edges(partial, SPARSE_EDGE_DENSITY)
    edges = np.abs(fisher_transform(partial))
    return {
        "x": fisher_transform(covariance_to_correlation(covariance)),
        "attention": compute_attention(torch.from_numpy(edges)).numpy(),
        "adjacency": edges + np.eye(len(edges)),
    }


class RoiAwareConv(BaseLayer):
    """Graph convolution with a weight matrix per ROI, a linear combination of shared bases."""

    def __init__(self, roi_count: int, in_features: int) -> None:
        super().__init__()
        self.membership = nn.Parameter(
            Linear(roi_count, BASIS_COUNT, bias=False).weight.T.contiguous()
        )
        self.bases = Linear(BASIS_COUNT, in_features * WIDTH)
        bound = in_features**-0.5
        self.bias = nn.Parameter(torch.empty(WIDTH).uniform_(-bound, bound))

    def compute_weights(self) -> Tensor:
        """Return the weight matrices, of shape ROIs × input features × output features."""
        return self.bases(self.membership.relu()).view(len(self.membership), -1, WIDTH)

    def forward(self, x: Tensor, attention: Tensor, roi_indices: Tensor | None = None) -> Tensor:
        """Propagate `x`. `roi_indices` gives each node's ROI; None means all ROIs in order."""
        if roi_indices is not None:
            padded = x.new_zeros(len(x), len(self.membership), x.shape[-1])
            x = padded.scatter(1, roi_indices[..., None].expand_as(x), x)
        messages = (x.transpose(0, 1) @ self.compute_weights()).transpose(0, 1)
        if roi_indices is not None:
            messages = gather_rows(messages, roi_indices)
        return attention @ messages + self.bias


def compute_top_k_loss(scores: Tensor, ratio: float) -> Tensor:
    """Compute the TPK loss, which pushes top `scores` (graphs × nodes) to 1 and bottom to 0."""
    count = max(1, int(scores.shape[1] * min(ratio, 1 - ratio)))
    sorted_scores = scores.sort(dim=1).values
    top, bottom = sorted_scores[:, -count:], sorted_scores[:, :count]
    return -(top + LOG_EPSILON).log().mean() - (1 - bottom + LOG_EPSILON).log().mean()


def compute_consistency_loss(scores: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Compute the GLC loss: the summed within-class variances of `scores` (scans × ROIs)."""
    one_hot = labels == torch.arange(class_count, device=labels.device)[:, None]
    one_hot = one_hot[..., None].to(scores.dtype)
    weights = one_hot / one_hot.sum(1, keepdim=True).clamp(min=1)
    return (weights * (scores - (weights * scores).sum(1, keepdim=True)).square()).sum()


class BrainGNNNetwork(BaseClassifier):
    """Two blocks of ROI-aware convolution and top-k pooling, and an MLP head."""

    def __init__(self, method: BrainGNN, roi_count: int) -> None:
        super().__init__()
        self.method = method
        self.first, self.second = RoiAwareConv(roi_count, roi_count), RoiAwareConv(roi_count, WIDTH)
        self.directions = nn.Parameter(torch.empty(2, WIDTH).uniform_(-1, 1).div_(WIDTH**0.5))
        self.head = nn.ModuleList(
            nn.Sequential(Linear(in_features, width), nn.ReLU(), nn.BatchNorm1d(width))
            for in_features, width in ((4 * WIDTH, 32), (32, 512))
        )
        self.output = Linear(512, method.target.outputs)

    def pool_nodes(self, h: Tensor, level: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features and indices of the top-k nodes, and the scores of all nodes."""
        projection = (
            promote_to_float32(h) * functional.normalize(self.directions[level], dim=0)
        ).sum(-1)
        values, indices = projection.topk(math.ceil(self.method.ratio * h.shape[1]), sorted=False)
        return gather_rows(h, indices) * values.sigmoid()[..., None], indices, projection.sigmoid()

    def forward(
        self, batch: Batch, roi_indices: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, and the node scores of the first and second pooling layers."""
        h1, indices, first_scores = self.pool_nodes(
            self.first(batch["x"], batch["attention"], roi_indices), 0
        )
        adjacency = gather_rows(batch["adjacency"], indices)
        adjacency = adjacency.gather(2, indices[:, None].expand(-1, indices.shape[1], -1))
        pooled_rois = indices if roi_indices is None else roi_indices.gather(1, indices)
        h2, _, second_scores = self.pool_nodes(
            self.second(h1, compute_attention(adjacency @ adjacency), pooled_rois), 1
        )
        readout = torch.cat([part for h in (h1, h2) for part in (h.amax(1), h.mean(1))], dim=1)
        return self.apply_head(readout), first_scores, second_scores

    def apply_head(self, h: Tensor) -> Tensor:
        """Map the graph-level readout `h` to logits."""
        for block in self.head:
            h = self.apply_dropout(block(h), DROPOUT_RATE)
        return self.output(h)

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        return self.forward(batch)[0]

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        return self.compute_objective(*self.forward(batch), batch["labels"], batch.scan_weights)

    def compute_objective(
        self,
        logits: Tensor,
        first_scores: Tensor,
        second_scores: Tensor,
        labels: Tensor,
        scan_weights: Tensor | None = None,
    ) -> Tensor:
        """Compute the task loss plus the weighted TPK and GLC regularisers."""
        method = self.method
        task_loss = self.task.compute_loss(logits, labels, scan_weights)
        top_k_losses = [compute_top_k_loss(s, method.ratio) for s in (first_scores, second_scores)]
        return (
            task_loss
            + method.tpk * (top_k_losses[0] + top_k_losses[1])
            + method.glc
            * compute_consistency_loss(first_scores, *self.task.discretize_labels(labels))
        )

    @override
    def compute_lr_factor(self, progress: Fraction) -> float:
        return 0.5 ** int(LR_STAGE_COUNT * progress)


class BrainGNN(BaseSupervisedMethod):
    """Interpretable brain graph neural network (Li et al., 2021)."""

    name, title = "braingnn", "BrainGNN"
    citation = (
        "Li et al., BrainGNN: Interpretable Brain Graph Neural Network for fMRI Analysis, "
        "Medical Image Analysis 74, 2021"
    )
    departures = (
        "Both regularisers use the scores of all nodes, in ROI order and after one sigmoid. The "
        "original code uses the sorted scores of the selected nodes, after a second sigmoid.",
        "The unit-norm penalty, whose weight is 0 in the original, is omitted.",
        "With a validation set, the epoch with the lowest validation cross-entropy is selected. "
        "The original includes the regularisers, and selects only after the fifth epoch.",
        "For regression, the group-level consistency loss splits subjects at the target's mean.",
    )

    ratio = setting(0.5, "fraction of nodes kept by each pooling layer", low=0.01, high=0.99)
    tpk = setting(0.1, "weight of the top-k pooling loss", low=0)
    glc = setting(0.1, "weight of the group-level consistency loss", low=0)
    edges = setting(
        "complete", "partial correlations kept as edges", choices=["complete", "top-tenth"]
    )
    covariance = setting(
        "ledoit-wolf",
        "covariance shrinkage; fixed shrinks by 0.1 and needs no time series",
        choices=["ledoit-wolf", "fixed"],
        formerly="ledoit-wolf",
    )
    batch_size = 100
    rate = 0.01
    weight_decay = 5e-3

    reduced = {"series": {"covariance": "fixed"}}
    space = {
        "rate": [1e-2, 1e-3],
        "ratio": [0.3, 0.5],
        "glc": [0.0, 0.1],
        "edges": ["complete", "top-tenth"],
    }

    @property
    @override
    def reads(self) -> InputType:
        return "series" if self.covariance == "ledoit-wolf" else "connectivity"

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        return compute_per_scan(
            build_partial_correlation_graph,
            scans,
            self.edges == "complete",
            self.covariance,
            reads=self.reads,
            device=self.device,
        )

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        return 3 * FLOAT32_BYTES * roi_count**2

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BrainGNNNetwork(self, roi_count)
