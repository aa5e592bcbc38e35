"""Attribution of a neural network's output to connections and ROIs, by integrated gradients."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import ArrayDict
from bench.datasets.cohort import Cohort
from bench.datasets.scans import Scans
from bench.methods.base import Method
from bench.methods.confounds.steps import ConnectivityCorrectionSteps
from bench.methods.features.matrices import stack_upper_triangles, vectorize_upper_triangle
from bench.methods.nn.base import (
    BaseGraphEncoder,
    BaseNeuralMethod,
    BaseNodeEncoder,
    BaseSupervisedMethod,
)
from bench.methods.nn.inputs import TensorDict
from bench.methods.nn.training import Batch
from bench.models.explanation.pattern import compute_pattern, standardize_outputs
from bench.models.explanation.stability import compute_stability, sample_halves

STEP_COUNT = 8  # Gauss-Legendre nodes on the path from the baseline to the scan
BATCH_SIZE = 4  # scans, each of which is evaluated at every step

# Maps the inputs, and the scan index of each of their rows, to rows × outputs.
type OutputFunction = Callable[[TensorDict, Tensor], Tensor]


def supports_attribution(method: Method) -> bool:
    """Return whether the output of `method` is a differentiable function of one scan's inputs."""
    if isinstance(method, BaseNodeEncoder):
        return not method.has_edge_features
    return isinstance(method, BaseSupervisedMethod | BaseGraphEncoder)


def summarize_attributions(method: BaseNeuralMethod, cohort: Cohort) -> ArrayDict:
    """Return the "roi_attribution" and, given inputs per ROI pair, "attribution" and "stability".

    An input's contribution is the covariance of its attribution with the standardized output, so
    the contributions sum to the output's standard deviation. Negative ones are set to 0.
    """
    scans = cohort.scans
    if isinstance(method.fold_steps, ConnectivityCorrectionSteps):
        scans = method.fold_steps.correct_scans(method, scans)
    inputs, roi_axes = method.compute_inputs(scans), _find_roi_axes(method, scans)
    compute_outputs = make_output_function(method, scans)
    batches = torch.arange(len(scans)).split(BATCH_SIZE)
    with torch.no_grad():
        outputs = torch.cat([compute_outputs(_select_rows(inputs, rows), rows) for rows in batches])
    standardized = standardize_outputs(outputs.numpy())
    means = {name: inputs[name].mean(0) for name in roi_axes}

    # The first row averages over all scans, and each other row over one resample.
    masks = np.vstack([np.ones(len(scans)), sample_halves(cohort, method.seed)], dtype=np.float32)
    weights = masks / masks.sum(1, keepdims=True).clip(1)
    connections = np.zeros((len(weights), math.comb(scans.rois, 2)), np.float32)
    rois = np.zeros(scans.rois, np.float32)
    for rows in batches:
        for index, scores in enumerate(standardized[rows.numpy()].T):
            attributions = compute_attributions(compute_outputs, inputs, means, rows, index)
            scan_weights = weights[:, rows.numpy()] * scores
            for name, axes in roi_axes.items():
                values = np.moveaxis(attributions[name].numpy(), axes, range(-len(axes), 0))
                values = values.reshape(len(rows), -1, *values.shape[-len(axes) :]).sum(1)
                if len(axes) == 2:
                    connections += scan_weights @ vectorize_upper_triangle(values + values.mT)
                else:
                    rois += scan_weights[0] @ values

    summaries = {"roi_attribution": rois.clip(0)}
    if (connections[0] > 0).any():
        correlations = stack_upper_triangles(scans.iter_matrices(), len(scans), scans.rois)
        signs = np.sign(compute_pattern(correlations, outputs.numpy())[0])
        summaries["attribution"] = signs * connections[0].clip(0)
        summaries["stability"] = compute_stability(connections[1:], connections[1:] > 0)
    return summaries


