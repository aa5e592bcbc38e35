"""Base class of supervised networks, for classification and regression, with mixup."""

from typing import override

import torch
from torch import Tensor

from bench.methods.nn.random import RandomGenerator
from bench.methods.nn.training import BaseNetwork, Batch

MIXUP_HELP = "train on convex combinations of pairs of scans (mixup)"


class BaseClassifier(BaseNetwork):
    """Base class of networks trained on `batch["labels"]`.

    Subclasses implement `compute_logits`.
    """

    use_mixup = False  # Zhang et al. (2018)

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        labels, weights = batch["labels"], batch.scan_weights
        if not self.use_mixup:
            return self.task.compute_loss(self.compute_logits(batch), labels, weights)
        mixed = _MixupBatch(batch, self.rng)
        logits = self.compute_logits(mixed).float()
        permuted_weights = None if weights is None else weights[mixed.permutation]
        loss = self.task.compute_loss(logits, labels, weights)
        permuted_loss = self.task.compute_loss(logits, labels[mixed.permutation], permuted_weights)
        return torch.lerp(permuted_loss, loss, mixed.coefficient)


class _MixupBatch(Batch):
    """Batch whose rows are `coefficient * rows + (1 - coefficient) * rows[permutation]`."""

    def __init__(self, batch: Batch, rng: RandomGenerator) -> None:
        super().__init__(batch.tensors, batch.indices, batch.dtype)
        self.coefficient = rng.sample_uniform()
        self.permutation = rng.sample_permutation(len(batch))

    def __getitem__(self, name: str) -> Tensor:
        rows = super().__getitem__(name)
        permuted_rows = rows.index_select(0, self.permutation)
        return torch.lerp(permuted_rows, rows, self.coefficient.to(rows.dtype))
