"""Mapping of a fitted tangent-space model to another atlas."""

import math

import numpy as np

from bench.datasets.atlases.mapping import AtlasMap
from bench.methods.base import Method
from bench.methods.features.matrices import compute_matrix_log, compute_whitening
from bench.methods.probe.base import BaseConnectivityMethod
from bench.methods.probe.tangent import TangentSpaceMixin


def can_map_method(method: Method) -> bool:
    """Return whether `map_method` applies. A confound correction is specific to its atlas."""
    return (
        isinstance(method, BaseConnectivityMethod)
        and isinstance(method, TangentSpaceMixin)
        and method.fold_steps is Method.fold_steps
    )


def map_method(method: Method, atlas_map: AtlasMap) -> Method:
    """Return a copy of the fitted `method` for scans on the target atlas of `atlas_map`.

    The weights and the logarithm of the reference point are both mapped, so no scan on the target
    atlas is needed, and each prediction remains independent of the other scans.
    """
    assert isinstance(method, BaseConnectivityMethod)
    mapped = method.copy()
    mapped.feature_cache = None
    source_count, target_count = atlas_map.overlap.shape
    edge_count = math.comb(source_count, 2)
    weight = method.get_state_group("probe")["weight"]
    edge_weight = atlas_map.map_edges(weight[:edge_count].T).T
    mapped.state["probe.weight"] = np.concatenate([edge_weight, weight[edge_count:]])
    # The isotropic part is kept apart, so that an uncovered ROI retains a typical variance.
    mean_log = -2 * compute_matrix_log(np.asarray(method.state["whitening"], np.float64))
    level = np.trace(mean_log, axis1=-2, axis2=-1)[..., None, None] / source_count
    mean_log = atlas_map.map_matrices(mean_log - level * np.eye(source_count))
    mapped.state["whitening"] = compute_whitening(mean_log + level * np.eye(target_count))
    return mapped
