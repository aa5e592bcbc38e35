"""Tests of the adapters for user-defined models."""

import pytest
from helpers import make_small_cohort
from torch import nn

import bench
from bench.evaluation import fitting


class PoolingEncoder(nn.Linear):
    def forward(self, x, edges):
        return super().forward(x).mean(1)


class PoolingMethod(bench.EncoderMethod):
    epochs = 1
    reduce_loss = bench.setting(True)

    def encoder(self, features):
        return PoolingEncoder(features, 4)

    def loss(self, encoder, x, edges):
        squares = encoder(x, edges).square()
        return squares.mean() if self.reduce_loss else squares


@pytest.mark.parametrize(
    ("reduce_loss", "message"), [(True, "ROIs × width"), (False, "must be a scalar")]
)
def test_encoder_method_rejects_wrong_output_shape(reduce_loss, message):
    with pytest.raises(ValueError, match=message):
        fitting.pretrain_method(
            PoolingMethod(reduce_loss=reduce_loss), make_small_cohort().scans, 0, "cpu"
        )
