"""Label encoding, loss and output decoding for binary, multiclass and continuous targets."""

from typing import override

import torch
from torch import Tensor
from torch.nn import functional

from bench.core.arrays import Array
from bench.datasets.targets import BinaryTarget, ContinuousTarget, MulticlassTarget, Target
from bench.methods.nn.inputs import TensorDict
from bench.methods.nn.precision import promote_to_float32

POSITIVE_CLASS = 1  # both the label and the column of the logits


class BaseTask:
    """Conversion of a network's outputs (scans × outputs) to a loss and to predictions."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def fit_scaling(self, training_labels: Array) -> TensorDict:
        """Return the label statistics that `encode_labels` and `decode_outputs` need."""
        return {}

    def encode_labels(self, labels: Array, scaling: TensorDict) -> Tensor:
        """Convert `labels` to the tensor that `compute_loss` takes."""
        raise NotImplementedError

    def compute_loss(
        self, outputs: Tensor, encoded_labels: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        """Compute the mean loss over scans, for training and for selecting the best epoch."""
        if weights is None:
            return self.compute_unweighted_loss(outputs, encoded_labels, "mean")
        return (self.compute_unweighted_loss(outputs, encoded_labels, "none") * weights).mean()

    def compute_unweighted_loss(
        self, outputs: Tensor, encoded_labels: Tensor, reduction: str
    ) -> Tensor:
        """Compute the loss with the given `reduction`, as in `torch.nn.functional`."""
        raise NotImplementedError

    def discretize_labels(self, encoded_labels: Tensor) -> tuple[Tensor, int]:
        """Return a class index for each scan, and the number of classes."""
        raise NotImplementedError

    def decode_outputs(self, outputs: Tensor, scaling: TensorDict) -> Tensor:
        """Convert `outputs` to the predictions that `Method.predict_proba` returns."""
        raise NotImplementedError


class ClassificationTask(BaseTask):
    """Classification with one logit per class and the cross-entropy loss."""

    @override
    def encode_labels(self, labels: Array, scaling: TensorDict) -> Tensor:
        return torch.tensor(labels, dtype=torch.long)

    @override
    def compute_unweighted_loss(
        self, outputs: Tensor, encoded_labels: Tensor, reduction: str
    ) -> Tensor:
        return functional.cross_entropy(outputs, encoded_labels, reduction=reduction)

    @override
    def discretize_labels(self, encoded_labels: Tensor) -> tuple[Tensor, int]:
        return encoded_labels, self.target.outputs

    @override
    def decode_outputs(self, outputs: Tensor, scaling: TensorDict) -> Tensor:
        return outputs.double().softmax(-1)


class BinaryClassificationTask(ClassificationTask):
    """Classification that predicts only the probability of the positive class."""

    @override
    def decode_outputs(self, outputs: Tensor, scaling: TensorDict) -> Tensor:
        return super().decode_outputs(outputs, scaling)[:, POSITIVE_CLASS]


class RegressionTask(BaseTask):
    """Regression on standardised labels, with one output and the squared-error loss."""

    @override
    def fit_scaling(self, training_labels: Array) -> TensorDict:
        labels = torch.tensor(training_labels, dtype=torch.float64)
        std = labels.std(correction=0)
        return {"mean": labels.mean(), "deviation": std.where(std > 0, 1)}

    @override
    def encode_labels(self, labels: Array, scaling: TensorDict) -> Tensor:
        values = torch.tensor(labels, dtype=torch.float64)
        return ((values - scaling["mean"]) / scaling["deviation"]).float()

    @override
    def compute_unweighted_loss(
        self, outputs: Tensor, encoded_labels: Tensor, reduction: str
    ) -> Tensor:
        return functional.mse_loss(
            promote_to_float32(outputs[:, 0]),
            promote_to_float32(encoded_labels),
            reduction=reduction,
        )

    @override
    def discretize_labels(self, encoded_labels: Tensor) -> tuple[Tensor, int]:
        """Split the labels at the training mean."""
        return (encoded_labels > 0).long(), 2

    @override
    def decode_outputs(self, outputs: Tensor, scaling: TensorDict) -> Tensor:
        return outputs[:, 0].double() * scaling["deviation"] + scaling["mean"]


def make_task(target: Target) -> BaseTask:
    """Create the task for the type of `target`."""
    task_classes = {
        BinaryTarget.type_name: BinaryClassificationTask,
        MulticlassTarget.type_name: ClassificationTask,
        ContinuousTarget.type_name: RegressionTask,
    }
    return task_classes[target.type_name](target)
