"""Readout of one feature vector per scan from node embeddings or signals.

Resting-state scans are not aligned in time, so the columns of an embedding are not comparable
across subjects. Correlations between ROIs are, and the tangent space makes them suitable for a
linear model.
"""

import torch
from torch import Tensor
from torch.nn import functional

from bench.core.arrays import Array
from bench.methods.features.matrices import compute_matrix_log, vectorize_upper_triangle

READOUTS = ("tangent", "mean", "concat")


def normalize_vectors(x: Tensor) -> Tensor:
    """Scale `x` to unit norm along the last axis."""
    return functional.normalize(x, dim=-1).to(x.dtype)


def compute_shrunk_correlation(rows: Tensor, shrinkage: float) -> Tensor:
    """Compute the correlations of `rows`, … × ROIs × width, shrunk toward the identity."""
    rows = normalize_vectors(rows - rows.mean(-1, keepdim=True))
    matrices = (rows @ rows.mT).mul_(1 - shrinkage)
    matrices.diagonal(dim1=-2, dim2=-1).fill_(1)
    return matrices


def project_to_tangent_space(matrices: Tensor, whitening: Array) -> Array:
    """Return the tangent vectors of `matrices`, scans × ROI pairs, at the mean of `whitening`.

    The logarithms are computed on the CPU, whose eigensolver is the faster one at these sizes.
    """
    factor = torch.from_numpy(whitening).to(matrices.device)
    return vectorize_upper_triangle(compute_matrix_log((factor @ matrices @ factor).cpu().numpy()))
