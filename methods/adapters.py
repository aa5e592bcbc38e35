"""Adapters for scikit-learn estimators, torch-geometric models and self-supervised encoders."""

import inspect
from annotationlib import Format
from collections.abc import Set
from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import TARGET_TYPES, BinaryTarget, ContinuousTarget, MulticlassTarget
from bench.methods.base import setting
from bench.methods.features.cache import InputType
from bench.methods.features.sources import align_source_means
from bench.methods.models.linear.correlation_lr import CorrelationLR
from bench.methods.models.linear.tangent_lr import TangentLR
from bench.methods.nn.base import EDGE_DENSITY_HELP, BaseGraphClassifier, BaseNodeEncoder
from bench.methods.nn.classifier import BaseClassifier
from bench.methods.nn.heads import make_task
from bench.methods.nn.training import BaseNetwork, Batch
from bench.methods.probe.base import BaseEstimatorMethod


class SklearnMethod(BaseEstimatorMethod):
    """A scikit-learn estimator on connectivity. Subclass it, and implement `estimator`.

    The estimator is fitted on scans × ROI pairs. A classifier supports binary and multiclass
    targets; without ``predict_proba``, its decision values pass through a sigmoid or a softmax. A
    regressor is fitted on standardised labels. The features of each borrowed cohort are shifted to
    the mean of the primary cohort, and all labels have equal weight.

    Parameters
    ----------
    features : {"tangent", "correlation"}
        Connectivity in the tangent space of the training scans, or Pearson correlations.
    **settings : bool, int, float or str
        Values for the settings that the subclass declares.
    """

    features = setting(
        "tangent",
        "connectivity measure that the estimator is fitted on",
        choices=["tangent", "correlation"],
    )

    def estimator(self) -> Any:
        """Create an estimator from the settings. A `random_state` of None is set to `seed`."""
        raise NotImplementedError

    @property
    def targets(self) -> Set[str]:  # type: ignore[override]
        """The supported target types, which depend on the type of the estimator."""
        if _is_regressor(self.estimator()):
            return {ContinuousTarget.type_name}
        return {BinaryTarget.type_name, MulticlassTarget.type_name}

    @property
    @override
    def reads(self) -> InputType:
        return "connectivity"

    @override
    def pretrain(self, scans: Scans) -> None:
        self.extractor = TangentLR() if self.features == "tangent" else CorrelationLR()
        self.extractor.pretrain(scans)

    @override
    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        self.fitted = clone(self.estimator())
        seed_parameters = {
            name: self.seed
            for name, value in self.fitted.get_params().items()
            if name.endswith("random_state") and value is None
        }
        task = make_task(self.target)
        self._label_scaling = task.fit_scaling(train.labels)
        features = align_source_means(self._get_features(train.scans), train)
        labels = task.encode_labels(train.labels, self._label_scaling).numpy()
        if _is_regressor(self.fitted):  # align the labels like the features
            labels = align_source_means(labels.astype(np.float64), train)
        has_weights = bool(np.ptp(train.weights))
        self.applies_weights = has_weights and has_fit_parameter(self.fitted, "sample_weight")
        weights = {"sample_weight": train.weights} if self.applies_weights else {}
        self.fitted.set_params(**seed_parameters).fit(features, labels, **weights)

    @override
    def predict_proba(self, scans: Scans) -> Array:
        outputs = self._compute_outputs(self._get_features(scans))
        return make_task(self.target).decode_outputs(outputs, self._label_scaling).numpy()

    def _get_features(self, scans: Scans) -> Array:
        features = self.extractor.get_corrected_features(scans)
        return self.fold_steps.correct_features(self, features, scans).astype(np.float64)

    def _compute_outputs(self, features: Array) -> Tensor:
        """Compute scans × outputs in the format of a network: logits or standardised values."""
        if _is_regressor(self.fitted):
            return torch.tensor(self.fitted.predict(features)).reshape(-1, 1)
        if hasattr(self.fitted, "predict_proba"):
            logits = torch.tensor(self.fitted.predict_proba(features)).double().log()
        else:
            logits = torch.tensor(self.fitted.decision_function(features)).double()
        if logits.ndim == 1:  # the log-odds of the second class
            logits = torch.stack([torch.zeros_like(logits), logits], dim=1)
        outputs = logits.new_full((len(features), self.target.outputs), -torch.inf)
        outputs[:, getattr(self.fitted, "classes_", slice(None))] = logits  # others were not seen
        return outputs


def _is_regressor(estimator: Any) -> bool:
    """Return whether `estimator` is a regressor. One without scikit-learn's tags is not."""
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(estimator, BaseEstimator) and bool(is_regressor(estimator))


def to_geometric_data(x: Tensor, edges: Tensor) -> Any:
    """Convert one dense graph to a torch-geometric `Data` object."""
    from torch_geometric.data import Data

    receivers, senders = edges.nonzero(as_tuple=True)
    weights = edges[receivers, senders]
    edge_index = torch.stack([senders, receivers])
    return Data(x=x, edge_index=edge_index, edge_weight=weights, edge_attr=weights[:, None])


class _GeometricClassifier(BaseClassifier):
    """Wrapper that converts dense batches to edge lists for a torch-geometric model."""

    supports_cuda_graphs = False

    def __init__(self, model: nn.Module, output_count: int) -> None:
        super().__init__()
        self.model, self.output_count = model, output_count

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        from torch_geometric.data import Batch as GeometricBatch

        graphs = GeometricBatch.from_data_list(
            list(map(to_geometric_data, batch["x"], batch["edges"], strict=True))
        )
        logits: Tensor = self.model(graphs)
        if logits.shape != (len(batch), self.output_count):
            raise ValueError(
                f"the model must return graphs × {self.output_count} logits, "
                f"not {tuple(logits.shape)}"
            )
        return logits


