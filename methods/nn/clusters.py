"""The orthonormal clustering readout of Kan et al. (2022), which BNT, ALTER and BQN share."""

import torch
from torch import Tensor, nn

from bench.methods.nn.connectome import BaseConnectomeClassifier
from bench.methods.nn.layers import Linear, make_mlp

CLUSTER_WIDTH = 8
CLUSTERS_HELP = "number of orthonormal cluster centres"
UNIT_CENTRES_DEPARTURE = (
    "All cluster centres have unit norm; the original code leaves the first unnormalised."
)


class BaseClusterClassifier(BaseConnectomeClassifier):
    """Classifier that ends in a bottleneck MLP, soft clustering of the ROIs, and an MLP head."""

    centres: Tensor

    def add_readout(self, roi_count: int, width: int, max_clusters: int, output_count: int) -> None:
        """Create the readout's layers, for embeddings of shape `roi_count` × `width`."""
        cluster_count, size = min(max_clusters, roi_count), roi_count * width
        self.encoder = make_mlp(size, 32, 32, size, activation=nn.LeakyReLU())
        random_centres = nn.init.xavier_uniform_(torch.empty(width, cluster_count))
        self.register_buffer("centres", torch.linalg.qr(random_centres).Q.contiguous())
        self.reduce = nn.Sequential(Linear(width, CLUSTER_WIDTH), nn.LeakyReLU())
        self.head = make_mlp(
            CLUSTER_WIDTH * cluster_count, 256, 32, output_count, activation=nn.LeakyReLU()
        )

    def assign_clusters(self, z: Tensor) -> Tensor:
        """Return the soft cluster assignments, of shape graphs × ROIs × clusters."""
        return (z @ self.centres).square().softmax(-1)

    def apply_readout(self, x: Tensor) -> Tensor:
        """Map embeddings `x` (graphs × ROIs × width) to graphs × outputs."""
        z = self.encoder(x.flatten(1)).view_as(x)
        return self.head(self.reduce(self.assign_clusters(z).mT @ z).flatten(1))
