"""Tests of the random masks in augmentations."""

import pytest
import torch

from bench.methods.nn.random import RandomGenerator, compute_mask_threshold


@pytest.mark.parametrize("rate", [0, 0.2, 0.7])
def test_sample_float_mask_matches_drop_rate(rate):
    for drop_rate in (rate, compute_mask_threshold(torch.tensor(rate))):
        mask = RandomGenerator(0).sample_float_mask((301, 333), drop_rate, torch.float32)
        assert set(mask.unique().tolist()) <= {0, 1}
        assert 1 - mask.mean() == pytest.approx(rate, abs=0.005 * bool(rate))


def test_drop_edges_samples_directions_independently():
    mask = RandomGenerator(0).drop_edges(torch.ones(1, 200, 200), 0.5)
    assert (mask * mask.mT).mean() == pytest.approx(0.25, abs=0.02)
