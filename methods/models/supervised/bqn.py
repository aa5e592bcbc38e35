"""Brain Quadratic Network: Hadamard products of the correlation matrix, without message passing."""

from fractions import Fraction
from typing import override

from torch import Tensor, nn
from torch.nn import functional

from bench.methods.base import setting
from bench.methods.nn.clusters import CLUSTERS_HELP, UNIT_CENTRES_DEPARTURE, BaseClusterClassifier
from bench.methods.nn.connectome import BaseConnectomeMethod
from bench.methods.nn.layers import BaseLayer, Linear
from bench.methods.nn.training import BaseNetwork, Batch


class QuadraticLayer(BaseLayer):
    """The layer LeakyReLU(H ⊙ Linear(C) + Linear(H ⊙ H)), for correlations C."""

    def __init__(self, roi_count: int) -> None:
        super().__init__()
        self.gate, self.quadratic = Linear(roi_count, roi_count), Linear(roi_count, roi_count)

    def forward(self, h: Tensor, correlations: Tensor) -> Tensor:
        """Transform `h`. Both arguments and the result are graphs × ROIs × ROIs."""
        return functional.leaky_relu(self.quadratic(h * h).addcmul(h, self.gate(correlations)))


class BQNNetwork(BaseClusterClassifier):
    """Quadratic layers and the clustering readout, trained at a constant learning rate."""

    def __init__(self, method: BQN, roi_count: int) -> None:
        super().__init__()
        self.use_mixup, self.drop_rate = method.mixup, method.dropout
        self.layers = nn.ModuleList(QuadraticLayer(roi_count) for _ in range(method.layers))
        self.add_readout(roi_count, roi_count, method.clusters, method.target.outputs)

    @override
    def compute_lr_factor(self, progress: Fraction) -> float:
        return 1.0

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        h = correlations = batch["r"]
        for layer in self.layers:
            h = self.apply_dropout(layer(h, correlations), self.drop_rate)
        return self.apply_readout(h)


class BQN(BaseConnectomeMethod):
    """Brain Quadratic Network (Yang et al., 2025)."""

    name, title = "bqn", "BQN"
    citation = (
        "Yang et al., Do We Really Need Message Passing in Brain Network Modeling?, ICML 2025"
    )
    departures = (
        UNIT_CENTRES_DEPARTURE,
        "The number of clusters is at most the number of ROIs.",
    )

    layers = setting(3, "number of quadratic layers", low=1, high=16)
    clusters = setting(4, CLUSTERS_HELP, low=1)
    dropout = setting(0.1, "dropout rate", low=0, high=0.99)
    space = {"layers": [1, 2, 3], "clusters": [4, 16], "dropout": [0.1, 0.3]}

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BQNNetwork(self, roi_count)
