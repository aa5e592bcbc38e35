"""ALTER: the Brain Network Transformer with the return probabilities of random walks as inputs."""

import math
from itertools import accumulate, repeat
from typing import override

import torch
from torch import Tensor

from bench.methods.base import setting
from bench.methods.models.supervised.bnt import BNT, BNTNetwork
from bench.methods.nn.precision import promote_to_float32
from bench.methods.nn.training import BaseNetwork, Batch


def compute_return_probabilities(correlations: Tensor, walk_length: int) -> Tensor:
    """Compute (Pᵏ)ᵢᵢ for k < `walk_length`, of shape graphs × ROIs × `walk_length`.

    P is the positive part of `correlations` with rows that sum to 1, or to 0 for a constant ROI.
    The diagonal of PᵃᵐPᵇ needs no matrix product, so about 2√`walk_length` products suffice.
    """
    with torch.autocast(correlations.device.type, enabled=False):
        weights = promote_to_float32(correlations).relu()
        degrees = weights.sum(-1, keepdim=True)
        transition = weights / degrees.where(degrees > 0, 1)
        identity = torch.eye(weights.shape[-1], device=weights.device).expand_as(weights)
        period = math.ceil(math.sqrt(walk_length))
        *short_walks, leap = identity, *accumulate(repeat(transition, period), torch.matmul)
        leap_count = math.ceil(walk_length / period) - 1
        long_walks = [identity, *accumulate(repeat(leap, leap_count), torch.matmul)]
        columns = torch.stack([walk.mT for walk in short_walks], dim=2)
        diagonals = torch.stack(long_walks, dim=2) @ columns.mT  # graphs × ROIs × a × b
    return diagonals.flatten(2)[..., :walk_length].to(correlations.dtype)


class ALTERNetwork(BNTNetwork):
    """BNT on each ROI's correlations and return probabilities."""

    def __init__(self, method: ALTER, roi_count: int) -> None:
        super().__init__(method, roi_count, roi_count + method.walk_length)
        self.walk_length = method.walk_length

    @override
    def compute_tokens(self, batch: Batch) -> Tensor:
        correlations = batch["r"]  # after mixup, as in the original
        encodings = compute_return_probabilities(correlations, self.walk_length)
        return torch.cat([correlations, encodings], dim=-1)


class ALTER(BNT):
    """Adaptive long-range aware transformer (Yu et al., 2024)."""

    name, title = "alter", "ALTER"
    citation = "Yu et al., Long-range Brain Graph Transformer, NeurIPS 2024"

    walk_length = setting(32, "number of random-walk lengths in the encoding", low=1, high=1024)
    space = {"walk_length": [8, 16, 32], "clusters": [10, 100]}

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return ALTERNetwork(self, roi_count)
