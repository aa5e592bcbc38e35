"""BolT: a transformer over time points, with overlapping windows that each have a class token.

The original copies each window with its fringe, and projects every copy. Here each token is
projected once, neighbouring windows share their keys, and the last layer updates only the class
tokens, since nothing reads its other outputs.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import batched
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.models.supervised.meanmlp import standardize_series
from bench.methods.nn.base import BaseSupervisedMethod
from bench.methods.nn.classifier import BaseClassifier
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import BaseLayer, LayerNorm, Linear, gather_rows
from bench.methods.nn.precision import FLOAT32_BYTES, promote_to_float32
from bench.methods.nn.random import RandomGenerator
from bench.methods.nn.training import BaseNetwork, Batch

LAYER_COUNT = 4
HEAD_WIDTH = 20
STRIDE_FRACTION = Fraction(2, 5)  # of the window length
FRINGE_FACTOR = 2  # each layer widens the fringe by this multiple of the windows' overlap
BIAS_STD = 0.02
MAX_BLOCK_WINDOWS = 6  # those of a default crop; more would mostly compute masked scores
# The one-cycle schedule, as multiples of the initial learning rate.
WARM_UP_FRACTION, PEAK_LR_FACTOR, FINAL_LR_FACTOR = Fraction(3, 10), 2.0, 0.1


@dataclass(frozen=True)
class WindowLayout:
    """The geometry of a layer's windows, in time points."""

    length: int
    stride: int
    fringe: int  # on each side

    def get_span(self, first: int, last: int, margin: int = 0) -> tuple[int, int]:
        """Return the start and stop of the windows `first` to `last`, widened by `margin`."""
        return first * self.stride - margin, last * self.stride + self.length + margin


