"""GRACE (Zhu et al., 2020), the contrastive network underlying GCA and SpCo."""

from typing import override

from torch import Tensor, nn

from bench.methods.nn.layers import GraphConv, make_mlp, normalize_adjacency
from bench.methods.nn.losses import compute_node_info_nce
from bench.methods.nn.training import BaseNetwork, Batch


class BaseGraceNetwork(BaseNetwork):
    """Two graph convolutions and a projection head. Subclasses implement `sample_views`."""

    def __init__(
        self, in_features: int, width: int, temperature: float, activation: nn.Module
    ) -> None:
        super().__init__()
        self.temperature, self.activation = temperature, activation
        self.first, self.second = GraphConv(in_features, 2 * width), GraphConv(2 * width, width)
        self.projector = make_mlp(width, width, width, activation=nn.ELU())

    def sample_views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the augmented features and edges, each graphs × 2 views × nodes × columns."""
        raise NotImplementedError

    def encode_nodes(self, x: Tensor, edges: Tensor) -> Tensor:
        """Return node embeddings of shape … × nodes × width."""
        adjacency = normalize_adjacency(edges)
        for layer in (self.first, self.second):
            x = self.activation(layer(x, adjacency))
        return x

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        projections = self.projector(self.encode_nodes(*self.sample_views(batch)))
        return compute_node_info_nce(projections, self.temperature)

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        return self.encode_nodes(batch["x"], batch["edges"])
