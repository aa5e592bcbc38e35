"""GATE: self-supervised learning across time windows on a population graph, then fine-tuning."""

import math
from dataclasses import replace
from typing import ClassVar, override

import torch
from torch import Tensor
from torch.nn import functional

from bench.core.arrays import Array
from bench.datasets.scans import Labelled, Scans
from bench.methods.base import Family, setting
from bench.methods.nn import population
from bench.methods.nn.base import BaseNeuralMethod
from bench.methods.nn.classifier import BaseClassifier
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import GraphConv, Linear, normalize_adjacency
from bench.methods.nn.losses import compute_gram, compute_identity_distance, standardize_columns
from bench.methods.nn.precision import convert_to_bfloat16_inplace, promote_to_float32
from bench.methods.nn.training import BaseNetwork, Batch

WIDTH = 256
EDGE_DROP_RATE, FEATURE_MASK_RATE, DROPOUT_RATE = 0.3, 0.3, 0.2


class GATENetwork(BaseClassifier):
    """GCN whose nodes are subjects, with the connectivity in one time window as features."""

    def __init__(self, method: GATE, roi_count: int, timepoint_count: int) -> None:
        super().__init__()
        self.method, self.is_fine_tuning = method, False
        self.step_window_count, self.multi_scale_window_count = map(
            len, population.make_windows(timepoint_count)
        )
        self.convolution = GraphConv(math.comb(roi_count, 2), WIDTH)
        self.projection = Linear(WIDTH, WIDTH)
        self.head = Linear(WIDTH, method.target.outputs)

    def sample_windows(self) -> tuple[Tensor, Tensor]:
        """Sample the index of a step window, and that of the next or of a multi-scale window."""
        first = self.rng.sample_integer(self.step_window_count - 1)
        use_next = self.rng.sample_integer(2) == 0
        multi_scale = self.step_window_count + self.rng.sample_integer(
            self.multi_scale_window_count
        )
        return first, torch.where(use_next, first + 1, multi_scale)

    def sample_view(self, batch: Batch, window_index: Tensor, neighbour_count: int) -> Tensor:
        """Encode an augmented graph of one window. The result is subjects × width."""
        neighbours = batch.select_slice("neighbours", window_index)[:, :neighbour_count]
        edge_mask = batch.select_slice("edge_mask", window_index)[:, :neighbour_count]
        edges = population.build_adjacency(
            neighbours, self.rng.drop_edges(edge_mask, EDGE_DROP_RATE)
        )
        if self.method.transductive:
            adjacency = normalize_adjacency(edges.T, use_out_degree=True)
        else:
            adjacency = normalize_adjacency(edges)
        x = batch.select_slice("x", window_index)
        x.mul_(self.rng.sample_float_mask(x.shape, DROPOUT_RATE, x.dtype))
        feature_mask = self.rng.sample_float_mask((1, x.shape[1]), FEATURE_MASK_RATE, x.dtype)
        x.mul_(feature_mask / (1 - DROPOUT_RATE))
        return self.projection(functional.elu(self.convolution(x, adjacency)))

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        if self.is_fine_tuning:
            return super().compute_loss(batch)
        first, second = self.sample_windows()
        return self.compute_objective(
            self.sample_view(batch, first, 1),
            self.sample_view(batch, second, self.method.neighbours),
        )

    def compute_objective(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Compute the cosine distance between two views plus their decorrelation losses."""
        z1 = standardize_columns(promote_to_float32(z1))
        z2 = standardize_columns(promote_to_float32(z2))
        penalties = [
            compute_identity_distance(promote_to_float32(compute_gram(z)) / len(z)) / WIDTH**2
            for z in (z1, z2)
        ]
        similarity = functional.cosine_similarity(z1, z2.detach()).mean()
        return 1 - similarity + self.method.decorrelation * torch.add(*penalties)

    @override
    def compute_logits(self, batch: Batch) -> Tensor:
        hidden = self.projection(functional.elu(self.convolution.linear(batch["smoothed"])))
        return self.head(functional.elu(hidden).mean(1))


def propagate_inductive(
    x: Tensor, affinity: Tensor, members: TensorDict, window_index: int
) -> Tensor:
    """Add to each subject's features `x` a message from its nearest population member.

    `affinity` is subjects × members, and `members` is the stored population.
    """
    max_affinity, nearest = affinity.topk(1)
    has_edge = max_affinity.isfinite().float()
    weight = has_edge * (2 * members["degree"][nearest, window_index]).rsqrt()
    return x / (1 + has_edge) + weight * members["x"][nearest[:, 0], window_index]


def propagate_transductive(
    x: Tensor, affinity: Tensor, is_member: Tensor, members: TensorDict, window_index: int
) -> Tensor:
    """Add to each subject's features `x` messages from the members whose nearest neighbour it is.

    This is the original's edge direction. A scan outside the population receives messages from the
    members to which it is closer than their stored nearest neighbour. `affinity` and `is_member`
    are subjects × members, and `is_member` is true where both are the same scan.
    """
    nearest_affinity = members["nearest_affinity"][:, window_index]
    stored_senders = is_member[:, members["nearest"][:, window_index]] & nearest_affinity.isfinite()
    senders = torch.where(
        is_member.any(1, keepdim=True), stored_senders, affinity > nearest_affinity
    ).float()
    out_degree = 1 + affinity.amax(1, keepdim=True).isfinite().float()
    in_degree = 1 + senders.sum(1, keepdim=True)
    # Every sender has an out-degree of 2.
    messages = senders @ members["x"][:, window_index].float() / math.sqrt(2)
    return (x * out_degree.rsqrt() + messages) * in_degree.rsqrt()


class GATE(BaseNeuralMethod):
    """Graph CCA for temporal self-supervised learning (Peng et al., 2023)."""

    name, title = "gate", "GATE"
    family: ClassVar[Family] = "self-supervised"
    citation = (
        "Peng et al., GATE: Graph CCA for Temporal Self-supervised Learning for Label-efficient "
        "fMRI Analysis, IEEE Transactions on Medical Imaging 42(2), 2023"
    )
    departures = (
        "The population graph contains the pre-training subjects. Any other subject receives a "
        "message from its nearest neighbour in that graph and leaves the graph unchanged, so GATE "
        "is transductive only under the paper protocol.",
        "For inductive prediction, messages flow from a subject's nearest neighbours to the "
        "subject, and are normalised by in-degree on both sides. Under the paper protocol they "
        "flow the other way, with the original's degree normalisation.",
        "Fine-tuning uses the graph, as the original code does. A subject's single neighbour "
        "often belongs to the other class; `tuning_graph=identity` omits the graph.",
        "Only windows that fit within the scan are used, and the graphs of all windows are "
        "constructed in the same way.",
        "The features and graph of a view come from the same window, and self-loops are added "
        "only once.",
        "Without site, age and sex, any two subjects may be connected, and the result is marked "
        "accordingly.",
    )
    transductive_version = 1

    phenotypes = setting(True, "use sex, site and age to build the population graph")
    neighbours = setting(5, "nearest neighbours in the second view's graph", low=1, high=1000)
    decorrelation = setting(0.2, "weight of the decorrelation loss", low=0)
    tuning_epochs = setting(200, "number of fine-tuning epochs", low=1, high=100_000, late=True)
    tuning_rate = setting(1e-4, "learning rate of fine-tuning", low=0, late=True)
    tuning_graph = setting(
        "nearest",
        "population graph used in fine-tuning",
        choices=["nearest", "identity"],
        late=True,
    )
    batch_size = None
    epochs = 400
    weight_decay = 1e-5
    decoupled_decay = True

    reduced = {"covariates": {"phenotypes": False}}
    space = {
        "neighbours": [3, 5, 10],
        "decorrelation": [0.05, 0.2, 1.0],
        "tuning_rate": [1e-4, 1e-3],
        "tuning_graph": ["nearest", "identity"],
    }

    @property
    @override
    def needs(self) -> set[str]:
        return {"covariates"} if self.phenotypes else set()

    @property
    @override
    def depends_on_tr(self) -> bool:
        return True  # window lengths are in time points

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        window_count = sum(map(len, population.make_windows(timepoint_count)))
        return torch.float16.itemsize * window_count * math.comb(roi_count, 2)

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return GATENetwork(self, roi_count, timepoint_count)

    def compute_window_features(self, scans: Scans, multi_scale: bool = False) -> Tensor:
        """Return connectivity of shape scans × windows × ROI pairs, with step windows first."""
        return compute_per_scan(
            population.compute_window_features, scans, multi_scale, device=self.device
        )["x"]

    @override
    def compute_training_inputs(self, scans: Scans) -> TensorDict:
        """Store `scans` as the population, and return each window's features and graph."""
        x = self.compute_window_features(scans, multi_scale=True)
        members = population.encode_phenotypes(scans)
        similarity = population.compute_phenotype_similarity(members, members, self.phenotypes)
        similarity = similarity.to(self.device)
        sigmas, top_k_results = [], []
        for window in x.unbind(1):
            distances = population.compute_correlation_distances(window, window)
            sigmas.append(distances.mean())
            affinity = population.compute_log_affinity(distances, sigmas[-1], similarity)
            top_k_results.append(affinity.topk(min(self.neighbours, len(scans))))
        # Both are members × windows × neighbours.
        affinities, neighbours = (torch.stack(part, 1) for part in zip(*top_k_results, strict=True))
        edge_mask = affinities.isfinite().float()
        step_count = len(population.make_windows(scans.points)[0])
        members["x"] = x[:, :step_count].clone()
        members["sigma"] = torch.stack(sigmas)
        members["degree"] = 1 + edge_mask[:, :step_count, 0]  # the self-loop and one neighbour
        if self.transductive:
            members["nearest"] = neighbours[:, :step_count, 0]
            members["nearest_affinity"] = affinities[:, :step_count, 0]
        self.set_tensor_group("population", members)
        return {"x": x, "neighbours": neighbours, "edge_mask": edge_mask}

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        """Propagate each step window over the unaugmented nearest-neighbour graph."""
        smoothed = self.compute_window_features(scans).float()
        if self.tuning_graph == "identity":
            return {"smoothed": smoothed}
        subjects, members = population.encode_phenotypes(scans), self.get_tensor_group("population")
        similarity = population.compute_phenotype_similarity(subjects, members, self.phenotypes)
        similarity = similarity.to(self.device)
        members = {name: tensor.to(self.device) for name, tensor in members.items()}
        is_member = subjects["id"].to(self.device)[:, None] == members["id"]
        for index, x in enumerate(smoothed.unbind(1)):
            distances = population.compute_correlation_distances(x, members["x"][:, index])
            sigma = members["sigma"][index]
            affinity = population.compute_log_affinity(distances, sigma, similarity)
            if self.transductive:
                x.copy_(propagate_transductive(x, affinity, is_member, members, index))
            else:
                x.copy_(propagate_inductive(x, affinity, members, index))
        return {"smoothed": smoothed}

    @override
    def pretrain(self, scans: Scans) -> None:
        inputs = self.compute_training_inputs(scans)
        if self.schedule.dtype == torch.bfloat16 and self.device == "cpu":
            inputs["x"] = convert_to_bfloat16_inplace(inputs["x"])  # once instead of in every step
        self.train_network("pretrain", self.load_network(scans), inputs)

    @override
    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        network = self.load_network(train.scans)
        assert isinstance(network, GATENetwork)
        network.is_fine_tuning = True
        schedule = replace(
            self.schedule,
            epoch_count=self.scale_epochs(self.tuning_epochs),
            learning_rate=self.tuning_rate,
            decoupled_decay=False,
        )
        self.train_classifier(network, train, validation, schedule)

    @override
    def predict_proba(self, scans: Scans) -> Array:
        return self.compute_predictions(scans)
