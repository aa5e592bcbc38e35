"""Brain Network Transformer: self-attention over ROIs with an orthonormal clustering readout."""

from typing import override

from torch import Tensor, nn
from torch.nn import functional

from bench.methods.base import setting
from bench.methods.nn.activations import apply_masked_relu
from bench.methods.nn.clusters import CLUSTERS_HELP, UNIT_CENTRES_DEPARTURE, BaseClusterClassifier
from bench.methods.nn.connectome import BaseConnectomeMethod
from bench.methods.nn.layers import (
    BaseLayer,
    LayerNorm,
    Linear,
    Sequential,
    make_glorot_linear,
)
from bench.methods.nn.random import RandomGenerator
from bench.methods.nn.training import BaseNetwork, Batch

MAX_HEAD_COUNT = 4
FEED_FORWARD_WIDTH = 1024
DROPOUT_RATE = 0.1


class TransformerLayer(BaseLayer):
    """Post-norm transformer encoder layer, as torch's but with dropout from the fit's generator."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head_count = max(count for count in range(1, MAX_HEAD_COUNT + 1) if width % count == 0)
        self.projections, self.merge = make_glorot_linear(width, 3 * width), Linear(width, width)
        self.expand = Linear(width, FEED_FORWARD_WIDTH)
        self.contract = Linear(FEED_FORWARD_WIDTH, width)
        self.norm, self.last_norm = (Sequential(LayerNorm(width)) for _ in range(2))

    def forward(self, x: Tensor, rng: RandomGenerator) -> Tensor:
        """Transform `x` (graphs × ROIs × width) to a tensor of the same shape."""
        drop_rate = DROPOUT_RATE if self.training else 0.0
        x = self.norm(x + rng.apply_dropout(self._apply_attention(x, rng, drop_rate), drop_rate))
        return self.last_norm(
            x + rng.apply_dropout(self._apply_feed_forward(x, rng, drop_rate), drop_rate)
        )

    def _apply_attention(self, x: Tensor, rng: RandomGenerator, drop_rate: float) -> Tensor:
        projected = self.projections(x).unflatten(-1, (3, self.head_count, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # graphs × heads × ROIs × head width
        attention = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1, dtype=query.dtype)
        attended = rng.apply_dropout(attention, drop_rate) @ value
        return self.merge(attended.transpose(1, 2).flatten(2))

    def _apply_feed_forward(self, x: Tensor, rng: RandomGenerator, drop_rate: float) -> Tensor:
        hidden = self.expand(x)
        if not drop_rate:
            return self.contract(hidden.relu_())
        # Dropout rescales the next layer's weights, which are far fewer than the activations.
        hidden = apply_masked_relu(hidden, rng.sample_mask(hidden.shape, drop_rate))
        return functional.linear(hidden, self.contract.weight / (1 - drop_rate), self.contract.bias)


class BNTNetwork(BaseClusterClassifier):
    """Two transformer layers on tokens of length `width`, and the clustering readout."""

    def __init__(self, method: BNT, roi_count: int, width: int) -> None:
        super().__init__()
        self.use_mixup = method.mixup
        self.layers = nn.ModuleList([TransformerLayer(width), TransformerLayer(width)])
        self.add_readout(roi_count, width, method.clusters, method.target.outputs)

    def compute_tokens(self, batch: Batch) -> Tensor:
        """Return the transformer's input, of shape graphs × ROIs × width."""
        return batch["r"]

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        x = self.compute_tokens(batch)
        for layer in self.layers:
            x = layer(x, self.rng)
        return self.apply_readout(x)


class BNT(BaseConnectomeMethod):
    """Brain Network Transformer (Kan et al., 2022)."""

    name, title = "bnt", "BNT"
    citation = "Kan et al., Brain Network Transformer, NeurIPS 2022"
    departures = (
        UNIT_CENTRES_DEPARTURE,
        "The cosine learning-rate schedule is updated once per epoch instead of once per step.",
        "The numbers of attention heads and clusters are reduced to fit the number of ROIs.",
    )

    clusters = setting(100, CLUSTERS_HELP, low=1)
    space = {"clusters": [4, 10, 100], "mixup": [True, False]}

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BNTNetwork(self, roi_count, roi_count)
