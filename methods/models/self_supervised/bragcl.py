"""BraGCL: contrastive learning with importance-guided augmentation and hard-negative weighting."""

from collections.abc import Hashable
from fractions import Fraction
from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.cache import InputType
from bench.methods.nn.base import BaseGraphEncoder
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import (
    GraphConv,
    NodeBatchNorm,
    make_mlp,
    mask_diagonal,
    normalize_adjacency,
)
from bench.methods.nn.precision import promote_to_float32
from bench.methods.nn.random import compute_mask_threshold
from bench.methods.nn.readout import normalize_vectors
from bench.methods.nn.training import BaseNetwork, Batch

WIDTH = 256
SIMILAR_GRAPH_COUNT = 4
ABSTENTION_REWARD = 1.5
KMEANS_ITERATION_COUNT = 5
ABSTENTION_INDEX = 2  # the abstainer's last output; the first two are the clusters
WARM_UP_EDGE_DROP_RATE, WARM_UP_FEATURE_MASK_RATE = 0.2, 0.3
ABSTENTION_START, GUIDED_START = Fraction(19, 100), Fraction(29, 100)  # fractions of the epochs
LR_STAGE_COUNT = 10  # the learning rate is halved between stages


def build_knn_graph(correlations: Array, k: int, positive_only: bool) -> dict[str, Array]:
    """Connect each ROI to the `k` − 1 others that correlate most with it.

    Return the symmetric binary `edges`, and the same matrix with self-loops as the features `x`.
    """
    similarity = np.where(np.eye(len(correlations), dtype=bool), -np.inf, correlations)
    selected = np.zeros(similarity.shape, dtype=bool)
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, : k - 1]
    np.put_along_axis(selected, nearest, True, axis=1)
    selected &= similarity > (0 if positive_only else -np.inf)
    edges = (selected | selected.T).astype(float)
    return {"edges": edges, "x": edges + np.eye(len(edges))}