class _TokenChunks:
    """Projected tokens (scans × heads × tokens × width), split at every window boundary.

    The gradient of a slice has the size of the whole tensor, and that of a chunk does not.
    """

    def __init__(self, tokens: Tensor, window_count: int, layout: WindowLayout) -> None:
        self.size = math.gcd(layout.length, layout.stride)
        chunk_count = (tokens.shape[2] - window_count) // self.size
        chunks = tokens.split([1] * window_count + [self.size] * chunk_count, dim=2)
        self.class_tokens, self.time_chunks = chunks[:window_count], chunks[window_count:]

    def select(self, first: int, last: int, start: int, stop: int) -> tuple[Tensor, ...]:
        """Return the class tokens `first` to `last`, and the time points `start` to `stop`."""
        time_chunks = self.time_chunks[start // self.size : stop // self.size]
        return (*self.class_tokens[first : last + 1], *time_chunks)


class FusedWindowLayer(BaseLayer):
    """Pre-norm transformer layer in which each window attends to itself and to its fringe.

    Its tokens are the class token of each window, followed by the time points. A time point
    receives the mean output of the windows that contain it.
    """

    def __init__(self, method: BolT, width: int, layout: WindowLayout, is_last: bool) -> None:
        super().__init__()
        self.layout, self.is_last = layout, is_last
        self.head_count = head_count = min(method.heads, width)
        self.drop_rate = method.dropout
        inner_width, field_length = head_count * HEAD_WIDTH, layout.length + 2 * layout.fringe
        self.attention_norm, self.mlp_norm = LayerNorm(width), LayerNorm(width)
        self.query, self.value = Linear(width, inner_width), Linear(width, inner_width)
        self.key = Linear(width, inner_width, bias=False)  # the softmax would cancel a bias
        self.merge = Linear(inner_width, width)
        self.expand, self.contract = Linear(width, width), Linear(width, width)

        def make_bias(size: int) -> nn.Parameter:
            return nn.Parameter(BIAS_STD * torch.randn(head_count, size))

        # The attention biases of the class token's query, and of each query for the class token.
        self.class_query_bias = make_bias(field_length)
        self.class_key_bias = make_bias(1 if is_last else 1 + layout.length)
        if not is_last:
            self.lag_bias = make_bias(field_length + layout.length - 1)

    def forward(self, tokens: Tensor, window_count: int, rng: RandomGenerator) -> Tensor:
        """Transform `tokens` (scans × tokens × width). The last layer returns only class tokens."""
        drop_rate = self.drop_rate if self.training else 0.0
        attended = self._apply_attention(self.attention_norm(tokens), window_count, rng, drop_rate)
        updates = rng.apply_dropout(self.merge(attended), drop_rate)
        if self.is_last:
            tokens = tokens[:, :window_count] + updates
        else:
            tokens = tokens + self._build_fusion_matrix(tokens, window_count) @ updates
        hidden = functional.gelu(self.expand(self.mlp_norm(tokens)))
        return tokens + self.contract(rng.apply_dropout(hidden, drop_rate))

    def _apply_attention(
        self, tokens: Tensor, window_count: int, rng: RandomGenerator, drop_rate: float
    ) -> Tensor:
        """Return scans × queries × inner width, with the queries of one window after another."""
        layout, timepoint_count = self.layout, tokens.shape[1] - window_count

        def project(x: Tensor, weight: Tensor, bias: Tensor | None) -> _TokenChunks:
            heads = functional.linear(x, weight, bias).unflatten(-1, (self.head_count, -1))
            return _TokenChunks(heads.transpose(1, 2), window_count, layout)

        scale, query_tokens = HEAD_WIDTH**-0.5, tokens[:, :window_count] if self.is_last else tokens
        queries = project(query_tokens, scale * self.query.weight, scale * self.query.bias)
        keys = project(tokens, self.key.weight, None)
        values = project(tokens, self.value.weight, self.value.bias)
        outputs = []
        # A block of windows shares one set of keys, and the bias masks those outside each fringe.
        block_size = min(1 + layout.fringe // layout.stride, MAX_BLOCK_WINDOWS)
        for windows in batched(range(window_count), block_size, strict=False):
            start, stop = layout.get_span(windows[0], windows[-1], layout.fringe)
            start, stop = max(start, 0), min(stop, timepoint_count)
            key, value = (
                torch.cat(chunks.select(windows[0], windows[-1], start, stop), dim=2)
                for chunks in (keys, values)
            )
            query = torch.cat(
                [x for w in windows for x in queries.select(w, w, *layout.get_span(w, w))], dim=2
            )
            scores = (query @ key.mT).add_(self._build_bias(windows, start, stop).to(query.dtype))
            attention = rng.apply_dropout(scores.softmax(-1, dtype=query.dtype), drop_rate)
            outputs.append((attention @ value).transpose(1, 2))
        return torch.cat(outputs, dim=1).flatten(2)

    def _build_bias(self, windows: tuple[int, ...], start: int, stop: int) -> Tensor:
        """Return heads × queries × keys, with −∞ for the keys that a window does not attend to."""
        field_bias = self.class_query_bias[:, None]
        if not self.is_last:
            lags = self.lag_bias.unfold(1, field_bias.shape[-1], 1).flip(1)
            field_bias = torch.cat([field_bias, lags], dim=1)
        rows = []
        for index, window in enumerate(windows):
            field_start, field_stop = self.layout.get_span(window, window, self.layout.fringe)
            class_padding = (index, len(windows) - 1 - index)
            time_padding = (field_start - start, stop - field_stop)  # a negative value crops
            class_bias = functional.pad(
                self.class_key_bias[..., None], class_padding, value=-math.inf
            )
            time_bias = functional.pad(field_bias, time_padding, value=-math.inf)
            rows.append(torch.cat([class_bias, time_bias], dim=2))
        return torch.cat(rows, dim=1)

    def _build_fusion_matrix(self, tokens: Tensor, window_count: int) -> Tensor:
        """Return tokens × queries, which averages the outputs of each token's queries."""
        indices = torch.arange(tokens.shape[1], device=tokens.device)
        time_indices = indices[window_count:].unfold(0, self.layout.length, self.layout.stride)
        query_indices = torch.cat([indices[:window_count, None], time_indices], dim=1).flatten()
        is_member = (indices[:, None] == query_indices).to(tokens.dtype)
        return is_member / is_member.sum(1, keepdim=True)


class BolTNetwork(BaseClassifier):
    """Fused-window layers, and a linear head on the mean class token."""

    def __init__(self, method: BolT, roi_count: int, timepoint_count: int) -> None:
        super().__init__()
        self.crop_length = min(method.crop, max(timepoint_count, 1))  # matrices have none
        self.window_length = length = min(method.window, self.crop_length)
        self.stride = stride = max(1, int(STRIDE_FRACTION * length))
        self.consistency_weight = method.consistency_weight
        self.class_token = nn.Parameter(torch.randn(roi_count))
        self.layers = nn.ModuleList(
            FusedWindowLayer(
                method,
                roi_count,
                WindowLayout(length, stride, fringe=depth * FRINGE_FACTOR * (length - stride)),
                is_last=depth == LAYER_COUNT - 1,
            )
            for depth in range(LAYER_COUNT)
        )
        self.norm, self.head = LayerNorm(roi_count), Linear(roi_count, method.target.outputs)

    def compute_class_tokens(self, x: Tensor) -> Tensor:
        """Map `x` (scans × time points × ROIs) to scans × windows × ROIs."""
        window_count = (x.shape[1] - self.window_length) // self.stride + 1
        covered_length = (window_count - 1) * self.stride + self.window_length
        class_tokens = self.class_token.to(x.dtype).expand(len(x), window_count, -1)
        tokens = torch.cat([class_tokens, x[:, :covered_length]], dim=1)
        for layer in self.layers:
            tokens = layer(tokens, window_count, self.rng)
        return self.norm(tokens)

    def sample_crops(self, x: Tensor) -> Tensor:
        """Select `crop_length` consecutive time points at a random offset in each scan of `x`."""
        max_offset = x.shape[1] - self.crop_length
        offsets = (self.rng.sample_uniform(len(x), 1) * (max_offset + 1)).long()
        return gather_rows(x, offsets + torch.arange(self.crop_length, device=x.device))

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        return self.head(self.compute_class_tokens(batch["x"]).mean(1))

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        class_tokens = promote_to_float32(self.compute_class_tokens(self.sample_crops(batch["x"])))
        mean_token, weights = class_tokens.mean(1), batch.scan_weights
        variances = (class_tokens - mean_token[:, None]).square().mean((1, 2))
        penalty = (variances if weights is None else variances * weights).mean()
        loss = self.task.compute_loss(self.head(mean_token), batch["labels"], weights)
        return loss + self.consistency_weight * penalty

    @override
    def compute_lr_factor(self, progress: Fraction) -> float:
        if progress < WARM_UP_FRACTION:
            start, end, phase = 1.0, PEAK_LR_FACTOR, progress / WARM_UP_FRACTION
        else:
            start, end = PEAK_LR_FACTOR, FINAL_LR_FACTOR
            phase = (progress - WARM_UP_FRACTION) / (1 - WARM_UP_FRACTION)
        return end + (start - end) * (1 + math.cos(math.pi * phase)) / 2


class BolT(BaseSupervisedMethod):
    """Fused-window transformer for fMRI time series (Bedel et al., 2023)."""

    name, title = "bolt", "BolT"
    citation = "Bedel et al., Medical Image Analysis 88, 2023, doi:10.1016/j.media.2023.102841"
    departures = (
        "A fringe ends at both ends of the scan. The original masks only the start, and attends "
        "to zero padding after the end.",
        "Scans are read at the cohort's common length instead of their full length. The crop and "
        "the window are reduced to fit a shorter scan, and the heads to fit fewer than 36 ROIs.",
        "The one-cycle learning rate is updated once per epoch instead of once per step, and "
        "Adam's momentum is constant.",
        "Training scans are reshuffled in each epoch; the original keeps one order.",
    )

    window = setting(20, "window length in time points", low=2, high=1000)
    crop = setting(60, "length of the random training crops in time points", low=2)
    heads = setting(36, "number of attention heads; at most the number of ROIs", low=1, high=256)
    dropout = setting(0.1, "dropout rate", low=0, high=0.99)
    consistency_weight = setting(1.0, "weight of the class tokens' variance over windows", low=0)
    epochs = 20
    rate = 2e-4

    space = {"window": [10, 20], "rate": [1e-4, 2e-4, 1e-3], "consistency_weight": [0.1, 1.0]}

    @property
    @override
    def depends_on_tr(self) -> bool:
        return True

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        return compute_per_scan(standardize_series, scans, reads=self.reads, device=self.device)

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        return FLOAT32_BYTES * roi_count * timepoint_count

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return BolTNetwork(self, roi_count, timepoint_count)
