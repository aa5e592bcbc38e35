"""The Brain Quadratic Network against a NumPy transcription of its equations."""

import numpy as np
from network_helpers import make_network_and_batch
from scipy.special import softmax


def test_bqn_matches_numpy_transcription():
    network, batch = make_network_and_batch("bqn")
    for weight in network.parameters():
        weight.data *= 2  # the initial logits hardly depend on the input
    state = {name: tensor.double().numpy() for name, tensor in network.state_dict().items()}

    def apply_linear(name, x):
        return x @ state[f"{name}.weight"].T + state[f"{name}.bias"]

    def apply_leaky_relu(x):
        return np.maximum(x, 0.01 * x)

    def apply_mlp(name, x):
        for index in (0, 2):
            x = apply_leaky_relu(apply_linear(f"{name}.{index}", x))
        return apply_linear(f"{name}.4", x)

    expected = []
    for c in batch["r"].double().numpy():
        h = c
        for layer in ("layers.0", "layers.1", "layers.2"):
            h = h * apply_linear(f"{layer}.gate", c) + apply_linear(f"{layer}.quadratic", h**2)
            h = apply_leaky_relu(h)
        z = apply_mlp("encoder", h.ravel()).reshape(12, 12)
        pooled = softmax((z @ state["centres"]) ** 2, axis=1).T @ z
        assert pooled.shape == (4, 12)
        expected.append(
            apply_mlp("head", apply_leaky_relu(apply_linear("reduce.0", pooled)).ravel())
        )
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(network.compute_logits(batch).detach(), expected, atol=1e-4)
