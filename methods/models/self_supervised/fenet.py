"""FENet: a time-domain and a graph-frequency encoder, trained with a consistency loss."""

from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import setting
from bench.methods.features.graphs import NODE_FEATURES, build_brain_graph
from bench.methods.features.spectra import BANDS, compute_band_indices, compute_fourier_basis
from bench.methods.nn.base import NODE_FEATURES_HELP, BaseNodeEncoder
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import BaseLayer, Linear, make_glorot_linear, normalize_adjacency
from bench.methods.nn.losses import compute_decorrelation_loss, standardize_columns
from bench.methods.nn.precision import FLOAT32_BYTES, promote_to_float32
from bench.methods.nn.training import BaseNetwork, Batch

DOMAINS = ("time", "frequency")


def compute_time_inputs(scan: Array, edge_density: float, node_features: str) -> dict[str, Array]:
    """Return the normalized `adjacency` and the once-propagated features, `smoothed`."""
    graph = build_brain_graph(scan, edge_density, node_features)
    adjacency = normalize_adjacency(torch.from_numpy(graph["edges"])).numpy()
    return {"adjacency": adjacency, "smoothed": adjacency @ graph["x"]}


def compute_frequency_inputs(
    scan: Array, edge_density: float, node_features: str
) -> dict[str, Array]:
    """Return the Fourier `basis` (ROIs × frequencies) and `spectrum` (frequencies × features)."""
    graph = build_brain_graph(scan, edge_density, node_features)
    _, basis = compute_fourier_basis(graph["edges"])
    return {"basis": basis, "spectrum": basis.T @ graph["x"]}  # Eq. 3


class TimeEncoder(BaseLayer):
    """TGNN: two layers of Eq. 9. The first propagation has no parameters and is precomputed."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (make_glorot_linear(width, width, bias=False) for _ in range(2))

    @override
    def forward(self, smoothed: Tensor, adjacency: Tensor) -> Tensor:
        return self.second(adjacency @ self.first(smoothed).relu_())


class FrequencyEncoder(BaseLayer):
    """FGNN: Fourier graph operators (Eq. 10), the inverse transform (Eq. 4), and an MLP."""

    def __init__(self, width: int, layer_count: int) -> None:
        super().__init__()
        self.operators = nn.ModuleList(
            make_glorot_linear(width, width, bias=False) for _ in range(layer_count)
        )
        self.biases = nn.Parameter(torch.zeros(layer_count, width))
        self.hidden, self.output = Linear(width, width), Linear(width, width)

    @override
    def forward(self, spectrum: Tensor, basis: Tensor) -> Tensor:
        terms = []
        for operator, bias in zip(self.operators, self.biases.to(spectrum.dtype), strict=True):
            spectrum = operator(spectrum)
            terms.append((spectrum + bias).relu_())
        # The MLP's first product commutes with the inverse transform, and is cheaper before it.
        hidden = basis @ functional.linear(sum(terms[1:], terms[0]), self.hidden.weight)
        return self.output(hidden.add_(self.hidden.bias.to(hidden.dtype)).relu_())


class FENetNetwork(BaseNetwork):
    """One encoder for each domain in `FENet.trained_domains`."""

    def __init__(self, method: FENet, width: int) -> None:
        super().__init__()
        self.method = method
        if "time" in method.trained_domains:
            self.time = TimeEncoder(width)
        if "frequency" in method.trained_domains:
            self.frequency = FrequencyEncoder(width, method.fgo_layers)

    def encode_nodes(self, batch: Batch, domain: str, mask_rate: float = 0.0) -> Tensor:
        """Return the embeddings of the encoder for `domain`, of shape scans × ROIs × width."""
        encoder: BaseLayer
        if domain == "time":
            encoder, x, operator = self.time, batch["smoothed"], batch["adjacency"]
        else:
            encoder, x, operator = self.frequency, batch["spectrum"], batch["basis"]
        if mask_rate:
            x = self.rng.mask_columns(x, mask_rate)
        return encoder(x, operator)

    def compute_views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the two embeddings that the loss aligns."""
        if self.method.trained_domains == DOMAINS:
            return self.encode_nodes(batch, "time"), self.encode_nodes(batch, "frequency")
        domain, mask_rate = self.method.domains, self.method.mask_rate
        return (
            self.encode_nodes(batch, domain, mask_rate),
            self.encode_nodes(batch, domain, mask_rate),
        )

    @override
    def compute_loss(self, batch: Batch) -> Tensor:
        """Compute the loss of Eq. 11, or one of the alternatives in Figure 8."""
        method = self.method
        z1, z2 = self.compute_views(batch)
        if method.standardise:
            z1, z2 = (standardize_columns(z) / z.shape[1] ** 0.5 for z in (z1, z2))
        if method.objective == "cca":
            loss = promote_to_float32((z1 - z2).square().sum((1, 2))).mean()
        else:
            similarity = functional.cosine_similarity(
                promote_to_float32(z1), promote_to_float32(z2), dim=-1
            )
            loss = 1 - similarity.mean()
        if method.objective == "cosine":
            return loss
        return (
            loss
            + method.gamma * compute_decorrelation_loss(z1)
            + method.beta * compute_decorrelation_loss(z2)
        )

    @override
    def compute_embeddings(self, batch: Batch) -> Tensor:
        if self.method.domains != "both":
            return self.encode_nodes(batch, self.method.domains)
        return torch.add(*self.compute_views(batch)) / 2


