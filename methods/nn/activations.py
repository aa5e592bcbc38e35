"""Activations with the values and gradients of torch's, but faster on a CPU.

A CPU multiplies bfloat16 matrices, but has no elementwise bfloat16 arithmetic: torch converts each
entry to float32 and back. A bfloat16 number has the sign of the int16 with the same bits, and zero
is 0 in both types. Clamping at zero and masking can therefore use integer instructions, which need
no conversion.
"""

from typing import Any, override

import torch
from torch import Tensor, nn

from bench.methods.nn.layers import BaseLayer, apply_function
from bench.methods.nn.precision import is_cpu_bfloat16


def view_as_bits(x: Tensor) -> Tensor:
    """Return an int16 view of a bfloat16 CPU tensor, or any other tensor unchanged."""
    return x.view(torch.int16) if is_cpu_bfloat16(x) else x


def mask_relu_gradient(grad: Tensor, relu_output: Tensor) -> Tensor:
    """Return `grad` where `relu_output` is positive, and 0 elsewhere."""
    return view_as_bits(relu_output).sign().mul_(view_as_bits(grad)).view(grad.dtype)


class _MaskedReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor) -> Tensor:
        output = view_as_bits(x).clamp(min=0).mul_(mask).view(x.dtype)
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return mask_relu_gradient(grad, *ctx.saved_tensors), None


def apply_masked_relu(x: Tensor, mask: Tensor) -> Tensor:
    """Compute ReLU(`x`) × `mask`, for a `RandomGenerator.sample_mask` of the same shape."""
    return apply_function(_MaskedReLU, x, mask) if x.is_cpu else (x * mask).relu_()


class _PReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor) -> Tensor:
        negative = view_as_bits(x).clamp(max=0).view(x.dtype)
        ctx.save_for_backward(negative, slope)
        return torch.addcmul(x, negative, (slope - 1).to(x.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        negative, slope = ctx.saved_tensors
        slope_grad = (grad * negative).sum()
        x_grad = torch.addcmul(grad, negative.sign().mul_(grad), (1 - slope).to(grad.dtype))
        return x_grad, slope_grad


class PReLU(BaseLayer):
    """Parametric ReLU with a single slope.

    torch's CPU kernel is not vectorised, and would take half of GCA's training time.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.tensor(0.25))

    @override
    def forward(self, x: Tensor) -> Tensor:
        return apply_function(_PReLU, x, self.slope)