def compute_importance(scores: Tensor, mask: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Min-max scale `scores` along the last axis, over the entries where `mask` is 1.

    Also return which scores exceed the mean by more than `threshold` standard deviations.
    """
    is_valid = mask > 0
    low = torch.where(is_valid, scores, torch.inf).amin(-1, keepdim=True)
    high = torch.where(is_valid, scores, -torch.inf).amax(-1, keepdim=True)
    scaled = ((scores - low) / (high - low).clamp(min=1e-12)).nan_to_num_(0, 0, 0).mul_(mask)
    count = mask.sum(-1, keepdim=True).clamp(min=1)
    mean = scaled.sum(-1, keepdim=True) / count
    variance = (scaled.square().sum(-1, keepdim=True) / count - mean**2).clamp(min=0)
    return scaled, scaled > mean + threshold * variance.sqrt()


def compute_weighted_info_nce(z1: Tensor, z2: Tensor, weights: Tensor, tau: float) -> Tensor:
    """Compute InfoNCE of two views (graphs × width), with graphs × graphs negative `weights`."""
    cosines = promote_to_float32(normalize_vectors(z1) @ normalize_vectors(z2).T)
    similarity = (cosines / tau).exp()
    positive, negative_weights = similarity.diagonal(), mask_diagonal(weights)
    ratios = [
        positive / (positive + (negative_weights * s).sum(1)) for s in (similarity, similarity.T)
    ]
    return -(torch.add(*ratios) / 2).log().mean()


class BraGCLNetwork(BaseNetwork):
    """GCN encoder, projection head, and an abstention network that identifies hard negatives.

    The two warm-up phases, "clusters" and "abstention", use random views and train the abstention
    network. The "guided" phase uses importance-guided views.
    """

    def __init__(self, method: BraGCL, roi_count: int) -> None:
        super().__init__()
        self.method, self.phase = method, "clusters"
        self.convolutions = nn.ModuleList([GraphConv(roi_count, WIDTH), GraphConv(WIDTH, WIDTH)])
        self.norms = nn.ModuleList([NodeBatchNorm(WIDTH), NodeBatchNorm(WIDTH)])
        self.projector = make_mlp(2 * WIDTH, WIDTH, WIDTH, activation=nn.ELU())
        self.abstainer = make_mlp(WIDTH, 128, 32, 3, activation=nn.LeakyReLU(0.2))

    @override
    def begin_epoch(self, progress: Fraction) -> Hashable:
        if progress < ABSTENTION_START:
            self.phase = "clusters"
        elif progress < GUIDED_START:
            self.phase = "abstention"
        else:
            self.phase = "guided"
        return self.phase

    @override
    def compute_lr_factor(self, progress: Fraction) -> float:
        return 0.5 ** int(LR_STAGE_COUNT * progress)

    def compute_layer_outputs(self, x: Tensor, edges: Tensor) -> list[Tensor]:
        """Return the outputs of both encoder layers, each graphs × nodes × width."""
        adjacency, outputs = normalize_adjacency(edges), [x]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            outputs.append(norm(convolution(outputs[-1], adjacency).relu()))
        return outputs[1:]

    def encode_graphs(self, x: Tensor, edges: Tensor) -> Tensor:
        """Concatenate the sum-pooled outputs of both layers."""
        return torch.cat([h.sum(1) for h in self.compute_layer_outputs(x, edges)], dim=1)

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        return self.encode_graphs(batch["x"], batch["edges"])

    @staticmethod
    def score_nodes(h: Tensor) -> Tensor:
        """Project each node embedding in `h` onto the mean direction of the nearest graphs."""
        pooled = promote_to_float32(h.mean(1))
        distances = mask_diagonal((pooled[:, None] - pooled).square().sum(-1), torch.inf)
        nearest = distances.topk(min(SIMILAR_GRAPH_COUNT, len(pooled) - 1), largest=False).indices
        return promote_to_float32(h @ normalize_vectors(pooled[nearest].sum(1))[..., None])[..., 0]

    @torch.no_grad()
    def sample_guided_views(self, x: Tensor, edges: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return two (features, edges) views that share only the important nodes and edges."""
        method = self.method
        if method.scoring_statistics == "running":
            self.norms.eval()
        scores = self.score_nodes(torch.add(*self.compute_layer_outputs(x, edges)))
        self.norms.train(self.training)
        node_scores, is_key_node = compute_importance(
            scores, torch.ones_like(scores), method.node_threshold
        )
        pair_sums = (node_scores[:, :, None] + node_scores[:, None]).flatten(1)
        edge_mask = promote_to_float32(edges).flatten(1)
        edge_scores, is_key_edge = compute_importance(pair_sums, edge_mask, method.edge_threshold)
        feature_views = self._split_entries(x, node_scores[..., None], is_key_node[..., None])
        edge_views = self._split_entries(
            edges, edge_scores.view_as(edges), is_key_edge.view_as(edges)
        )
        return list(zip(feature_views, edge_views, strict=True))

    def _split_entries(
        self, values: Tensor, probability: Tensor, is_key: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Assign an entry to view 1 with `probability`, else to view 2, and to both if `is_key`."""
        threshold = compute_mask_threshold(probability)
        second_mask = self.rng.sample_float_mask(values.shape, threshold, values.dtype)
        key_mask = is_key.to(values.dtype)
        return values * key_mask.maximum(1 - second_mask), values * key_mask.maximum(second_mask)

    @torch.no_grad()
    def compute_pseudo_labels(self, anchors: Tensor, samples: Tensor) -> Tensor:
        """Run 2-means on `samples` from each anchor.

        The result is anchors × samples, and is 1 where a sample is outside the anchor's cluster.
        """
        distances = (anchors[:, None] - samples).square().sum(-1)
        # Dividing by exponential draws samples the second centre in proportion to `distances`.
        keys = distances / -self.rng.sample_uniform(*distances.shape).clamp(min=1e-12).log()
        centres = torch.stack([anchors, samples[keys.argmax(1)]], dim=1)
        for _ in range(KMEANS_ITERATION_COUNT):
            products = 2 * promote_to_float32(centres @ samples.T)
            similarity = products - centres.square().sum(-1, keepdim=True)
            labels = (similarity[:, 1] > similarity[:, 0]).to(samples.dtype)
            one_hot = torch.stack([1 - labels, labels], dim=1)
            sizes = one_hot.sum(-1, keepdim=True)
            centres = torch.where(sizes > 0, one_hot @ samples / sizes.clamp(min=1), centres)
        return labels

    def compute_negative_weights(self, z: Tensor) -> Tensor:
        """Weight the negatives by their abstention probability (graphs × graphs, with mean 1)."""
        with torch.no_grad():
            uncertainty = promote_to_float32(self.abstainer(z)).log_softmax(-1)[:, ABSTENTION_INDEX]
            return (uncertainty.softmax(0) * len(uncertainty)).expand(len(uncertainty), -1)

    def compute_abstention_loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Compute the pseudo-label loss, in which abstaining earns a reduced reward in phase 2."""
        labels = self.compute_pseudo_labels(promote_to_float32(z1), promote_to_float32(z2)).mean(0)
        logits = promote_to_float32(self.abstainer(z2))
        if self.phase == "clusters":
            log_likelihood = logits[:, :ABSTENTION_INDEX].log_softmax(-1)
        else:
            p = logits.softmax(-1)
            reward = p[:, :ABSTENTION_INDEX] + p[:, ABSTENTION_INDEX:] / ABSTENTION_REWARD
            log_likelihood = (reward + 1e-12).log()
        return -torch.lerp(log_likelihood[:, 0], log_likelihood[:, 1], labels).mean()

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        x, edges = batch["x"], batch["edges"]
        if self.phase == "guided":
            views = self.sample_guided_views(x, edges)
        else:
            views = [
                (
                    self.rng.mask_columns(x, WARM_UP_FEATURE_MASK_RATE),
                    self.rng.drop_edges(edges, WARM_UP_EDGE_DROP_RATE),
                )
                for _ in range(2)
            ]
        return self.compute_objective(
            *(self.projector(self.encode_graphs(*view)) for view in views)
        )

    def compute_objective(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Compute the loss of the current phase from the projections of both views."""
        loss = compute_weighted_info_nce(z1, z2, self.compute_negative_weights(z2), self.method.tau)
        if self.phase == "guided":
            return loss
        abstention_loss = self.compute_abstention_loss(z1.detach(), z2.detach())
        # Adds a gradient but no value, so that the loss curve shows the contrastive loss only.
        return loss + (abstention_loss - abstention_loss.detach())


class BraGCL(BaseGraphEncoder):
    """Interpretable brain graph contrastive learning (Luo et al., 2024)."""

    name, title = "bragcl", "BraGCL"
    citation = (
        "Luo et al., An Interpretable Brain Graph Contrastive Learning Framework for Brain "
        "Disorder Analysis, WSDM 2024"
    )
    departures = (
        "The abstention network takes one gradient step per minibatch on the pseudo-labels of all "
        "anchors, instead of ten passes per anchor. A negative's weight is therefore the same for "
        "every anchor.",
        "The abstention reward is 1.5; with the original's value of 1, always abstaining is "
        "optimal.",
        "Importance is scaled within each graph, and the warm-up drops 20% of the edges, whereas "
        "the original code keeps 20%.",
        "Gradients are reset at every step, and the classifier is the shared linear probe.",
        "Importance is computed with the running statistics of batch normalisation. The original "
        "uses the minibatch statistics, and updates the running ones: `scoring_statistics=batch`.",
        "Only positively correlated ROIs can be neighbours, so a constant ROI has none. The "
        "original allows any sign: `positive_neighbours=false`.",
    )

    neighbours = setting(5, "nearest neighbours of each ROI, including itself", low=2)
    edge_threshold = setting(1.0, "importance threshold for edges, in SDs above the mean")
    node_threshold = setting(2.0, "importance threshold for nodes, in SDs above the mean")
    tau = setting(0.4, "temperature of the contrastive loss", low=0.03)
    scoring_statistics = setting(
        "running",
        "batch normalisation statistics used to compute importance",
        choices=["running", "batch"],
        formerly="running",
    )
    positive_neighbours = setting(True, "connect only positively correlated ROIs", formerly=True)
    weight_decay = 1e-5

    space = {
        "neighbours": [5, 10, 20],
        "edge_threshold": [0.0, 1.0],
        "node_threshold": [0.0, 2.0],
        "tau": [0.2, 0.4],
    }

    @property
    @override
    def reads(self) -> InputType:
        return "connectivity"

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        return compute_per_scan(
            build_knn_graph,
            scans,
            self.neighbours,
            self.positive_neighbours,
            reads=self.reads,
            device=self.device,
        )

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BraGCLNetwork(self, roi_count)
