"""Parameter-free graph smoothing, a control for trained node-level encoders."""

from collections.abc import Iterator
from typing import ClassVar, override

from torch import Tensor

from bench.datasets.scans import Scans
from bench.methods.base import Family, setting
from bench.methods.features.graphs import NODE_FEATURES, build_brain_graph
from bench.methods.nn.base import NODE_FEATURES_HELP, BaseNodeLevelMethod
from bench.methods.nn.inputs import compute_per_scan
from bench.methods.nn.layers import normalize_adjacency
from bench.methods.nn.training import iter_batches


class Smoothing(BaseNodeLevelMethod):
    """Two propagation steps over the brain graph, followed by the shared readout and probe."""

    name, title = "smoothing", "Graph smoothing"
    family: ClassVar[Family] = "reference"
    citation = (
        "Two propagation steps without trainable parameters, with the graph, readout and linear "
        "probe of the node-level methods"
    )

    node_features = setting("signals", NODE_FEATURES_HELP, choices=NODE_FEATURES)

    is_parameter_free = True

    @override
    def iter_embeddings(self, scans: Scans) -> Iterator[Tensor]:
        graphs = compute_per_scan(
            build_brain_graph, scans, self.edge_share, self.node_features, reads=self.reads
        )
        for batch in iter_batches(graphs):
            adjacency = normalize_adjacency(batch["edges"])
            yield adjacency @ (adjacency @ batch["x"])
