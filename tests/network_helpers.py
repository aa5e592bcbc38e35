"""Helpers shared by the tests of the neural networks."""

import torch
from helpers import make_method, make_small_cohort

from bench.methods.nn.training import Batch


def make_batch(inputs):
    """Return a batch of all rows of `inputs`."""
    return Batch(inputs, torch.arange(len(next(iter(inputs.values())))))


def make_network_and_inputs(name, subject_count=8, roi_count=12, **settings):
    """Return the untrained network of the method `name`, and its inputs for a synthetic cohort."""
    scans, method = make_small_cohort(subject_count, roi_count).scans, make_method(name, **settings)
    return method.load_network(scans), method.compute_inputs(scans)


def make_network_and_batch(name, roi_count=12, **settings):
    network, inputs = make_network_and_inputs(name, 40, roi_count, **settings)
    return network, Batch(inputs, torch.arange(8))


def permute_nodes(inputs, order):
    """Reorder the rows of the features `x`, and both axes of the other matrices."""
    return {
        name: tensor[:, order] if name == "x" else tensor[:, order][:, :, order]
        for name, tensor in inputs.items()
    }


def assert_same_outputs_and_gradients(actual, expected, parameters, tolerance=1e-4):
    """Compare two outputs, and the gradients of a random projection of each."""
    torch.testing.assert_close(actual, expected.view_as(actual), rtol=tolerance, atol=tolerance)
    generator = torch.Generator().manual_seed(0)
    direction = torch.randn(actual.shape, generator=generator, dtype=actual.dtype)
    actual_grads, expected_grads = (
        torch.autograd.grad(
            (output.view_as(actual) * direction).sum(), list(parameters), allow_unused=True
        )
        for output in (actual, expected)
    )
    assert any(grad is not None and grad.any() for grad in actual_grads)
    for actual_grad, expected_grad in zip(actual_grads, expected_grads, strict=True):
        assert (actual_grad is None) == (expected_grad is None)
        if actual_grad is not None:
            error = (actual_grad - expected_grad).norm()
            assert error <= 10 * tolerance * expected_grad.norm() + tolerance / 10
