"""Custom CPU kernels, compared with their direct formulas in float64."""

import pytest
import torch
from helpers import make_method

from bench.methods.nn.activations import PReLU, apply_masked_relu
from bench.methods.nn.pairs import compute_pair_scores, compute_pairwise_relu, sum_pairwise_relu
from bench.methods.nn.precision import convert_to_bfloat16_inplace
from bench.methods.nn.random import RandomGenerator

SHAPE = (3, 9, 16)  # graphs × nodes × width
MASK = RandomGenerator(0).sample_mask(SHAPE, 0.3)


def compute_reference_pairs(rows, columns):
    return (rows[:, :, None] + columns[:, None]).relu()


KERNELS = {  # kernel, reference formula and input shapes
    "masked_relu": (lambda x: apply_masked_relu(x, MASK), lambda x: x.relu() * MASK, [SHAPE]),
    "prelu": (PReLU(), lambda x: torch.where(x > 0, x, x / 4), [SHAPE]),
    "pairwise_relu": (compute_pairwise_relu, compute_reference_pairs, [SHAPE, SHAPE]),
    "pair_scores": (
        compute_pair_scores,
        lambda receiver, sender, weight: compute_reference_pairs(receiver, sender) @ weight,
        [SHAPE, SHAPE, (16,)],
    ),
    "pairwise_relu_sum": (
        sum_pairwise_relu,
        lambda rows, columns, weight: (compute_reference_pairs(rows, columns) * weight).sum((2, 3)),
        [SHAPE, SHAPE, (9, 16)],
    ),
}


def compute_output_and_gradients(function, inputs):
    output = function(*inputs)
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [output, *torch.autograd.grad((output * direction).sum(), inputs)]


def assert_relative_error_below(actual_tensors, expected_tensors, tolerance):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matches_reference_values_and_gradients(name, dtype, tolerance):
    kernel, reference, shapes = KERNELS[name]
    torch.manual_seed(0)
    # Weights stay in float32, as they do in training.
    inputs = [torch.randn(shape).to(dtype if shape == SHAPE else torch.float32) for shape in shapes]
    if len(inputs) > 1:  # avoid sums of exactly 0, where ReLU's subgradient is not unique
        has_zero_sum = (inputs[0][:, :, None] + inputs[1][:, None] == 0).any(2)
        inputs[0][has_zero_sum] = 9
    actual = compute_output_and_gradients(kernel, [x.requires_grad_() for x in inputs])
    float64_inputs = [x.detach().double().requires_grad_() for x in inputs]
    expected = compute_output_and_gradients(reference, float64_inputs)
    assert_relative_error_below(actual, expected, tolerance)


@pytest.mark.parametrize("value", [0, 1e-6, 1e6])
def test_integer_pair_scores_do_not_overflow_at_maximum(value):
    h = torch.full((1, 2, 64), value, dtype=torch.bfloat16)
    expected = 128 * h[0, 0, 0].item()
    assert compute_pair_scores(h, h, torch.ones(64))[0, 0, 0] == pytest.approx(expected, rel=2e-3)


def test_brainnetcnn_cpu_path_matches_gpu_path():
    torch.manual_seed(0)
    network = make_method("brainnetcnn").build_network(10, 0).double()
    matrices = torch.randn(3, 10, 10).double()
    weights = [*network.edges.parameters(), *network.to_node.parameters()]
    actual = compute_output_and_gradients(lambda *_: network.encode_nodes_on_cpu(matrices), weights)
    expected = compute_output_and_gradients(lambda *_: network.encode_nodes(matrices), weights)
    assert_relative_error_below(actual, expected, 1e-10)


def test_apply_dropout_matches_between_precisions():
    ones = torch.ones(50, 50)
    expected = RandomGenerator(0).apply_dropout(ones, 0.3)
    assert expected.mean() == pytest.approx(1, abs=0.05)
    assert torch.equal(RandomGenerator(0).apply_dropout(ones.bfloat16(), 0.3), expected.bfloat16())


def test_convert_to_bfloat16_inplace_reuses_storage():
    x = torch.randn(4, 3, 5).half()
    expected, converted = x.bfloat16(), convert_to_bfloat16_inplace(x)
    assert torch.equal(converted, expected)
    assert converted.data_ptr() == x.data_ptr()
