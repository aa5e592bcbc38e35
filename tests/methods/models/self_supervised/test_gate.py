"""Defining properties of GATE."""

import numpy as np
import torch
from edge_list_layers import aggregate_messages, normalize_like_dgl
from helpers import make_method, make_small_cohort
from network_helpers import make_batch

from bench.methods.models.self_supervised import gate
from bench.methods.nn import population
from bench.methods.nn.layers import normalize_adjacency

COHORT = make_small_cohort()
SCANS = COHORT.scans


def make_transductive_gate(population_scans):
    method = make_method("gate")
    method.transductive = True
    return method, method.compute_training_inputs(population_scans)


def fit_gate(population_scans):
    method = make_method("gate", epochs=0, tuning_epochs=3)
    method.pretrain(population_scans)
    method.fit(COHORT.select_labelled(np.arange(10)))
    return method


def test_make_windows_fits_any_scan_length():
    assert tuple(map(len, population.make_windows(170))) == (10, 32)
    signals = np.random.default_rng(0).normal(size=(170, 116))
    assert population.compute_window_features(signals, False)["x"].shape == (10, 6670)
    for timepoint_count in range(10, 200):
        step_windows, multi_scale_windows = population.make_windows(timepoint_count)
        assert len(step_windows) > 1
        assert multi_scale_windows
        for window in step_windows + multi_scale_windows:
            assert 0 <= window.start < window.stop <= timepoint_count


def test_gate_connects_only_subjects_with_matching_phenotype():
    inputs = make_method("gate", neighbours=39).compute_training_inputs(SCANS)
    adjacency = population.build_adjacency(inputs["neighbours"][:, 0], inputs["edge_mask"][:, 0])
    has_match = (SCANS.site[:, None] == SCANS.site) | (SCANS.sex[:, None] == SCANS.sex)
    has_match |= abs(SCANS.age[:, None] - SCANS.age) < 2
    assert adjacency.shape == (40, 40)
    assert (adjacency.numpy() == (has_match & ~np.eye(40, dtype=bool))).all()


def test_inductive_gate_propagates_members_over_population_graph():
    method = make_method("gate")
    inputs = method.compute_training_inputs(SCANS)
    edges = population.build_adjacency(
        inputs["neighbours"][:, 1, :1], inputs["edge_mask"][:, 1, :1]
    )
    expected = normalize_adjacency(edges) @ inputs["x"][:, 1].float()
    torch.testing.assert_close(method.compute_inputs(SCANS)["smoothed"][:, 1], expected)


def test_transductive_gate_matches_dgl_propagation():
    method, inputs = make_transductive_gate(SCANS)
    senders, receivers = torch.arange(40), inputs["neighbours"][:, 1, 0]
    assert inputs["edge_mask"][:, 1, 0].all()
    edges = normalize_like_dgl((torch.stack([senders, receivers]), torch.ones(40)), 40)
    expected = aggregate_messages(inputs["x"][:, 1].float(), *edges)
    torch.testing.assert_close(method.compute_inputs(SCANS)["smoothed"][:, 1], expected)


def test_transductive_gate_pretrains_and_fine_tunes_on_same_graph(monkeypatch):
    for constant in ("EDGE_DROP_RATE", "FEATURE_MASK_RATE", "DROPOUT_RATE"):
        monkeypatch.setattr(gate, constant, 0)
    method, inputs = make_transductive_gate(SCANS)
    network = method.load_network(SCANS)
    view = network.sample_view(make_batch(inputs), torch.tensor([1]), 1)
    hidden = network.convolution.linear(method.compute_inputs(SCANS)["smoothed"][:, 1])
    torch.testing.assert_close(view, network.projection(torch.nn.functional.elu(hidden)))


def test_transductive_gate_propagates_new_scan_like_member():
    full, _ = make_transductive_gate(SCANS)
    matches = []
    for index in range(16):
        leave_one_out, _ = make_transductive_gate(SCANS[np.arange(40) != index])
        scan = SCANS[index : index + 1]
        expected, actual = (
            method.compute_inputs(scan)["smoothed"][0] for method in (full, leave_one_out)
        )
        # One additional member changes σ slightly, which can reorder nearly tied neighbours.
        is_close = torch.isclose(actual, expected, atol=1e-5).all(1)
        self_loop_only = full.compute_window_features(scan)[0] / 2**0.5
        has_senders = (expected - self_loop_only).abs().amax(1) > 0.01
        matches += is_close[has_senders].tolist()
    assert len(matches) > 20
    assert np.mean(matches) > 0.9


def test_gate_depends_on_time_point_order():
    method, test = fit_gate(SCANS[:30]), SCANS[30:]
    shuffled = test.with_signals(test.signals[:, np.random.default_rng(0).permutation(48)])
    assert np.abs(method.predict_proba(shuffled) - method.predict_proba(test)).min() > 1e-6


def test_gate_is_transductive_only_within_population():
    neighbour = int(make_method("gate").compute_training_inputs(SCANS)["neighbours"][35, 0, 0])
    signals = SCANS.signals.copy()
    signals[neighbour] += np.random.default_rng(0).normal(0, 0.3, signals[0].shape)
    changed = SCANS.with_signals(signals)
    before, after = (
        fit_gate(scans).compute_inputs(scans[35:36])["smoothed"] for scans in (SCANS, changed)
    )
    assert not torch.allclose(before, after)

    test_indices = np.array([35, neighbour])
    method = fit_gate(SCANS[np.setdiff1d(np.arange(40), test_indices)])
    state = {name: tensor.clone() for name, tensor in method.state.items()}
    before, after = (method.predict_proba(scans[test_indices]) for scans in (SCANS, changed))
    assert before[0] == after[0]
    assert before[1] != after[1]
    assert all(torch.equal(state[name], tensor) for name, tensor in method.state.items())
