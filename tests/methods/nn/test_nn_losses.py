"""Shared losses, compared with PyGCL and with their direct formulas."""

import importlib
import importlib.util
import math
import sys
from types import ModuleType

import pytest
import torch
from edge_list_layers import compute_info_nce
from network_helpers import assert_same_outputs_and_gradients, make_batch, make_network_and_inputs

from bench.methods.nn.losses import compute_decorrelation_loss, compute_gram, compute_node_info_nce


@pytest.fixture
def pygcl_losses(monkeypatch):
    """Import `GCL.losses` without `GCL.__init__`, which needs dgl and compiled extensions."""
    spec = importlib.util.find_spec("GCL")
    if spec is None:
        pytest.skip("needs PyGCL, which tox installs")
    package = ModuleType("GCL")
    package.__path__ = list(spec.submodule_search_locations)
    monkeypatch.setitem(sys.modules, "GCL", package)
    return importlib.import_module("GCL.losses")


@pytest.mark.parametrize("tau", [0.2, 0.8])
@pytest.mark.parametrize("intra_view", [True, False])
def test_node_info_nce_matches_pygcl(pygcl_losses, tau, intra_view):
    views = torch.randn(3, 2, 7, 5, dtype=torch.float64, requires_grad=True)
    positives, negatives = torch.eye(7), 1 - torch.eye(7)

    def compute_reference(anchor, sample):
        if not intra_view:
            return pygcl_losses.InfoNCE(tau)(anchor, sample, positives, negatives)
        masks = torch.cat([positives, 0 * positives], 1), torch.cat([negatives, negatives], 1)
        return pygcl_losses.InfoNCE(tau)(anchor, torch.cat([sample, anchor]), *masks)

    pairs = [(u, v) for u, v in views] + [(v, u) for u, v in views if intra_view]
    for expected in (
        torch.stack([compute_reference(*pair) for pair in pairs]).mean(),
        compute_info_nce(views[:, 0], views[:, 1], tau, intra_view),
    ):
        actual = compute_node_info_nce(views, tau, intra_view)
        assert_same_outputs_and_gradients(actual, expected, [views], 1e-8)


@pytest.mark.parametrize("graph_count", [1, 5])
def test_node_info_nce_is_at_chance_for_equal_embeddings(graph_count):
    views = torch.ones(graph_count, 2, 9, 4)
    assert compute_node_info_nce(views, 0.4) == pytest.approx(math.log(17))
    assert compute_node_info_nce(views, 0.4, intra_view=False) == pytest.approx(math.log(9))


@pytest.mark.parametrize("shape", [(3, 4, 6), (3, 6, 4), (5, 5)])
def test_custom_gradients_match_autograd(shape):
    z = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    expected = (z.mT @ z - torch.eye(shape[-1])).square().sum((-2, -1)).mean()
    assert_same_outputs_and_gradients(compute_decorrelation_loss(z), expected, [z], 1e-9)
    assert_same_outputs_and_gradients(compute_gram(z), z.mT @ z, [z], 1e-9)


def test_mixup_interpolates_inputs_and_labels_equally():
    network, inputs = make_network_and_inputs("braingb", subject_count=6)
    labels, permutation = torch.tensor([0, 1, 1, 0, 1, 0]), torch.tensor([1, 2, 3, 4, 5, 0])
    network.rng.sample_uniform = lambda: torch.tensor(0.3)
    network.rng.sample_permutation = lambda _: permutation
    mixed_inputs = {name: 0.3 * x + 0.7 * x[permutation] for name, x in inputs.items()}
    mixed_labels = 0.3 * labels + 0.7 * labels[permutation]
    expected = torch.nn.functional.cross_entropy(
        network.compute_logits(make_batch(mixed_inputs)),
        torch.stack([1 - mixed_labels, mixed_labels], 1),
    )
    actual = network.compute_loss(make_batch(inputs | {"labels": labels}))
    torch.testing.assert_close(actual, expected)