class GeometricMethod(BaseGraphClassifier):
    """A torch-geometric model on each scan's graph. Subclass it, and implement `model`.

    Parameters
    ----------
    node_features : {"correlations", "signals"}
        The node features: each ROI's correlations with all ROIs, or its standardised signal.
    edge_share : float
        The edge density: the fraction of positive correlations to retain, strongest first.
    epochs, batch_size : int
        The number of epochs and the batch size. The loss is cross-entropy or squared error.
    rate, weight_decay : float
        The learning rate and the weight decay of Adam.
    **settings : bool, int, float or str
        Values for the settings that the subclass declares.
    """

    node_features = setting(
        "correlations", "input features of each graph node", choices=["correlations", "signals"]
    )
    edge_share = setting(0.2, EDGE_DENSITY_HELP, low=0, high=1)
    precision = "float32"

    def model(self, features: int) -> nn.Module:
        """Create the model from the settings.

        If the override has a second parameter, `outputs`, the method supports every target type.
        The model then returns graphs × `outputs`: one logit per class, or a standardised value.

        Parameters
        ----------
        features : int
            The number of features per node.

        Returns
        -------
        torch.nn.Module
            It takes a ``Batch`` with ``x`` (nodes × features), ``edge_index`` (2 × edges),
            ``edge_weight`` (edges) and ``edge_attr`` (edges × 1), and returns graphs × 2 logits.
        """
        raise NotImplementedError

    @property
    def targets(self) -> Set[str]:  # type: ignore[override]
        """The supported target types, which depend on the signature of `model`."""
        return set(TARGET_TYPES) if self._has_outputs_parameter() else {BinaryTarget.type_name}

    def _has_outputs_parameter(self) -> bool:
        # Annotations are not evaluated: they may use names imported only under TYPE_CHECKING.
        signature = inspect.signature(self.model, annotation_format=Format.STRING)
        return "outputs" in signature.parameters

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        outputs = {"outputs": self.target.outputs} if self._has_outputs_parameter() else {}
        model = self.model(self.count_node_features(roi_count, timepoint_count), **outputs)
        return _GeometricClassifier(model, self.target.outputs)


class _EncoderNetwork(BaseNetwork):
    """Wrapper that passes dense batches to a user-defined encoder and loss."""

    supports_cuda_graphs = False

    def __init__(self, method: EncoderMethod, feature_count: int) -> None:
        super().__init__()
        self.method, self.encoder = method, method.encoder(feature_count)

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        loss = self.method.loss(self.encoder, batch["x"], batch["edges"])
        if loss.ndim:
            raise ValueError(f"the loss must be a scalar, not of shape {tuple(loss.shape)}")
        return loss

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        x = batch["x"]
        z: Tensor = self.encoder(x, batch["edges"])
        if z.shape[:-1] != x.shape[:-1]:
            raise ValueError(f"the encoder must return scans × ROIs × width, not {tuple(z.shape)}")
        return z


class EncoderMethod(BaseNodeEncoder):
    """A self-supervised encoder of ROIs. Subclass it, and implement `encoder` and `loss`.

    It uses the graphs, the training loop, the readout and the linear probe of the built-in methods,
    so it supports every target type, borrowed cohorts and stored models.

    Parameters
    ----------
    node_features : {"signals", "correlations"}
        The node features: each ROI's standardised signal, or its correlations with all ROIs.
    edge_share : float
        The edge density: the fraction of positive correlations to retain, strongest first.
    binary_edges : bool
        Whether edges have a weight of 1 instead of their correlation.
    epochs, batch_size : int
        The number of pre-training epochs and the batch size. With 0 epochs, no training occurs.
    rate, weight_decay : float
        The learning rate and the weight decay of Adam.
    precision : {"float32", "bfloat16", "auto"}
        The floating-point precision of pre-training.
    readout : {"tangent", "mean", "concat"}
        The aggregation of ROI embeddings into the features of the probe.
    shrinkage : float
        The shrinkage toward the identity matrix in the tangent readout.
    **settings : bool, int, float or str
        Values for the settings that the subclass declares.
    """

    precision = "float32"

    def encoder(self, features: int) -> nn.Module:
        """Create the encoder from the settings, with all weights, including those used by `loss`.

        Parameters
        ----------
        features : int
            The number of features per node.

        Returns
        -------
        torch.nn.Module
            Called as ``encoder(x, edges)``, it returns embeddings: scans × ROIs × width.
        """
        raise NotImplementedError

    def loss(self, encoder: Any, x: Tensor, edges: Tensor) -> Tensor:
        """Compute the pre-training loss of one batch. Torch's random generator is seeded.

        Parameters
        ----------
        encoder : torch.nn.Module
            The module that `encoder` created, in training mode.
        x : Tensor, scans × ROIs × features
            The node features.
        edges : Tensor, scans × ROIs × ROIs
            Symmetric weights, with 0 where there is no edge and on the diagonal.

        Returns
        -------
        Tensor
            A scalar.
        """
        raise NotImplementedError

    @override
    def estimate_memory(self, scan_count: int, roi_count: int, timepoint_count: int) -> int:
        # Inputs only, since a user-defined module may fail on the meta device.
        return scan_count * self.estimate_input_bytes(roi_count, timepoint_count)

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return _EncoderNetwork(self, self.count_node_features(roi_count, timepoint_count))