class FENet(BaseNodeEncoder):
    """Self-supervised learning on frequency-enhanced brain networks (Liu et al., 2025)."""

    name, title = "fenet", "FENet"
    citation = (
        "Liu, Zhu, Dong, Dang, Ma, Ren and Xia, Data-Efficient Psychiatric Disorder Detection via "
        "Self-supervised Learning on Frequency-enhanced Brain Networks, arXiv:2509.10524, 2025"
    )
    departures = (
        "Implemented from the paper: the authors' repository has no graph Fourier transform or "
        "frequency bands.",
        "The paper specifies no readout. Ours computes the ROI-by-ROI correlation matrix of the "
        "fused embedding, and projects it to the tangent space.",
        "The Fourier graph operators act on the feature axis and have real biases, since the "
        "paper's dimensions are inconsistent and the transform of a real Laplacian is real.",
        "The paper's 200 iterations are interpreted as 200 epochs with minibatches of 32.",
    )

    gamma = setting(1e-5, "weight of the time-domain decorrelation loss", low=0)
    beta = setting(1e-4, "weight of the frequency-domain decorrelation loss", low=0)
    bands = setting("low+high", "graph frequency bands kept", choices=["low+high", "all", *BANDS])
    band_share = setting(
        0.2, "fraction of the eigenvalues in each of the low and high bands", low=0, high=0.5
    )
    fgo_layers = setting(3, "number of Fourier graph operator layers", low=1, high=20)
    domains = setting("both", "encoders used for the readout", choices=["both", *DOMAINS])
    second_view = setting(
        "masked",
        "second view of the loss when the readout uses one encoder",
        choices=["masked", "other-domain"],
        formerly="masked",
    )
    mask_rate = setting(0.2, "feature mask rate of masked views", low=0, high=0.99)
    objective = setting("cca", "loss function", choices=["cca", "cosine", "cosine+decorrelation"])
    standardise = setting(False, "standardise the embeddings before the loss, as in CCA-SSG")
    node_features = setting(
        "signals", NODE_FEATURES_HELP, choices=NODE_FEATURES, formerly="signals"
    )
    binary_edges = None  # removes the setting: FENet's graph is always weighted
    epochs = 200
    rate = 1e-5
    weight_decay = 0.01
    decoupled_decay = True

    space = {
        "gamma": [1e-6, 1e-5, 1e-4],
        "beta": [1e-5, 1e-4, 1e-3],
        "rate": [1e-5, 1e-4],
        "bands": ["low+high", "all"],
        "fgo_layers": [2, 3],
        "edge_share": [0.1, 0.2],
        "readout": ["tangent", "mean"],
    }
    grid = ("gamma", "beta", "rate")

    @property
    def trained_domains(self) -> tuple[str, ...]:
        """The domains that have an encoder, including any that the readout does not use."""
        if self.domains == "both" or self.second_view == "other-domain":
            return DOMAINS
        return (self.domains,)

    def select_frequencies(self, roi_count: int) -> Array:
        """Return the indices of the ascending eigenvalues that lie in `bands`."""
        band_indices = compute_band_indices(roi_count, self.band_share)
        band_names = BANDS if self.bands == "all" else self.bands.split("+")
        return np.concatenate([band_indices[name] for name in band_names])

    @override
    def compute_inputs(self, scans: Scans) -> TensorDict:
        graph_args = (self.edge_share, self.node_features)
        inputs: TensorDict = {}
        if "time" in self.trained_domains:
            inputs |= compute_per_scan(
                compute_time_inputs, scans, *graph_args, reads=self.reads, device=self.device
            )
        if "frequency" in self.trained_domains:
            unfiltered = compute_per_scan(
                compute_frequency_inputs, scans, *graph_args, reads=self.reads, device=self.device
            )
            indices = torch.from_numpy(self.select_frequencies(scans.rois)).to(self.device)
            inputs["spectrum"] = unfiltered["spectrum"].index_select(1, indices)  # Eq. 5
            inputs["basis"] = unfiltered["basis"].index_select(2, indices)
        return inputs

    @override
    def estimate_input_bytes(self, roi_count: int, timepoint_count: int) -> int:
        feature_count = self.count_node_features(roi_count, timepoint_count)
        row_count = 0
        if "time" in self.trained_domains:
            row_count += roi_count
        if "frequency" in self.trained_domains:
            row_count += len(self.select_frequencies(roi_count))
        return FLOAT32_BYTES * row_count * (roi_count + feature_count)

    @override
    def build_network(self, roi_count: int, timepoint_count: int) -> BaseNetwork:
        return FENetNetwork(self, self.count_node_features(roi_count, timepoint_count))
