"""FENet and its ablations."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import make_method, make_small_cohort, predict_probabilities
from network_helpers import make_batch, make_network_and_batch

import bench
from bench.datasets.scans import Scans
from bench.evaluation.protocols.cross_validation import CrossValidation

PINNED_PATH = Path(__file__).parents[3] / "fixtures/format-1/pinned.json"
FREQUENCY_COUNTS = {"fenet-f": 20, "fenet-fl": 4, "fenet-fm": 12, "fenet-fh": 4}  # with 20 ROIs


def evaluate_equations(signals, weights, gamma, beta):
    """Evaluate Eqs. 1 to 11 for one scan, whose graph must be connected to have a unique basis."""
    x = ((signals - signals.mean(0)) / signals.std(0)).T
    n, d = x.shape
    r = np.corrcoef(x) - np.eye(n)  # Eq. 8
    positive = np.sort(r[np.triu_indices(n, 1)][r[np.triu_indices(n, 1)] > 0])
    a = np.where(r >= positive[-round(0.8 * len(positive))] - 1e-12, r, 0)
    eigenvalues, u = np.linalg.eigh(np.diag(a.sum(1)) - a)  # Eqs. 1 and 2
    assert eigenvalues[1] > 1e-6
    u *= np.sign(u[np.abs(u).argmax(0), range(n)])
    h = np.diag([1.0 if i < round(0.2 * n) or i >= n - round(0.2 * n) else 0.0 for i in range(n)])
    filtered = h @ u.T @ x  # Eqs. 3 and 5

    scale = np.diag((a + np.eye(n)).sum(1) ** -0.5)
    adjacency = scale @ (a + np.eye(n)) @ scale
    hidden = np.maximum(adjacency @ x @ weights["time.first.weight"].T, 0)
    z_t = adjacency @ hidden @ weights["time.second.weight"].T  # Eq. 9

    operator, total = np.eye(d), 0
    for p in range(3):  # Eq. 10
        operator = operator @ weights[f"frequency.operators.{p}.weight"].T
        total = total + np.maximum(filtered @ operator + weights["frequency.biases"][p], 0)
    hidden = u @ h @ total @ weights["frequency.hidden.weight"].T  # Eq. 4
    hidden = np.maximum(hidden + weights["frequency.hidden.bias"], 0)
    z_f = hidden @ weights["frequency.output.weight"].T + weights["frequency.output.bias"]

    norm = np.linalg.norm
    loss = norm(z_t - z_f) ** 2  # Eq. 11
    loss += gamma * norm(z_t.T @ z_t - np.eye(d)) ** 2 + beta * norm(z_f.T @ z_f - np.eye(d)) ** 2
    return (z_t + z_f) / 2, loss


def test_fenet_matches_paper_equations():
    rng = np.random.default_rng(0)
    scans = Scans.of(rng.normal(size=(4, 30, 14)) + rng.normal(size=(4, 30, 1)))
    method = make_method("fenet", edge_share=0.8, gamma=0.01, beta=0.3)
    network = method.load_network(scans)
    torch.nn.init.normal_(network.frequency.biases)
    weights = {name: tensor.double().numpy() for name, tensor in network.state_dict().items()}
    results = [evaluate_equations(scan.astype(float), weights, 0.01, 0.3) for scan in scans.signals]
    embeddings, losses = zip(*results, strict=True)
    batch = make_batch(method.compute_inputs(scans))
    np.testing.assert_allclose(network.compute_embeddings(batch).detach(), embeddings, atol=1e-4)
    assert network.compute_loss(batch).item() == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("name", FREQUENCY_COUNTS)
def test_frequency_ablation_trains_both_encoders_and_reads_out_one(name):
    scans, ablation = make_small_cohort(roi_count=20).scans[:8], make_method(name, epochs=2)
    full = make_method("fenet", epochs=2, bands=ablation.bands)
    for method in (ablation, full):
        method.pretrain(scans)
    torch.testing.assert_close(
        ablation.get_state_group("network"), full.get_state_group("network"), rtol=0, atol=0
    )
    batch = make_batch(ablation.compute_inputs(scans))
    assert batch["spectrum"].shape[1] == FREQUENCY_COUNTS[name]
    _, expected = full.load_network(scans).compute_views(batch)
    assert torch.equal(ablation.load_network(scans).compute_embeddings(batch), expected)


@pytest.mark.parametrize(("name", "domain"), [("fenet-t", "time"), ("fenet-f", "frequency")])
def test_masked_views_use_single_encoder(name, domain):
    network, batch = make_network_and_batch(name, second_view="masked")
    assert {key.split(".")[0] for key in network.state_dict()} == {domain}
    assert not torch.equal(*network.compute_views(batch))


@pytest.mark.parametrize("name", FREQUENCY_COUNTS)
def test_masked_ablation_matches_first_release(name, monkeypatch):
    # The predictions were pinned with 19 labels and without probability shrinkage.
    monkeypatch.setattr("bench.methods.probe.shrinkage.MIN_UNSHRUNK_SUBJECTS", 0)
    cohort = bench.load_cohort("synthetic")
    method = make_method(name, second_view="masked", epochs=4, precision="float32")
    actual = predict_probabilities(method, cohort, CrossValidation().get_splits(cohort, 0)[0])
    expected = json.loads(PINNED_PATH.read_text())["predictions"][name]
    assert actual == pytest.approx(expected, abs=2e-4)
    assert "second_view" not in method.keyed_settings
    assert make_method(name).restore_settings(method.keyed_settings).second_view == "masked"


def test_low_band_has_more_power_than_high_band():
    scans = make_small_cohort(roi_count=20).scans
    low_power, high_power = (
        make_method(name).compute_inputs(scans)["spectrum"].square().mean()
        for name in ("fenet-fl", "fenet-fh")
    )
    assert low_power > 2 * high_power


def test_fenet_objectives_combine_expected_terms():
    def compute_loss(**settings):
        network, batch = make_network_and_batch("fenet", **settings)
        return network.compute_loss(batch).item()

    network, batch = make_network_and_batch("fenet")
    cosine = 1 - torch.cosine_similarity(*network.compute_views(batch), -1).mean().item()
    assert compute_loss(objective="cosine") == pytest.approx(cosine)
    expected = cosine + compute_loss() - compute_loss(gamma=0, beta=0)
    assert compute_loss(objective="cosine+decorrelation") == pytest.approx(expected, rel=1e-3)
    assert compute_loss(standardise=True, gamma=0, beta=0) < 4 * make_small_cohort().scans.points
