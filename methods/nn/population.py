"""Inputs of GATE: sliding-window connectivity, and population graphs whose nodes are subjects."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.features.covariates import (
    CATEGORICAL_COVARIATES,
    UNKNOWN_CODE,
    encode_categories,
)
from bench.methods.features.graphs import (
    covariance_to_correlation,
    estimate_ledoit_wolf,
    standardize_signals,
)
from bench.methods.nn.inputs import TensorDict
from bench.methods.nn.readout import normalize_vectors

WINDOW_LENGTH, WINDOW_STRIDE, WINDOW_SCALES = 30, 15, (10, 20, 40, 50)
MIN_FULL_SIZE_TIMEPOINTS = 60  # in a shorter scan, windows are scaled down
MIN_WINDOW_LENGTH = 3
AGE_TOLERANCE_YEARS = 2


def make_windows(timepoint_count: int) -> tuple[list[slice], list[slice]]:
    """Return the step windows and the multi-scale windows within `timepoint_count` time points."""
    factor = min(1, timepoint_count / MIN_FULL_SIZE_TIMEPOINTS)
    length, stride, *scales = (
        max(MIN_WINDOW_LENGTH, int(size * factor))
        for size in (WINDOW_LENGTH, WINDOW_STRIDE, *WINDOW_SCALES)
    )
    margin = (max(scales) + 1) // 2
    return (
        [slice(start, start + length) for start in range(0, timepoint_count - length + 1, stride)],
        [
            slice(center - scale // 2, center - scale // 2 + scale)
            for scale in scales
            for center in range(margin, timepoint_count - margin, stride)
        ],
    )


def compute_window_features(signals: Array, multi_scale: bool) -> dict[str, Array]:
    """Compute the correlations "x", windows × ROI pairs, in float16 to limit their memory."""
    (step_windows, scale_windows), roi_count = make_windows(len(signals)), signals.shape[1]
    pair_indices = np.ravel_multi_index(np.triu_indices(roi_count, 1), (roi_count, roi_count))
    windows = step_windows + scale_windows if multi_scale else step_windows
    rows = []
    for _, group in groupby(windows, lambda window: window.stop - window.start):
        x = standardize_signals(np.stack([signals[window] for window in group]))
        correlations = covariance_to_correlation(estimate_ledoit_wolf(x))
        rows.append(correlations.reshape(len(x), -1).take(pair_indices, axis=1))
    return {"x": torch.from_numpy(np.concatenate(rows)).half().numpy()}


def encode_phenotypes(scans: Scans) -> TensorDict:
    """Encode the ID, site, sex and age of `scans` as tensors that a model can store."""
    return {
        "id": torch.tensor([int(scan_id, 16) >> 1 for scan_id in scans.ids]),  # 63 bits fit int64
        "site": torch.from_numpy(encode_categories(scans.site)),
        "sex": torch.from_numpy(encode_categories(scans.sex)),
        "age": torch.from_numpy(scans.age).clone(),
    }


def compute_phenotype_similarity(
    subjects: TensorDict, nodes: TensorDict, use_phenotypes: bool
) -> Tensor:
    """Count the matches in sex, site and age: GATE's q, subjects × nodes.

    `subjects` and `nodes` come from `encode_phenotypes`. The similarity of a scan to itself is 0.
    Without `use_phenotypes`, every other similarity is 1.
    """
    is_different = subjects["id"][:, None] != nodes["id"]
    if not use_phenotypes:
        return is_different.float()
    match_count = ((subjects["age"][:, None] - nodes["age"]).abs() < AGE_TOLERANCE_YEARS).float()
    for name in CATEGORICAL_COVARIATES:
        match_count += (subjects[name][:, None] == nodes[name]) & (nodes[name] != UNKNOWN_CODE)
    return match_count * is_different


def compute_correlation_distances(subjects: Tensor, nodes: Tensor) -> Tensor:
    """Compute subjects × nodes: one minus the correlation of the features in one window."""

    def normalize_rows(x: Tensor) -> Tensor:
        x = x.float()
        return normalize_vectors(x - x.mean(1, keepdim=True))

    node_vectors = normalize_rows(nodes)
    subject_vectors = node_vectors if subjects is nodes else normalize_rows(subjects)
    return 1 - subject_vectors @ node_vectors.T


def compute_log_affinity(distance: Tensor, sigma: Tensor, similarity: Tensor) -> Tensor:
    """Compute log(similarity · exp(−distance² / 2σ²)), which is −∞ where `similarity` is 0."""
    return similarity.log() - distance.square() / (2 * sigma.square().clamp(min=1e-12))


def build_adjacency(neighbors: Tensor, is_linked: Tensor) -> Tensor:
    """Build the directed nodes × nodes adjacency matrix of a k-nearest-neighbor graph.

    `neighbors` and `is_linked` are nodes × k. `is_linked` is 0 where a node has fewer than k.
    """
    return is_linked.new_zeros(len(is_linked), len(is_linked)).scatter_(1, neighbors, is_linked)