def compute_attributions(
    compute_outputs: OutputFunction,
    inputs: TensorDict,
    means: TensorDict,
    rows: Tensor,
    output_index: int,
) -> TensorDict:
    """Compute the integrated gradients (Sundararajan et al., 2017) of the inputs in `means`.

    The baseline is the mean input, except that zeros remain: a scan keeps its own graph.
    """
    from captum.attr import IntegratedGradients

    def forward(*arguments: Tensor) -> Tensor:
        *values, indices = arguments
        varied = dict(zip(means, values, strict=True))
        constant = {name: tensor for name, tensor in inputs.items() if name not in means}
        outputs = compute_outputs(_select_rows(constant, indices) | varied, indices)
        # Autograd rejects an unused input, such as the edge weights of an unweighted layer.
        return outputs[:, output_index] + 0 * sum(value.sum().cpu() for value in values)

    values = {name: inputs[name][rows] for name in means}
    attributions = IntegratedGradients(forward).attribute(
        tuple(values.values()),
        tuple(means[name] * (value != 0) for name, value in values.items()),
        additional_forward_args=rows,
        n_steps=STEP_COUNT,
    )
    return {name: x.detach().float().cpu() for name, x in zip(means, attributions, strict=True)}


def make_output_function(method: BaseNeuralMethod, scans: Scans) -> OutputFunction:
    """Return a function for the log-odds, the centered class logits or the predicted value."""
    network = method.load_network(scans).requires_grad_(False)

    def compute_outputs(inputs: TensorDict, rows: Tensor) -> Tensor:
        batch = Batch(inputs, torch.arange(len(rows), device=method.device))
        if isinstance(method, BaseGraphEncoder | BaseNodeEncoder):
            embeddings = network.compute_embeddings(batch).cpu()
            if isinstance(method, BaseNodeEncoder):
                embeddings = (
                    embeddings.mean(1) if method.readout == "mean" else embeddings.flatten(1)
                )
            outputs = _apply_probe(method, embeddings, scans[rows.numpy()])
        else:
            outputs = network.compute_logits(batch).cpu()
        if outputs.shape[1] == 2:
            return outputs.diff().float()
        return (
            outputs - outputs.mean(1, keepdim=True) if outputs.shape[1] > 2 else outputs
        ).float()

    return compute_outputs


def _apply_probe(method: BaseNeuralMethod, features: Tensor, scans: Scans) -> Tensor:
    """Compute the probe's scans × outputs differentiably, after any confound correction."""
    # The correction scales and shifts each entry, so two evaluations determine it.
    at_zero, at_one = (
        torch.from_numpy(
            method.fold_steps.correct_features(method, np.full(features.shape, value), scans)
        )
        for value in (0.0, 1.0)
    )
    corrected, probe = at_zero + (at_one - at_zero) * features, method.get_tensor_group("probe")
    return (corrected @ probe["weight"] + probe["bias"]).reshape(len(scans), -1)


def _select_rows(inputs: TensorDict, rows: Tensor) -> TensorDict:
    return {name: tensor[rows] for name, tensor in inputs.items()}


def _find_roi_axes(method: BaseNeuralMethod, scans: Scans) -> dict[str, tuple[int, ...]]:
    """Return the ROI axes of each floating-point input that has one or two.

    They are the axes that grow when an ROI is added. Sizes alone would be ambiguous, since the
    number of time points can equal the number of ROIs.
    """
    inputs = method.compute_inputs(scans[:1])
    extended = method.compute_inputs(scans[:1].select_rois(np.arange(scans.rois + 1) % scans.rois))
    roi_axes = {}
    for name, tensor in inputs.items():
        sizes = enumerate(zip(tensor.shape, extended[name].shape, strict=True))
        axes = tuple(axis for axis, pair in sizes if pair == (scans.rois, scans.rois + 1))
        if tensor.is_floating_point() and len(axes) in (1, 2):
            roi_axes[name] = axes
    return roi_axes
