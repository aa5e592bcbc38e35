"""meanMLP: an MLP applied to each time point, with its outputs averaged over time."""

from typing import override

import torch
from torch import Tensor, nn

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.cache import InputType, iter_per_scan
from bench.methods.features.graphs import standardize_signals
from bench.methods.nn.base import BaseSupervisedMethod
from bench.methods.nn.classifier import BaseClassifier
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import Linear, Sequential
from bench.methods.nn.precision import FLOAT32_BYTES
from bench.methods.nn.training import BaseNetwork, Batch


def standardize_series(signals: Array) -> dict[str, Array]:
    """Return the z-scored `signals` as `x`, of shape time points × ROIs."""
    return {"x": standardize_signals(signals).T}


class MeanMLPNetwork(BaseClassifier):
    """One hidden layer per time point, mean pooling over time, and a linear head."""

    def __init__(self, method: MeanMLP, roi_count: int) -> None:
        super().__init__()
        width, self.drop_rate = method.width, method.dropout
        self.hidden = Sequential(Linear(roi_count, width), nn.LayerNorm(width), nn.ReLU())
        self.output = Linear(width, method.target.outputs)

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        hidden = self.apply_dropout(self.hidden(batch["x"]), self.drop_rate)
        if "mask" not in batch.tensors:
            return self.output(hidden.mean(1))
        mask = batch["mask"][..., None]  # false at the padding of shorter scans
        return self.output((hidden * mask).sum(1) / mask.sum(1))


class MeanMLP(BaseSupervisedMethod):
    """Time-averaged multilayer perceptron (Popov et al., 2024)."""

    name, title = "meanmlp", "meanMLP"
    citation = "Popov et al., NeuroImage, 2024, doi:10.1016/j.neuroimage.2024.120909"
    departures = (
        "Training runs for all epochs and, with a validation set, selects the best one; the "
        "original stops early after 30 epochs without improvement.",
        "The default is 200 epochs. The original's maximum is 400: `epochs=400`.",
    )

    width = setting(160, "hidden layer width", low=2, high=8192)
    dropout = setting(0.49, "dropout rate", low=0, high=0.99)
    epochs = 200
    batch_size = 64
    rate = 5e-3

    space = {"width": [64, 160], "dropout": [0.2, 0.49]}

    @property
    @override
    def reads(self) -> InputType:
        return "series"

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        if len(set(scans.lengths)) == 1:
            return compute_per_scan(standardize_series, scans, reads=self.reads, device=self.device)
        results = iter_per_scan(standardize_series, scans, reads=self.reads)
        series = [torch.from_numpy(result["x"]) for result in results]
        padded = nn.utils.rnn.pad_sequence(series, batch_first=True)
        mask = torch.arange(padded.shape[1]) < torch.from_numpy(scans.lengths)[:, None]
        return {"x": padded.to(self.device), "mask": mask.to(self.device)}

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        return FLOAT32_BYTES * roi_count * timepoint_count

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return MeanMLPNetwork(self, roi_count)
