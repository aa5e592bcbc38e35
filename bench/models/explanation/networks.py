"""The test of the target's association with the mean connectivity of each pair of networks.

It reads the scans and labels, and not the model, whose outputs were fitted to the same labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import msgspec
import numpy as np

from bench.core.arrays import Array
from bench.datasets.atlases.catalogue import YEO_NETWORKS
from bench.datasets.atlases.geometry import OTHER_NETWORK
from bench.datasets.cohort import Cohort
from bench.datasets.preparation.nuisance import find_uncovered_rois, get_covariate_values
from bench.datasets.scans import Scans
from bench.datasets.targets import DEFAULT_TARGET, Target
from bench.methods.confounds.design import build_design_matrix, encode_column, fit_design
from bench.methods.features.graphs import fisher_transform
from bench.models.explanation.permutation import run_permutation_test, sample_permutations


@dataclass(frozen=True)
class NetworkTest:
    """Group-level results, with one entry per pair of `list_network_pairs`.

    Field names are part of the storage format. None marks a pair that cannot be tested.
    """

    networks: list[str]  # of each ROI
    covariates: list[str]
    subject_count: int
    permutation_count: int
    contrast: list[str]
    effect: list[float | None]
    statistic: list[float | None]
    p_fwe: list[float | None]

    def to_array(self) -> Array:
        """Encode as JSON bytes, which a model's weights file can store."""
        return np.frombuffer(msgspec.json.encode(self), np.uint8)

    @classmethod
    def from_array(cls, array: Array) -> Self:
        """Decode the result of `to_array`."""
        return msgspec.json.decode(array.tobytes(), type=cls)


def index_networks(networks: Sequence[str]) -> tuple[list[str], Array]:
    """Return the distinct `networks` and the index of each ROI's.

    Yeo's networks come first in their usual order, and then the others in order of appearance.
    """
    ranks = {name: rank for rank, name in enumerate(YEO_NETWORKS)}
    names = sorted(
        dict.fromkeys(networks),
        key=lambda name: (name == OTHER_NETWORK, ranks.get(name, len(ranks))),
    )
    return names, np.array([names.index(name) for name in networks])


def list_network_pairs(networks: Sequence[str]) -> tuple[Array, Array]:
    """Return the network indices of each pair with a connection, such as a network and itself."""
    sizes = np.bincount(index_networks(networks)[1])
    first, second = np.triu_indices(len(sizes))
    has_connections = (first != second) | (sizes[first] > 1)
    return first[has_connections], second[has_connections]


def assign_network_pairs(networks: Sequence[str]) -> Array:
    """Return for each connection the index of its pair in `list_network_pairs`."""
    names, indices = index_networks(networks)
    first, second = list_network_pairs(networks)
    pair_indices = np.zeros((len(names), len(names)), int)
    pair_indices[first, second] = pair_indices[second, first] = np.arange(len(first))
    rows, columns = np.triu_indices(len(networks), 1)
    return np.asarray(pair_indices[indices[rows], indices[columns]])


def compute_network_connectivity(scans: Scans, networks: Sequence[str]) -> Array:
    """Compute the mean Fisher z, scans × pairs, over the ROIs with signal; NaN if there is none."""
    names, indices = index_networks(networks)
    membership, pairs = np.eye(len(names))[indices], list_network_pairs(networks)
    means = []
    for matrix, uncovered in zip(scans.iter_matrices(), find_uncovered_rois(scans), strict=True):
        sizes = membership[~uncovered].sum(0)
        counts = (np.outer(sizes, sizes) - np.diag(sizes))[pairs]
        sums = (membership.T @ fisher_transform(matrix) @ membership)[pairs]
        means.append(sums / np.where(counts > 0, counts, np.nan))
    return np.array(means)


def run_network_test(
    cohort: Cohort, networks: Sequence[str], adjust: Sequence[str], harmonise: str, seed: int
) -> NetworkTest:
    """Test each pair of networks, given the site and the columns `adjust` and `harmonise`.

    Every scan of `cohort` needs a label. A subject's scans with the same label are averaged.
    """
    scans = cohort.scans
    _, first_scans, units = np.unique(cohort.observations, return_index=True, return_inverse=True)

    def average_scans(values: Array) -> Array:
        sums, counts = np.zeros((2, len(first_scans), values.shape[1]))
        np.add.at(sums, units, np.nan_to_num(values))
        np.add.at(counts, units, np.isfinite(values))
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    batch_columns = [name for name in dict.fromkeys(["site", harmonise]) if name]
    codes = {name: encode_column(get_covariate_values(scans, name)) for name in batch_columns}
    batches = average_scans(
        np.hstack([column[:, None] == np.unique(column) for column in codes.values()])
    )
    blocks = np.unique(batches, axis=0, return_inverse=True)[1]
    design = build_design_matrix(scans, adjust, fit_design(scans, adjust))
    covariates = np.hstack([batches, average_scans(design)])

    values = average_scans(compute_network_connectivity(scans, networks))
    regressors, contrasts = _encode_target(cohort.target, cohort.labels[first_scans])
    groups = cohort.groups[first_scans]
    permutations = sample_permutations(groups, blocks, np.random.default_rng(seed))
    result = run_permutation_test(
        _impute_values(values, covariates),
        regressors,
        np.array(list(contrasts.values())),
        covariates,
        groups,
        permutations,
    )
    is_tested = np.isfinite(values).any(0) & np.isfinite(result.p_fwe)

    def list_tested(column: Array) -> list[float | None]:
        return [float(x) if is_ok else None for x, is_ok in zip(column, is_tested, strict=True)]

    varying_batches = [name for name, column in codes.items() if len(np.unique(column)) > 1]
    return NetworkTest(
        networks=list(networks),
        covariates=list(dict.fromkeys([*varying_batches, *adjust])),
        subject_count=cohort.count_people(),
        permutation_count=len(permutations),
        contrast=[list(contrasts)[index] for index in result.contrast],
        effect=list_tested(result.effect),
        statistic=list_tested(result.statistic),
        p_fwe=list_tested(result.p_fwe),
    )


def _encode_target(target: Target, labels: Array) -> tuple[Array, dict[str, Array]]:
    """Return the regressors, and by name the contrasts: all pairs of classes, or one slope."""
    if not target.class_names:
        standardized = (labels - labels.mean()) / (labels.std() or 1)
        return standardized[:, None], {f"per SD of {target.column}": np.ones(1)}
    names = ("controls", "patients") if target == DEFAULT_TARGET else target.class_names
    one_hot = np.eye(len(names))
    return one_hot[labels], {
        f"{names[second]} minus {names[first]}": one_hot[second] - one_hot[first]
        for first, second in combinations(range(len(names)), 2)
    }


def _impute_values(values: Array, covariates: Array) -> Array:
    """Replace NaN by its prediction from `covariates`, so that it adds nothing to an effect."""
    values = values.copy()
    for index in np.flatnonzero(np.isnan(values).any(0)):
        is_known = np.isfinite(values[:, index])
        slopes = np.linalg.lstsq(covariates[is_known], values[is_known, index])[0]
        values[~is_known, index] = covariates[~is_known] @ slopes
    return values
