"""Integrated gradients explain every kind of neural network."""

import pytest
import torch
from helpers import NETWORKS, make_method
from planted_networks import explain_as_tables, make_planted_cohort

import bench
from bench.models.explanation import attribution


class LinearNodes(torch.nn.Module):
    """A graph model that ignores the edges."""

    def __init__(self, features):
        super().__init__()
        self.head = torch.nn.Linear(features**2, 2)

    def forward(self, graphs):
        return self.head(graphs.x.reshape(graphs.num_graphs, -1))


class Geometric(bench.GeometricMethod):
    epochs, rate = 10, 0.01

    def model(self, features):
        return LinearNodes(features)


class DetachingNodes(LinearNodes):
    def forward(self, graphs):
        graphs.x = torch.from_numpy(graphs.x.numpy())
        return super().forward(graphs)


class Detaching(Geometric):
    def model(self, features):
        return DetachingNodes(features)


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in NETWORKS if attribution.supports_attribution(make_method(name))]
    + [("cca-ssg", {"readout": "mean"})],
)
def test_attributions_sum_to_change_of_output(name, settings, monkeypatch):
    monkeypatch.setattr(attribution, "STEP_COUNT", 24)
    scans, rows = make_planted_cohort().scans[:4], torch.arange(1)
    method = make_method(name, **settings)
    inputs = method.compute_inputs(scans)
    if hasattr(method, "extract_features"):
        weight = torch.linspace(-1, 1, method.extract_features(scans).shape[1]).double()
        method.set_state_group("probe", {"weight": weight, "bias": torch.zeros(())})
    means = {key: inputs[key].mean(0) for key in attribution._find_roi_axes(method, scans)}
    compute_outputs = attribution.make_output_function(method, scans)
    values = attribution.compute_attributions(compute_outputs, inputs, means, rows, 0)
    first = {key: tensor[rows] for key, tensor in inputs.items()}
    baseline = first | {key: mean * (first[key] != 0) for key, mean in means.items()}
    expected = float(compute_outputs(first, rows) - compute_outputs(baseline, rows))
    actual = float(sum(value.sum() for value in values.values()))
    assert actual != 0
    if name != "braingnn":  # top-k pooling is discontinuous
        assert actual == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    "method", [make_method("gcn", epochs=15, rate=0.01, pooling="concat"), Geometric()]
)
def test_attribution_finds_planted_networks(method):
    tables = explain_as_tables(bench.fit(method, make_planted_cohort(), skip_cross_validation=True))
    top = tables["connections"][:5]
    assert set(top["network"] + top["other_network"]) == {"AC"}
    assert (top["pattern"] > 0).all()
    assert top["stability"].mean() > 0.7
    assert set(tables["rois"]["network"][:6]) == {"A", "C"}


def test_time_series_input_is_attributed_to_rois_when_length_equals_roi_count():
    scans = make_planted_cohort().scans.truncate(12)
    assert attribution._find_roi_axes(make_method("meanmlp"), scans) == {"x": (2,)}
    gcn = make_method("gcn", node_features="signals")
    assert attribution._find_roi_axes(gcn, scans) == {"x": (1,), "edges": (1, 2)}


def test_time_series_network_has_no_connection_table():
    tables = explain_as_tables(
        bench.fit(
            make_method("meanmlp", epochs=15), make_planted_cohort(), skip_cross_validation=True
        )
    )
    assert set(tables) == {"rois", "networks"}
    assert set(tables["rois"]["network"][:3]) <= {"A", "C"}


def test_fit_survives_network_without_input_gradient():
    with pytest.warns(UserWarning, match="trained, but cannot be explained"):
        model = bench.fit(Detaching, make_planted_cohort(), quick=True, skip_cross_validation=True)
    with pytest.raises(bench.BenchError, match="stores no attributions"):
        bench.explain(model, "why")
