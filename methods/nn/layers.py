"""Graph layers on dense batches. Adjacency entry (i, j) weights the message from node j to i."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.methods.nn.precision import is_cpu_bfloat16


class BaseLayer(nn.Module):
    """Module whose call is annotated to return a tensor."""

    if TYPE_CHECKING:

        @override
        def __call__(self, *args: Any) -> Tensor: ...


def apply_function(function: Any, *args: object) -> Tensor:
    """Call a `torch.autograd.Function`, whose `apply` has no type annotations."""
    return cast(Tensor, function.apply(*args))


class Linear(BaseLayer, nn.Linear):
    """`torch.nn.Linear` with an annotated return type."""


class Sequential(BaseLayer, nn.Sequential):
    """`torch.nn.Sequential` with an annotated return type."""


def make_glorot_linear(in_features: int, out_features: int, bias: bool = True) -> Linear:
    """Create a linear layer with Glorot-uniform weights and a zero bias."""
    layer = Linear(in_features, out_features, bias=bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def make_mlp(*widths: int, activation: nn.Module) -> Sequential:
    """Create linear layers of the given `widths`, with `activation` after all but the last."""
    layers: list[nn.Module] = []
    for in_features, out_features in pairwise(widths):
        layers += [Linear(in_features, out_features), activation]
    return Sequential(*layers[:-1])


def normalize_adjacency(edges: Tensor, use_out_degree: bool = False) -> Tensor:
    """Add self-loops and normalize symmetrically: D^(-1/2) (W + I) D^(-1/2).

    Parameters
    ----------
    edges : Tensor of shape (..., nodes, nodes)
        The edge weights W.
    use_out_degree : bool
        Whether to scale each sender by its out-degree, as DGL does, instead of its in-degree.

    Returns
    -------
    Tensor of shape (..., nodes, nodes)
    """
    receiver_scale = (edges.sum(-1, keepdim=True) + 1).rsqrt().to(edges.dtype)
    if use_out_degree:
        sender_scale = (edges.sum(-2, keepdim=True) + 1).rsqrt().to(edges.dtype)
    else:
        sender_scale = receiver_scale.mT
    adjacency = edges * receiver_scale
    adjacency.diagonal(dim1=-2, dim2=-1).add_(receiver_scale[..., 0])
    return adjacency.mul_(sender_scale)


class GraphConv(BaseLayer):
    """Graph convolution of Kipf and Welling, on the output of `normalize_adjacency`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = make_glorot_linear(in_features, out_features, bias)

    @override
    def forward(self, h: Tensor, adjacency: Tensor) -> Tensor:
        if self.linear.in_features <= self.linear.out_features:  # propagate the narrower tensor
            return self.linear(adjacency @ h)
        out = adjacency @ functional.linear(h, self.linear.weight)
        return out if self.linear.bias is None else out.add_(self.linear.bias.to(out.dtype))


class LayerNorm(BaseLayer, nn.LayerNorm):
    """Layer normalization that computes in float32 on a CPU, where bfloat16 is slower."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        if is_cpu_bfloat16(input):
            return super().forward(input.float()).bfloat16()
        return super().forward(input)


class NodeBatchNorm(BaseLayer, nn.BatchNorm1d):
    """Batch normalization over all nodes of all graphs."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, -2)).view_as(input)


def gather_rows(matrices: Tensor, indices: Tensor) -> Tensor:
    """Select the rows `indices[g]` of `matrices[g]` for each graph g."""
    return matrices.gather(1, indices[..., None].expand(-1, -1, matrices.shape[-1]))


def mask_diagonal(matrix: Tensor, value: float = 0.0) -> Tensor:
    """Return a copy of `matrix` with `value` on the diagonal."""
    diagonal = torch.eye(matrix.shape[-1], dtype=torch.bool, device=matrix.device)
    return matrix.masked_fill(diagonal, value)
