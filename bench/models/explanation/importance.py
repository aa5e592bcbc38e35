"""The group-level summaries that `fit` stores for `explain`, computed on the training cohort."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.core.warnings import emit_warning
from bench.datasets.atlases.geometry import resolve_networks
from bench.datasets.cohort import Cohort
from bench.evaluation import fitting
from bench.methods.base import Method
from bench.methods.confounds.steps import BaseCorrectionSteps
from bench.methods.probe.base import BaseProbeMethod
from bench.models.explanation.bands import compute_probe_outputs, select_sample, summarize_bands
from bench.models.explanation.networks import NetworkTest, run_network_test
from bench.models.explanation.pattern import summarize_pattern

if TYPE_CHECKING:
    from bench.methods.nn.base import BaseNeuralMethod

MAX_ATTRIBUTED_SCANS = 200


def compute_explanation(method: Method, cohort: Cohort) -> ArrayDict:
    """Return group-level summaries, or {} for a method that cannot be explained.

    Networks are tested only if they are known without a download.
    """
    summaries = compute_importance(method, cohort)
    if not summaries:
        return {}
    summaries["fingerprint"] = encode_fingerprint(cohort)
    if networks := resolve_networks(cohort.atlas, download=False):
        summaries["network_test"] = run_adjusted_network_test(method, cohort, networks).to_array()
    return summaries


def compute_importance(method: Method, cohort: Cohort) -> ArrayDict:
    """Return the summaries of the model itself: its pattern and bands, or its attributions."""
    if isinstance(method, BaseProbeMethod) and method.has_edge_features:
        features = method.get_corrected_features(cohort.scans)
        outputs = compute_probe_outputs(method, features)
        connections = features[:, : math.comb(cohort.scans.rois, 2)]
        summaries = summarize_pattern(connections, outputs, cohort, method.seed)
        if cohort.scans.has_series:  # matrices have no frequencies
            summaries |= summarize_bands(method, cohort, outputs)
        return summaries
    if _supports_attribution(method):
        from bench.models.explanation.attribution import summarize_attributions

        try:
            return summarize_attributions(
                method, cohort[select_sample(cohort, MAX_ATTRIBUTED_SCANS)]
            )
        except fitting.METHOD_ERRORS as error:
            if method.built_in:
                raise
            # A user's network may train and yet not be differentiable in its inputs.
            emit_warning(
                "The model is trained, but cannot be explained: the gradient with respect to its "
                f"inputs fails with {fitting.describe_error(error)}"
            )
    return {}


def is_explainable(method: Method) -> bool:
    """Return whether `compute_importance` supports `method`."""
    is_linear = isinstance(method, BaseProbeMethod) and method.has_edge_features
    return is_linear or _supports_attribution(method)


def _supports_attribution(method: Method) -> TypeGuard[BaseNeuralMethod]:
    if not method.is_neural:
        return False
    from bench.models.explanation.attribution import supports_attribution  # imports torch

    return supports_attribution(method)


def run_adjusted_network_test(
    method: Method, cohort: Cohort, networks: Sequence[str]
) -> NetworkTest:
    """Test the pairs of `networks`, given the columns that `method` is corrected for."""
    if not isinstance(method.fold_steps, BaseCorrectionSteps):
        return run_network_test(cohort, networks, (), "", method.seed)
    correction = method.fold_steps.correction
    return run_network_test(cohort, networks, correction.adjust, correction.harmonise, method.seed)


def encode_fingerprint(cohort: Cohort) -> Array:
    """Return the bytes of the fingerprint of `cohort`."""
    return np.frombuffer(cohort.fingerprint.encode(), np.uint8)
