"""Kernels for ReLU(a_i + b_j) over all node pairs, the bottleneck of A-GCL and BrainNetCNN."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.methods.nn.activations import mask_relu_gradient, view_as_bits
from bench.methods.nn.layers import apply_function
from bench.methods.nn.precision import is_cpu_bfloat16, promote_to_float32

INT16_MAX = 2**15 - 1


def compute_pair_scores(receiver: Tensor, sender: Tensor, weight: Tensor) -> Tensor:
    """Compute `weight` · ReLU(`receiver`_i + `sender`_j), of shape graphs × nodes × nodes.

    `receiver` and `sender` are graphs × nodes × width.
    """
    if is_cpu_bfloat16(receiver):
        return apply_function(
            _IntegerPairScores, promote_to_float32(receiver), promote_to_float32(sender), weight
        )
    return apply_function(_PairScores, receiver, sender, weight.to(receiver.dtype))


def _iter_chunks(receiver: Tensor, sender: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield a slice of graphs, with its receivers and senders shaped to broadcast over pairs."""
    chunk_size = len(receiver) if receiver.is_cuda else 1  # one graph's pairs fit the CPU cache
    for start in range(0, len(receiver), chunk_size):
        chunk = slice(start, start + chunk_size)
        yield chunk, receiver[chunk, :, None], sender[chunk, None]


def _compute_input_gradients(
    saved_tensors: tuple[Tensor, ...], receiver_sums: Tensor, sender_sums: Tensor
) -> Any:
    """Compute the input gradients from the output gradient summed over each node's active pairs."""
    receiver, sender, weight = saved_tensors
    weight_grad = (receiver_sums * receiver + sender_sums * sender).sum((0, 1))
    return receiver_sums * weight, sender_sums * weight, weight_grad


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, receiver: Tensor, sender: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(receiver, sender, weight)
        # ReLU(r + s) = max(r, −s) + s, and the second term is not pairwise.
        chunks = [
            r.maximum(s).flatten(0, 2).mv(weight) for _, r, s in _iter_chunks(receiver, -sender)
        ]
        scores = torch.cat(chunks).view(len(sender), sender.shape[1], -1)
        return scores + (sender * weight).sum(-1)[:, None]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        receiver, sender, weight = ctx.saved_tensors
        receiver_sums, sender_sums = torch.empty_like(receiver), torch.empty_like(sender)
        for chunk, r, s in _iter_chunks(receiver, -sender):
            active = torch.gt(r, s, out=r.new_empty(*grad[chunk].shape, len(weight)))
            active.mul_(grad[chunk, :, :, None].to(r.dtype))
            receiver_sums[chunk], sender_sums[chunk] = active.sum(2), active.sum(1)
        return _compute_input_gradients(ctx.saved_tensors, receiver_sums, sender_sums)


class _IntegerPairScores(torch.autograd.Function):
    """`_PairScores` for bfloat16 on a CPU, which has no elementwise bfloat16 arithmetic.

    Pairs are quantized to int16, which has a smaller rounding error than bfloat16.
    """

    @staticmethod
    def forward(ctx: Any, receiver: Tensor, sender: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(receiver, sender, weight)
        stacked = torch.stack([receiver * weight.abs(), sender * -weight.abs()])
        max_sum = stacked.abs().amax((0, 1, 2)).sum()
        scale = max_sum.clamp(min=1e-30) / (INT16_MAX - len(weight))  # with a margin for rounding
        r, s = (stacked / scale).round_().to(torch.int16)
        signs = weight.sign().to(torch.int16).expand_as(s[0]).contiguous()
        graph_count, node_count, width = r.shape
        pairs = r.new_empty(node_count, node_count, width)
        sums = r.new_empty(graph_count, node_count, node_count)
        for index in range(graph_count):
            torch.maximum(r[index, :, None], s[index], out=pairs).mul_(signs)
            torch.sum(pairs, -1, dtype=torch.int16, out=sums[index])
        return torch.addcmul((sender * weight).sum(-1)[:, None], sums.float(), scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        receiver, sender, _ = ctx.saved_tensors
        stacked = torch.stack([receiver, -sender])
        scale = stacked.abs().amax((0, 1, 2)).clamp(min=1e-30) / INT16_MAX
        r, s = (stacked / scale).round_().to(torch.int16)
        grad_bits = grad.bfloat16().view(torch.int16)  # multiplying bits by 0 or 1 masks the value
        graph_count, node_count, width = r.shape
        pairs = r.new_empty(node_count, node_count, width)
        receiver_sums, sender_sums = torch.empty_like(stacked, dtype=torch.bfloat16)
        for index in range(graph_count):
            torch.gt(r[index, :, None], s[index], out=pairs).mul_(grad_bits[index, :, :, None])
            torch.sum(pairs.view(torch.bfloat16), 1, out=receiver_sums[index])
            torch.sum(pairs.view(torch.bfloat16), 0, out=sender_sums[index])
        return _compute_input_gradients(
            ctx.saved_tensors, receiver_sums.float(), sender_sums.float()
        )


class _PairwiseReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, columns: Tensor) -> Tensor:
        pairs = rows[:, :, None] + columns[:, None]
        view_as_bits(pairs).clamp_(min=0)
        ctx.save_for_backward(pairs)
        return pairs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        row_grads, column_grads = [], []
        # One graph at a time, which fits the CPU cache.
        for graph_grad, pairs in zip(grad, *ctx.saved_tensors, strict=True):
            masked_grad = mask_relu_gradient(graph_grad, pairs)
            row_grads.append(masked_grad.sum(1))
            column_grads.append(masked_grad.sum(0))
        return torch.stack(row_grads), torch.stack(column_grads)


def compute_pairwise_relu(rows: Tensor, columns: Tensor) -> Tensor:
    """Compute ReLU(`rows`_i + `columns`_j), of shape graphs × nodes × nodes × width.

    `rows` and `columns` are graphs × nodes × width.
    """
    return apply_function(_PairwiseReLU, rows, columns)


def sum_pairwise_relu(rows: Tensor, columns: Tensor, weight: Tensor) -> Tensor:
    """Compute Σ_j `weight`_j · ReLU(`rows`_i + `columns`_j) on a CPU, of shape graphs × nodes.

    `rows` and `columns` are graphs × nodes × width, and `weight` is nodes × width. In each channel
    the pair (i, j) is active if −columns_j < rows_i. After both are sorted together, a row's active
    columns are those that precede it, so cumulative sums give the total of every row.
    """
    rows, columns = promote_to_float32(rows).mT, promote_to_float32(columns).mT
    node_count = len(weight)
    keys = torch.cat([rows, -columns], dim=-1).detach()
    order = torch.from_numpy(np.argsort(keys.numpy()))  # NumPy's sort uses SIMD instructions
    positions = torch.arange(2 * node_count).expand_as(order)
    ranks = torch.empty_like(order).scatter_(-1, order, positions)

    def sum_active_columns(column_values: Tensor) -> Tensor:
        padded = functional.pad(column_values, (node_count, 0)).expand_as(keys)
        return padded.gather(-1, order).cumsum(-1).gather(-1, ranks[..., :node_count])

    return (rows * sum_active_columns(weight.T) + sum_active_columns(weight.T * columns)).sum(1)
