"""ALTER's random-walk encoding. `test_bnt.py` covers the layers that follow it."""

import numpy as np
import pytest
import torch
from network_helpers import make_network_and_batch


@pytest.mark.parametrize("walk_length", [1, 2, 9, 32])
def test_alter_tokens_match_matrix_powers(walk_length):
    network, batch = make_network_and_batch("alter", walk_length=walk_length)
    batch.tensors["r"][0, 3] = batch.tensors["r"][0, :, 3] = 0  # a constant ROI
    with torch.autocast("cpu", torch.bfloat16):  # the powers must not lose precision
        tokens = network.compute_tokens(batch)
    for actual, correlations in zip(tokens, batch["r"].double().numpy(), strict=True):
        transition = correlations.clip(0) / correlations.clip(0).sum(1, keepdims=True).clip(1e-9)
        returns = [np.linalg.matrix_power(transition, k).diagonal() for k in range(walk_length)]
        np.testing.assert_allclose(actual, np.column_stack([correlations, *returns]), atol=1e-5)
