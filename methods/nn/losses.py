"""Losses shared by several methods. Custom backward passes halve the number of matrix products."""

from typing import Any, cast

import torch
from torch import Tensor

from bench.methods.nn.layers import apply_function
from bench.methods.nn.precision import promote_to_float32

STD_EPSILON = 1e-6  # added to a standard deviation before dividing by it


class _Gram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        ctx.save_for_backward(z)
        return z.mT @ z

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (z,) = ctx.saved_tensors
        return cast(Tensor, z @ (grad + grad.mT).to(z.dtype))


def compute_gram(z: Tensor) -> Tensor:
    """Compute ZᵀZ over the last two axes of `z`."""
    return apply_function(_Gram, z)


def compute_identity_distance(matrix: Tensor) -> Tensor:
    """Compute the squared Frobenius norm ‖M − I‖², averaged over the batch axes."""
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return (matrix - identity).square().sum((-2, -1)).mean()


class _Decorrelation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        row_count, column_count = z.shape[-2:]
        # ZZᵀ and ZᵀZ have the same nonzero eigenvalues, so the smaller product suffices.
        residual = z @ z.mT if row_count < column_count else z.mT @ z
        residual.diagonal(dim1=-2, dim2=-1).sub_(1)
        ctx.save_for_backward(z, residual)
        loss = promote_to_float32(residual.square().sum((-2, -1))).mean()
        return loss + max(column_count - row_count, 0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        z, residual = ctx.saved_tensors
        scaled = (residual * (4 * grad / z.shape[:-2].numel())).to(z.dtype)
        return cast(Tensor, scaled @ z if z.shape[-2] < z.shape[-1] else z @ scaled)


def compute_decorrelation_loss(z: Tensor) -> Tensor:
    """Compute ‖ZᵀZ − I‖², averaged over the batch axes."""
    return apply_function(_Decorrelation, z)


def standardize_columns(z: Tensor) -> Tensor:
    """Scale each column of `z` (… × rows × columns) to mean 0 and standard deviation 1."""
    return (z - z.mean(-2, keepdim=True)) / (z.std(-2, keepdim=True) + STD_EPSILON)


class _NodeInfoNCE(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, tau: float, intra_view: bool) -> Tensor:
        node_count = z.shape[1] // 2
        scale = torch.linalg.vector_norm(z, dim=-1, keepdim=True).clamp_(min=1e-12).reciprocal_()
        z = z * scale.to(z.dtype)
        anchors, samples = (z, z) if intra_view else (z[:, :node_count], z[:, node_count:])
        # Cosine similarity is at most 1, so this bound replaces the maximum of a stable softmax.
        similarity = torch.baddbmm(z.new_full((), -1 / tau), anchors, samples.mT, alpha=1 / tau)
        positive_offset = node_count if intra_view else 0
        positive = promote_to_float32(similarity.diagonal(positive_offset, -2, -1)).mean()
        similarity.exp_()
        if intra_view:
            similarity.diagonal(dim1=-2, dim2=-1).zero_()
        row_sums = similarity.sum(-1, keepdim=True)
        ctx.save_for_backward(z, scale, similarity, row_sums)
        ctx.tau, ctx.intra_view = tau, intra_view
        return promote_to_float32(row_sums).log().mean() - positive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        z, scale, similarity, row_sums = ctx.saved_tensors
        node_count, inverse_sums = z.shape[1] // 2, row_sums.reciprocal().to(z.dtype)
        if ctx.intra_view:
            weights = (inverse_sums + inverse_sums.mT).mul_(similarity)
            weights.diagonal(node_count, -2, -1).sub_(2)
            weights.diagonal(-node_count, -2, -1).sub_(2)
            z_grad = weights @ z
        else:
            weights = inverse_sums * similarity
            weights.diagonal(dim1=-2, dim2=-1).sub_(1)
            z_grad = torch.cat([weights @ z[:, node_count:], weights.mT @ z[:, :node_count]], dim=1)
        # Backpropagate through the L2 normalization.
        z_grad.addcmul_(z, (z_grad * z).sum(-1, keepdim=True), value=-1)
        return z_grad.mul_((scale * (grad / (ctx.tau * row_sums.numel()))).to(z.dtype)), None, None


def compute_node_info_nce(views: Tensor, tau: float, intra_view: bool = True) -> Tensor:
    """Compute the node-level InfoNCE loss, with negatives from the anchor's graph only.

    Parameters
    ----------
    views : Tensor of shape (graphs, 2, nodes, width)
        The node embeddings of two views.
    tau : float
        The temperature.
    intra_view : bool
        If true, both views supply anchors and negatives, as in GRACE. Otherwise the anchors come
        from the first view and the negatives from the second.

    Returns
    -------
    Tensor
        The mean loss over anchors.
    """
    return apply_function(_NodeInfoNCE, views.flatten(1, 2), tau, intra_view)
