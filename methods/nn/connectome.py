"""Training procedure of Kan et al. (2022) on correlation matrices, for BNT and BrainNetCNN."""

import math
from fractions import Fraction
from typing import override

from torch import Tensor

from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.cache import InputType
from bench.methods.features.graphs import wrap_correlation
from bench.methods.nn.base import BaseSupervisedMethod
from bench.methods.nn.classifier import MIXUP_HELP, BaseClassifier
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.training import Batch

FINAL_LR_FACTOR = 0.1


class BaseConnectomeClassifier(BaseClassifier):
    """Classifier with a loss summed over the batch and a cosine learning-rate schedule."""

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        return len(batch) * super().compute_loss(batch)

    @override
    def compute_lr_factor(self, progress: Fraction) -> float:
        return FINAL_LR_FACTOR + (1 - FINAL_LR_FACTOR) * (1 + math.cos(math.pi * progress)) / 2


class BaseConnectomeMethod(BaseSupervisedMethod):
    """Base class of methods whose network reads `batch["r"]` (scans × ROIs × ROIs)."""

    mixup = setting(True, MIXUP_HELP)
    epochs = 200
    batch_size = 16
    rate = 1e-4
    weight_decay = 1e-4

    @property
    @override
    def reads(self) -> InputType:
        return "connectivity"

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        return compute_per_scan(wrap_correlation, scans, reads=self.reads, device=self.device)
