"""Graph inputs, readouts and memory estimates of the base classes."""

import numpy as np
import pytest
import torch
from helpers import make_method, make_small_cohort
from scipy.linalg import expm, logm

from bench.datasets.scans import Scans
from bench.methods.features.graphs import build_brain_graph


@pytest.mark.parametrize("name", ["fenet", "smoothing"])
def test_correlation_node_features_are_invariant_to_time_reversal(name):
    scans = make_small_cohort().scans
    reversed_scans = Scans.of(scans.signals[:, ::-1])
    for node_features, is_invariant in (("correlations", True), ("signals", False)):
        method = make_method(name, node_features=node_features, readout="concat")
        original, changed = map(method.extract_features, (scans, reversed_scans))
        assert np.allclose(original, changed, atol=1e-4) == is_invariant
        assert method.depends_on_tr != is_invariant


def test_smoothing_embeddings_are_two_propagations():
    scans = make_small_cohort(roi_count=40, timepoint_count=100).scans[:1]
    graph = build_brain_graph(scans.signals[0], 0.2, "signals")
    adjacency = graph["edges"] + np.eye(40)
    operator = adjacency / np.sqrt(np.outer(adjacency.sum(1), adjacency.sum(1)))
    (embeddings,) = make_method("smoothing").iter_embeddings(scans)
    np.testing.assert_allclose(embeddings[0], operator @ operator @ graph["x"], atol=1e-5)


def test_readouts_match_reference_formulas():
    scans, method = make_small_cohort().scans, make_method("fenet", epochs=0)
    method.pretrain(scans[:30])
    z = torch.cat(list(method.iter_embeddings(scans))).double().numpy()
    matrices = [0.9 * np.corrcoef(rows) + 0.1 * np.eye(12) for rows in z]
    whitening = expm(-np.mean([logm(matrix) for matrix in matrices[:30]], axis=0) / 2)
    tangent = [logm(whitening @ matrix @ whitening)[np.triu_indices(12, 1)] for matrix in matrices]
    np.testing.assert_allclose(method.extract_features(scans), tangent, atol=1e-4)
    mean, concatenated = (
        method.copy(readout=readout).extract_features(scans) for readout in ("mean", "concat")
    )
    np.testing.assert_allclose(mean, z.mean(1), atol=1e-5)
    np.testing.assert_allclose(concatenated, z.reshape(40, -1))


@pytest.mark.parametrize("name", ["fenet", "gate", "spco", "braingnn", "bnt", "meanmlp"])
def test_estimate_memory_is_a_tight_lower_bound(name):
    method, scans = make_method(name), make_small_cohort().scans
    weight_bytes = sum(weight.nbytes for weight in method.load_network(scans).parameters())
    input_bytes = sum(tensor.nbytes for tensor in method.compute_training_inputs(scans).values())
    expected = 4 * weight_bytes + input_bytes
    assert 0.7 * expected < method.estimate_memory(len(scans), scans.rois, scans.points) <= expected


def test_estimate_memory_does_not_allocate_weights():
    assert make_method("fenet").estimate_memory(10, 5, 1_000_000) > 10**14
