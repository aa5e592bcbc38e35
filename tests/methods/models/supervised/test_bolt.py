"""BolT against an implementation that attends to one window at a time."""

from fractions import Fraction

import pytest
import torch
from helpers import make_method
from network_helpers import assert_same_outputs_and_gradients, make_batch
from torch.nn import functional

from bench.datasets.scans import Scans


def make_network(timepoint_count, **settings):
    x = torch.randn(2, timepoint_count, 6, generator=torch.Generator().manual_seed(0))
    return make_method("bolt", **settings).load_network(Scans.of(x.numpy())), x


def attend_to_window(layer, class_token, x, start, length, fringe):
    """Return the outputs of the class token and, before the last layer, of the time points."""
    positions = torch.arange(max(start - fringe, 0), min(start + length + fringe, x.shape[1]))
    columns = positions - (start - fringe)
    rows = [layer.class_query_bias[:, columns]]
    if not layer.is_last:
        rows += [layer.lag_bias[:, columns - row + length - 1] for row in range(length)]
    bias = torch.cat([layer.class_key_bias[..., None], torch.stack(rows, 1)], 2)
    queries = torch.cat([class_token, x[:, start : start + len(rows) - 1]], 1)
    keys = torch.cat([class_token, x[:, positions]], 1)
    heads = [
        linear(layer.attention_norm(tokens)).unflatten(-1, (-1, 20)).transpose(1, 2)
        for linear, tokens in ((layer.query, queries), (layer.key, keys), (layer.value, keys))
    ]
    attended = functional.scaled_dot_product_attention(*heads, attn_mask=bias)
    return layer.merge(attended.transpose(1, 2).flatten(2))


def compute_reference_tokens(network, x, length, stride):
    starts = range(0, x.shape[1] - length + 1, stride)
    x = x[:, : starts[-1] + length]
    class_tokens = network.class_token.expand(len(x), len(starts), -1)
    for depth, layer in enumerate(network.layers):
        outputs = [
            attend_to_window(layer, token, x, start, length, 2 * depth * (length - stride))
            for token, start in zip(class_tokens.split(1, 1), starts, strict=True)
        ]
        class_tokens = class_tokens + torch.stack([output[:, 0] for output in outputs], 1)
        if not layer.is_last:
            totals, counts = torch.zeros_like(x), torch.zeros(x.shape[1], 1)
            for output, start in zip(outputs, starts, strict=True):
                totals[:, start : start + length] += output[:, 1:]
                counts[start : start + length] += 1
            x = x + totals / counts
        class_tokens, x = (
            tokens + layer.contract(functional.gelu(layer.expand(layer.mlp_norm(tokens))))
            for tokens in (class_tokens, x)
        )
    return network.norm(class_tokens)


@pytest.mark.parametrize(
    ("timepoint_count", "window", "length", "stride"),
    [(113, 20, 20, 8), (16, 20, 16, 6), (22, 5, 5, 2)],
)
def test_bolt_matches_per_window_reference(timepoint_count, window, length, stride):
    network, x = make_network(timepoint_count, window=window)
    for name, parameter in network.named_parameters():
        if name.endswith("_bias"):
            parameter.data *= 50  # so that a misaligned bias exceeds the tolerance
    expected = compute_reference_tokens(network, x, length, stride)
    parameters = [p for name, p in network.named_parameters() if not name.startswith("head")]
    assert_same_outputs_and_gradients(network.compute_class_tokens(x), expected, parameters)


def test_bolt_loss_adds_variance_of_class_tokens():
    network, x = make_network(60)
    batch = make_batch({"x": x, "labels": torch.tensor([0, 1])})
    expected = functional.cross_entropy(network.compute_logits(batch), batch["labels"])
    expected += network.compute_class_tokens(x).var(1, correction=0).mean()
    torch.testing.assert_close(network.compute_loss(batch), expected)


def test_sample_crops_draws_every_offset():
    network, _ = make_network(63)
    crops = network.sample_crops(torch.arange(63.0)[:, None].expand(100, 63, 1))[..., 0]
    assert set(crops[:, 0].tolist()) == {0, 1, 2, 3}
    assert torch.equal(crops - crops[:, :1], torch.arange(60.0).expand(100, 60))


def test_bolt_schedule_matches_one_cycle():
    network, _ = make_network(20)
    optimizer = torch.optim.Adam(network.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-4, 500, div_factor=2, final_div_factor=10
    )
    for step in range(500):
        actual = 2e-4 * network.compute_lr_factor(Fraction(step, 500))
        assert actual == pytest.approx(scheduler.get_last_lr()[0], abs=3e-6)
        optimizer.step()
        scheduler.step()
