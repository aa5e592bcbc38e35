"""Defining properties of SpCo."""

import numpy as np
import pytest
from helpers import make_small_cohort

from bench.methods.features.graphs import build_brain_graph
from bench.methods.models.self_supervised import spco

SIGNALS = make_small_cohort(roi_count=40, timepoint_count=100).scans.signals[0]
EDGES = build_brain_graph(SIGNALS, 0.2, "signals")["edges"]
MARGINAL = (EDGES.sum(1) + 1) / (EDGES + np.eye(40)).sum()


@pytest.mark.parametrize("increase_cost", [False, True])
def test_transport_plans_are_positive_with_expected_marginals(increase_cost):
    for plans in spco.iter_transport_plans(EDGES, 4, increase_cost):
        for plan in plans:
            assert (plan > 0).all()
            np.testing.assert_allclose(plan.sum(0), MARGINAL, rtol=1e-10)
            np.testing.assert_allclose(plan.sum(1), MARGINAL, rtol=1e-2)


def test_perturbed_graphs_start_unperturbed_and_add_no_edges():
    def compute_graphs(eta):
        result = spco.compute_perturbed_graphs(SIGNALS, 0.2, "signals", False, eta, 10, False)
        return result["perturbed_edges"]

    for plan in next(spco.iter_transport_plans(EDGES, 10, False)):
        np.testing.assert_allclose(plan, np.outer(MARGINAL, MARGINAL))
    original, graphs = EDGES.astype(np.float32).astype(np.float16), compute_graphs(0.5)
    assert (graphs[0] == original).all()
    assert (graphs[1] != original).any()
    assert not graphs[:, (EDGES + np.eye(40)) == 0].any()
    assert (compute_graphs(0.0) == original).all()


def test_perturbation_is_largest_at_high_frequencies():
    _, (added, removed) = spco.iter_transport_plans(EDGES, 2, False)
    laplacian = np.eye(40) - spco.normalize_symmetric(EDGES)
    assert np.vdot(laplacian, added) > np.vdot(laplacian, removed)
    basis = np.linalg.eigh(laplacian)[1]
    change = np.abs(np.diag(basis.T @ spco.compute_perturbation(EDGES, added, removed) @ basis))
    assert change[20:].mean() > change[:20].mean()
