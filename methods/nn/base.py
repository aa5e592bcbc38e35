"""Base classes of the neural and node-level methods."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import ClassVar, override

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import TARGET_TYPES
from bench.methods.base import Family, Method, SettingValue, setting
from bench.methods.features.cache import InputType
from bench.methods.features.graphs import (
    NODE_FEATURES,
    build_brain_graph,
    get_feature_count,
    get_graph_input_type,
)
from bench.methods.features.matrices import compute_matrix_log
from bench.methods.global_generators import seed_global_generator
from bench.methods.nn.heads import make_task
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.precision import FLOAT32_BYTES, has_fast_bfloat16
from bench.methods.nn.random import RandomGenerator
from bench.methods.nn.readout import (
    READOUTS,
    compute_shrunk_correlation,
    project_to_tangent_space,
)
from bench.methods.nn.training import BaseNetwork, Schedule, iter_batches, run_training
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.tangent import TangentSpaceMixin

TENSORS_PER_WEIGHT = 4  # during training: the weight, its gradient and Adam's two moments
NODE_FEATURES_HELP = "node features: the ROI's time series or its row of correlations"
EDGE_DENSITY_HELP = "fraction of the positive correlations kept as edges"
SINGLE_GRAPH_DEPARTURES = (
    "The method was published for one large graph. Here one encoder is trained on minibatches of "
    "subjects' brain graphs, and is followed by the shared readout and linear probe.",
    "No sliding time windows are used, although the FENet paper states that its baselines share "
    "them.",
)


class BaseNeuralMethod(Method):
    """Base class of methods with a neural network.

    Subclasses implement `compute_inputs` and `build_network`.
    """

    epochs = setting(100, "number of training epochs", low=0, high=100_000)
    batch_size: int | None = setting(32, "maximum number of scans in a minibatch", low=3)
    rate = setting(1e-3, "learning rate", low=0)
    weight_decay = setting(0.0, "weight decay", low=0)
    precision = setting(
        "auto",
        "floating-point type of training; auto selects bfloat16 if the processor supports it",
        choices=["auto", "float32", "bfloat16"],
    )
    decoupled_decay: ClassVar[bool] = False  # selects AdamW instead of Adam
    targets = frozenset(TARGET_TYPES)
    is_neural = True

    @property
    @override
    def has_epochs(self) -> bool:
        return self.epochs > 0

    @property
    @override
    def training_precision(self) -> str:
        return str(self.schedule.dtype).removeprefix("torch.")

    def set_tensor_group(self, group: str, tensors: Mapping[str, Tensor]) -> None:
        """Store `tensors` in `state`, on the CPU and with `group` as the prefix of their keys."""
        for name, tensor in tensors.items():
            self.state[f"{group}.{name}"] = tensor.detach().cpu().contiguous()

    def get_tensor_group(self, group: str) -> TensorDict:
        """Return the tensors that `set_tensor_group` stored for `group`, or an empty dictionary."""
        return {name: torch.as_tensor(x) for name, x in self._select_state(group).items()}

    def compute_inputs(self, scans: Scans) -> TensorDict:
        """Compute the network's input tensors on `device`, each with one row per scan."""
        raise NotImplementedError

    def compute_training_inputs(self, scans: Scans) -> TensorDict:
        """Compute the input tensors, including those that only pre-training reads."""
        return self.compute_inputs(scans)

    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        """Build a network, initialised from torch's global generator, which the caller seeds."""
        raise NotImplementedError

    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        """Estimate the size of one scan's training inputs; by default one ROIs × ROIs matrix."""
        return FLOAT32_BYTES * roi_count**2

    @override
    def estimate_memory(self, scan_count: int, roi_count: int, timepoint_count: int) -> int:
        with torch.device("meta"):  # shapes only, no allocation
            network = self.build_network(roi_count, max(timepoint_count, 1))
        weight_bytes = sum(weight.nbytes for weight in network.parameters())
        copy_count = TENSORS_PER_WEIGHT if self.epochs else 1
        input_bytes = self.estimate_input_bytes(roi_count, timepoint_count)
        return copy_count * weight_bytes + scan_count * input_bytes

    def load_network(self, scans: Scans) -> BaseNetwork:
        """Return a network in evaluation mode, with the weights in `state` or else initial ones."""
        with seed_global_generator(self.seed):
            network = self.build_network(scans.rois, scans.points)
        if weights := self.get_tensor_group("network"):
            network.load_state_dict(weights)
        network.rng = RandomGenerator(self.seed, self.device)
        network.task = make_task(self.target)
        return network.to(self.device).eval()

    def scale_epochs(self, epoch_count: int) -> int:
        """Scale `epoch_count` by `effort`, without reducing a positive count to 0."""
        return min(epoch_count, max(1, round(epoch_count * self.effort)))

    @property
    def schedule(self) -> Schedule:
        """The training schedule for the current settings and device."""
        if self.precision == "auto":
            use_bfloat16 = has_fast_bfloat16(self.device)
        else:
            use_bfloat16 = self.precision == "bfloat16"
        return Schedule(
            epoch_count=self.scale_epochs(self.epochs),
            batch_size=self.batch_size,
            learning_rate=self.rate,
            weight_decay=self.weight_decay,
            decoupled_decay=self.decoupled_decay,
            dtype=torch.bfloat16 if use_bfloat16 else torch.float32,
        )

    def compute_labelled_inputs(self, labelled: Labelled) -> TensorDict:
        """Compute the inputs with `labels`, and with `scan_weights` if the weights differ."""
        scaling = self.get_tensor_group("scaling")
        labels = make_task(self.target).encode_labels(labelled.labels, scaling)
        inputs = self.compute_inputs(labelled.scans) | {"labels": labels.to(self.device)}
        if np.ptp(labelled.weights):
            inputs["scan_weights"] = torch.from_numpy(labelled.weights).float().to(self.device)
        return inputs

    def train_network(
        self,
        stage: str,
        network: BaseNetwork,
        inputs: TensorDict,
        validation_inputs: TensorDict | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        """Train `network`, and store its weights in `state` and its losses in `curves[stage]`."""
        schedule, on_epoch = schedule or self.schedule, partial(self.report_epoch, stage)
        curves = run_training(network, inputs, schedule, validation_inputs, on_epoch)
        for name, curve in curves.items():
            self.curves[stage if name == "training" else name] = curve
        self.set_tensor_group("network", network.eval().state_dict())

    def train_encoder(self, scans: Scans) -> None:
        """Pre-train the network without labels. With `epochs=0` it keeps its initial weights."""
        network = self.load_network(scans)
        self.train_network("pretrain", network, self.compute_training_inputs(scans))

    @torch.no_grad()
    def iter_encoder_outputs(self, scans: Scans) -> Iterator[Tensor]:
        """Yield the frozen encoder's embeddings of `scans`, one batch at a time."""
        network = self.load_network(scans)
        for batch in iter_batches(self.compute_inputs(scans)):
            yield network.compute_embeddings(batch)

    def train_classifier(
        self,
        network: BaseNetwork,
        train: Labelled,
        validation: Labelled | None,
        schedule: Schedule | None = None,
    ) -> None:
        """Train `network` on labels. A continuous target is standardised on `train` only."""
        self.applies_weights = True
        self.set_tensor_group("scaling", network.task.fit_scaling(train.labels))
        validation_inputs = self.compute_labelled_inputs(validation) if validation else None
        inputs = self.compute_labelled_inputs(train)
        self.train_network("fit", network, inputs, validation_inputs, schedule)

    @torch.no_grad()
    def compute_predictions(self, scans: Scans) -> Array:
        """Predict each scan with the network that `train_classifier` trained."""
        network = self.load_network(scans)
        batches = iter_batches(self.compute_inputs(scans))
        outputs = torch.cat([network.compute_logits(batch) for batch in batches])
        return network.task.decode_outputs(outputs.cpu(), self.get_tensor_group("scaling")).numpy()


class GraphInputMixin:
    """Mixin for methods whose input is one thresholded correlation graph per scan.

    The method declares the settings `node_features` and `edge_share`.
    """

    node_features: str
    edge_share: float
    device: str

    reduced: ClassVar[dict[str, dict[str, SettingValue]]] = {
        "series": {"node_features": "correlations"}
    }

    @property
    def reads(self) -> InputType:
        """The input type that `node_features` requires."""
        return get_graph_input_type(self.node_features)

    @property
    def depends_on_tr(self) -> bool:
        """Whether the node features are time series."""
        return self.node_features == "signals"

    def compute_inputs(self, scans: Scans) -> TensorDict:
        """Compute `x` (scans × ROIs × features) and `edges` (scans × ROIs × ROIs) on `device`."""
        return compute_per_scan(
            build_brain_graph,
            scans,
            self.edge_share,
            self.node_features,
            reads=self.reads,
            device=self.device,
        )

    def count_node_features(self, roi_count: int, timepoint_count: int) -> int:
        """Return the length of a node's feature vector."""
        return get_feature_count(self.node_features, roi_count, timepoint_count)


class BaseSupervisedMethod(BaseNeuralMethod):
    """Base class of methods that train a `BaseClassifier` on the labelled scans."""

    @override
    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        self.train_classifier(self.load_network(train.scans), train, validation)

    @override
    def predict_proba(self, scans: Scans) -> Array:
        return self.compute_predictions(scans)


class BaseGraphClassifier(GraphInputMixin, BaseSupervisedMethod):
    """Base class of supervised methods that apply torch-geometric layers to brain graphs."""

    @override
    def estimate_memory(self, scan_count: int, roi_count: int, timepoint_count: int) -> int:
        # Inputs only: counting the weights would import torch-geometric, and a user's model may
        # have lazy layers.
        return scan_count * self.estimate_input_bytes(roi_count, timepoint_count)


class BaseGraphEncoder(BaseNeuralMethod, BaseProbeMethod):
    """Base class of self-supervised methods with graph-level embeddings (scans × width)."""

    family: ClassVar[Family] = "self-supervised"

    @property
    @override
    def has_pooled_features(self) -> bool:
        return True

    @override
    def pretrain(self, scans: Scans) -> None:
        self.train_encoder(scans)

    @override
    def extract_features(self, scans: Scans) -> Array:
        return torch.cat(list(self.iter_encoder_outputs(scans))).cpu().numpy()


class BaseNodeLevelMethod(GraphInputMixin, TangentSpaceMixin, BaseProbeMethod):
    """Base class of methods that fit the linear probe on a readout of node embeddings.

    Subclasses implement `iter_embeddings`, and declare the setting `node_features`.
    """

    edge_share = setting(0.2, EDGE_DENSITY_HELP, low=0, high=1)
    readout = setting(
        "tangent", "readout from node embeddings to one feature vector", choices=READOUTS, late=True
    )
    shrinkage = setting(
        0.1, "shrinkage toward the identity in the tangent readout", low=0.001, high=1
    )

    def iter_embeddings(self, scans: Scans) -> Iterator[Tensor]:
        """Yield embeddings (scans × ROIs × width) in batches, as a cohort's can exceed memory."""
        raise NotImplementedError

    @property
    @override
    def has_pooled_features(self) -> bool:
        return self.readout == "mean"

    @property
    @override
    def has_edge_features(self) -> bool:
        return self.readout == "tangent"

    @override
    def pretrain(self, scans: Scans) -> None:
        # For every `readout`: it is a late setting, which pre-training must not read.
        self.fit_references(scans)

    @override
    def compute_mean_log(self, scans: Scans) -> Array:
        batches = (matrices.cpu().numpy() for matrices in self._iter_correlations(scans))
        return np.asarray(sum(compute_matrix_log(batch).sum(0) for batch in batches) / len(scans))

    @override
    def compute_tangent_features(self, scans: Scans, whitening: Array) -> Array:
        matrices = self._iter_correlations(scans)
        return np.concatenate([project_to_tangent_space(batch, whitening) for batch in matrices])

    @override
    def extract_features(self, scans: Scans) -> Array:
        if self.readout == "tangent":
            return super().extract_features(scans)
        if self.readout == "mean":
            return torch.cat([z.mean(1).cpu() for z in self.iter_embeddings(scans)]).numpy()
        return torch.cat([z.flatten(1).cpu() for z in self.iter_embeddings(scans)]).numpy()

    def _iter_correlations(self, scans: Scans) -> Iterator[Tensor]:
        return (compute_shrunk_correlation(z, self.shrinkage) for z in self.iter_embeddings(scans))


class BaseNodeEncoder(BaseNodeLevelMethod, BaseNeuralMethod):
    """Base class of self-supervised methods with node-level embeddings."""

    family: ClassVar[Family] = "self-supervised"

    node_features = setting("signals", NODE_FEATURES_HELP, choices=NODE_FEATURES)
    binary_edges: bool | None = setting(False, "use unweighted edges, as the original method does")

    @override
    def pretrain(self, scans: Scans) -> None:
        self.train_encoder(scans)
        super().pretrain(scans)

    @override
    def iter_embeddings(self, scans: Scans) -> Iterator[Tensor]:
        return self.iter_encoder_outputs(scans)

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        inputs = super().compute_inputs(scans)
        if self.binary_edges:
            inputs["edges"].sign_()
        return inputs

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        feature_count = self.count_node_features(roi_count, timepoint_count)
        return FLOAT32_BYTES * roi_count * (roi_count + feature_count)
