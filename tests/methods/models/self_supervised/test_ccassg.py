"""Defining properties of CCA-SSG."""

import pytest
import torch

from bench.methods.models.self_supervised.ccassg import compute_cca_loss

Z = torch.randn(2, 5000, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_cca_loss_of_identical_views_matches_closed_form():
    assert compute_cca_loss(Z[0, :10], Z[0, :10], 0) == pytest.approx(-6 * 9 / 10, abs=1e-4)


def test_cca_loss_is_invariant_to_column_shift_and_scale():
    transformed = Z[0] * torch.arange(1, 7) + 5
    expected = compute_cca_loss(Z[0], Z[0] + Z[1], 0.1).item()
    assert compute_cca_loss(transformed, Z[0] + Z[1], 0.1) == pytest.approx(expected, abs=1e-4)


def test_cca_loss_penalizes_correlated_columns():
    def compute_penalty(z):
        return (compute_cca_loss(z, z, 1) - compute_cca_loss(z, z, 0)) / 2

    assert compute_penalty(Z[0, :, :1].expand(-1, 6)) == pytest.approx(6 * 5, rel=0.01)
    assert compute_penalty(Z[0]) < 0.05
