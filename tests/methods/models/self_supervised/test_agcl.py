"""Defining properties of A-GCL."""

import math

import numpy as np
import pytest
import torch
from network_helpers import make_network_and_batch

from bench.datasets.scans import Scans
from bench.methods.models.self_supervised.agcl import compute_alff, compute_batch_info_nce
from bench.methods.nn.random import RandomGenerator


@pytest.mark.parametrize(
    ("index", "expected_modules"), [(0, {"augmenter"}), (1, {"encoder", "projector"})]
)
def test_agcl_gradient_step_reduces_each_objective(index, expected_modules):
    network, batch = make_network_and_batch("a-gcl")
    parameters, objective = network.get_objectives()[index]
    parameters = list(parameters)
    module_names = {id(p): name.split(".")[0] for name, p in network.named_parameters()}
    assert {module_names[id(parameter)] for parameter in parameters} == expected_modules
    network.enqueue_projections(torch.randn(20, 32))
    saved_buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]

    def compute_loss():
        for buffer, saved in saved_buffers:
            buffer.copy_(saved)
        network.train().rng = RandomGenerator(1)
        return objective(batch)

    initial_loss = compute_loss()
    initial_loss.backward(inputs=parameters)
    torch.optim.SGD(parameters, 1e-3).step()
    assert compute_loss() < initial_loss


def test_augmenter_loss_negates_contrastive_loss():
    network, batch = make_network_and_batch("a-gcl", drop_weight=0)
    network.compute_contrastive_loss = lambda *_: torch.tensor(3.0)
    assert network.compute_augmenter_loss(batch) == -3


def test_agcl_gates_scale_only_existing_edges():
    network, batch = make_network_and_batch("a-gcl")
    x, edges = batch["x"], batch["edges"]
    for gates in (torch.ones_like(edges), torch.where(edges > 0, 1.0, 0.3)):
        assert torch.equal(*network.compute_projections(batch, gates))
    assert not torch.allclose(network.encode_graphs(x, edges / 2), network.encode_graphs(x, edges))


def test_agcl_queue_is_first_in_first_out():
    network, _ = make_network_and_batch("a-gcl")
    z = torch.nn.functional.normalize(torch.randn(300, 32, requires_grad=True))
    network.enqueue_projections(z[:100])
    assert network.queue_mask.sum() == 100
    network.enqueue_projections(z[100:])
    torch.testing.assert_close(network.queue[network.queue_mask], z[-256:])
    assert not network.queue.requires_grad


def test_batch_info_nce_excludes_positive_from_denominator():
    assert compute_batch_info_nce(torch.ones(6, 4), torch.ones(6, 4)) == pytest.approx(math.log(5))


def test_compute_alff_uses_raw_amplitudes_and_per_scan_tr():
    sine = np.sin(2 * np.pi * 0.04 * np.arange(100))  # 0.02 Hz at a TR of 2 s, 0.04 Hz at 1 s
    signals = np.stack([sine, 3 * sine, 0 * sine, 2 * sine], axis=1)
    alff = compute_alff(Scans.of(np.stack([signals, signals]), tr=[2, 1]))
    for scan, band in ((0, 0), (0, 2), (1, 1)):
        assert alff[scan, :, band].tolist() == pytest.approx([1 / 3, 1, 0, 2 / 3], abs=1e-4)
