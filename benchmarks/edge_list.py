"""Edge-list baselines of the paper's ten methods, with a torch-geometric `DataLoader`.

This is how research code typically implements them. Each baseline trains the parameters of the
dense network, on the same precomputed graphs. Computations without edges (heads and graph-level
losses) call the dense network's code.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from edge_list_layers import (
    EdgeList,
    EdgeListCompleteGraphConv,
    EdgeListRoiAwareConv,
    aggregate_messages,
    apply_gin,
    compute_info_nce,
    drop_edges,
    make_gcn_conv,
    mask_columns,
    normalize_like_dgl,
)
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.nn.pool.select.topk import topk
from torch_geometric.utils import dense_to_sparse, scatter, subgraph, to_dense_adj

from bench.datasets.scans import Labelled
from bench.methods.features.graphs import build_brain_graph
from bench.methods.models.self_supervised import agcl, gate, spco
from bench.methods.nn.inputs import TensorDict, compute_per_scan
from bench.methods.nn.layers import mask_diagonal
from bench.methods.nn.random import MASK_LEVEL_COUNT


def to_data(x: Tensor, edges: Tensor, mask: Tensor | None = None, **attributes: Tensor) -> Data:
    """Convert a dense graph to `Data`, with an edge where `mask` (default: `edges`) is nonzero."""
    receivers, senders = (edges if mask is None else mask).nonzero(as_tuple=True)
    index = torch.stack([senders, receivers])
    return Data(x=x, edge_index=index, edge_weight=edges[receivers, senders], **attributes)


def get_edge_list(graphs: Any) -> EdgeList:
    return graphs.edge_index, graphs.edge_weight


def split_by_graph(h: Tensor, graphs: Any) -> Tensor:
    return h.view(graphs.num_graphs, -1, h.shape[-1])


class BaseEdgeListModel(nn.Module):
    def __init__(self, method: Any, network: Any) -> None:
        super().__init__()
        self.method, self.network = method, network
        self.build_layers()

    def build_layers(self) -> None:
        pass

    def compute_inputs(self, labelled: Labelled) -> TensorDict:
        return self.method.compute_training_inputs(labelled.scans)

    def make_graph(self, sample: TensorDict) -> Data:
        return to_data(sample["x"], sample["edges"])

    def make_dataset(self, labelled: Labelled) -> list[Data]:
        inputs = {name: tensor.cpu() for name, tensor in self.compute_inputs(labelled).items()}
        graphs = [
            self.make_graph({name: tensor[index] for name, tensor in inputs.items()})
            for index in range(len(labelled.labels))
        ]
        for data, label in zip(graphs, labelled.labels, strict=True):
            data.y = torch.tensor([label])
        return graphs

    def make_loader(self, labelled: Labelled, batch_sizes: list[int]) -> Any:
        class BatchSampler:
            def __iter__(self) -> Iterator[list[int]]:
                order = torch.randperm(sum(batch_sizes))
                return (indices.tolist() for indices in order.split(batch_sizes))

        return DataLoader(self.make_dataset(labelled), batch_sampler=BatchSampler())

    def compute_loss(self, graphs: Any) -> Tensor:
        raise NotImplementedError

    def get_loss_functions(self) -> list[Callable[[Any], Tensor]]:
        return [self.compute_loss]


class FENetBaseline(BaseEdgeListModel):
    def build_layers(self) -> None:
        encoder = self.network.time
        self.first, self.second = make_gcn_conv(encoder.first), make_gcn_conv(encoder.second)

    def compute_inputs(self, labelled: Labelled) -> TensorDict:
        graphs = compute_per_scan(
            build_brain_graph, labelled.scans, self.method.edge_share, "signals"
        )
        return super().compute_inputs(labelled) | graphs

    def make_graph(self, sample: TensorDict) -> Data:
        spectrum, basis = sample["spectrum"][None], sample["basis"][None]
        return to_data(sample["x"], sample["edges"], spectrum=spectrum, basis=basis)

    def compute_loss(self, graphs: Any) -> Tensor:
        edges, fgnn = get_edge_list(graphs), self.network.frequency
        z1 = split_by_graph(self.second(self.first(graphs.x, *edges).relu(), *edges), graphs)
        h, total = graphs.spectrum, 0
        for operator, bias in zip(fgnn.operators, fgnn.biases, strict=True):
            h = operator(h)
            total = total + (h + bias).relu()
        z2 = fgnn.output(fgnn.hidden(graphs.basis @ total).relu())
        identity = torch.eye(z1.shape[-1], device=z1.device)
        terms = (z1 - z2, z1.mT @ z1 - identity, z2.mT @ z2 - identity)
        weights = (1, self.method.gamma, self.method.beta)
        return sum(w * t.square().sum() for w, t in zip(weights, terms, strict=True)) / len(z1)


class BaseGraceBaseline(BaseEdgeListModel):
    def build_layers(self) -> None:
        self.layers = nn.ModuleList(
            make_gcn_conv(layer.linear) for layer in (self.network.first, self.network.second)
        )

    def apply_activation(self, x: Tensor) -> Tensor:
        return x.relu()

    def encode_nodes(self, x: Tensor, edges: EdgeList) -> Tensor:
        for layer in self.layers:
            x = self.apply_activation(layer(x, *edges))
        return x

    def sample_view(self, graphs: Any, view_index: int) -> tuple[Tensor, EdgeList]:
        raise NotImplementedError

    def compute_loss(self, graphs: Any) -> Tensor:
        views = (
            self.network.projector(self.encode_nodes(*self.sample_view(graphs, index)))
            for index in range(2)
        )
        return compute_info_nce(*(split_by_graph(z, graphs) for z in views), self.method.tau)


class GCABaseline(BaseGraceBaseline):
    def apply_activation(self, x: Tensor) -> Tensor:
        return functional.prelu(x, self.network.activation.slope)

    def make_graph(self, sample: TensorDict) -> Data:
        data = super().make_graph(sample)
        edge_thresholds = sample["edge_thresholds"][:, data.edge_index[1], 0].T
        data.edge_rates = edge_thresholds / MASK_LEVEL_COUNT + 0.5
        data.column_rates = sample["column_thresholds"].transpose(0, 1) / MASK_LEVEL_COUNT + 0.5
        return data

    def sample_view(self, graphs: Any, view_index: int) -> tuple[Tensor, EdgeList]:
        x = mask_columns(graphs.x, graphs, graphs.column_rates[:, view_index])
        return x, drop_edges(get_edge_list(graphs), graphs.edge_rates[:, view_index])


class SpCoBaseline(BaseGraceBaseline):
    def make_graph(self, sample: TensorDict) -> Data:
        data = super().make_graph(sample)
        perturbed = to_data(sample["x"], sample["perturbed_edges"][-1].float())
        data.perturbed_index, data.perturbed_weight = get_edge_list(perturbed)
        return data

    def sample_view(self, graphs: Any, view_index: int) -> tuple[Tensor, EdgeList]:
        perturbed = graphs.perturbed_index, graphs.perturbed_weight
        edges = get_edge_list(graphs) if view_index else perturbed
        index, weights = drop_edges(edges, spco.EDGE_DROP_RATES[view_index])
        x = mask_columns(graphs.x, graphs, spco.FEATURE_MASK_RATES[view_index])
        # `GCNConv` leaves an existing self-loop unchanged, whereas the dense layer adds 1 to it.
        return x, (index, weights + (index[0] == index[1]))


class MAGCLBaseline(BaseEdgeListModel):
    def encode_nodes(self, x: Tensor, edges: EdgeList, depths: list[int]) -> Tensor:
        edges = gcn_norm(*edges, len(x))
        for linear, depth in zip((self.network.first, self.network.second), depths, strict=True):
            x = functional.linear(x if linear is self.network.first else x.relu(), linear.weight)
            if depth == 0:
                x = aggregate_messages(x, *edges) + linear.bias
            for _ in range(depth):
                x = (x + aggregate_messages(x, *edges) + linear.bias) / 2
        return x

    def compute_loss(self, graphs: Any) -> Tensor:
        method, candidates = self.method, self.network.depths
        views = []
        for depths in candidates[torch.randint(len(candidates), ())].view(2, 2).tolist():
            x = mask_columns(graphs.x, graphs, method.mask_rate)
            z = self.encode_nodes(x, drop_edges(get_edge_list(graphs), method.edge_rate), depths)
            views.append(split_by_graph(z, graphs))
        return compute_info_nce(*views, method.tau, intra_view=False)


class CCASSGBaseline(BaseEdgeListModel):
    def build_layers(self) -> None:
        self.first, self.second = (
            make_gcn_conv(layer.linear, normalize=False)
            for layer in (self.network.first, self.network.second)
        )

    def encode_nodes(self, x: Tensor, edges: EdgeList) -> Tensor:
        edges = normalize_like_dgl(edges, len(x))
        return self.second(self.first(x, *edges).relu(), *edges)

    def compute_loss(self, graphs: Any) -> Tensor:
        method, views = self.method, []
        for _ in range(2):
            x = mask_columns(graphs.x, graphs, method.mask_rate)
            z = self.encode_nodes(x, drop_edges(get_edge_list(graphs), method.edge_rate))
            views.append((z - z.mean(0)) / (z.std(0) + 1e-6))
        node_count, identity = len(z), torch.eye(z.shape[1], device=z.device)
        penalty = sum((v.T @ v / node_count - identity).square().sum() for v in views)
        return method.decorrelation * penalty - (views[0] * views[1]).sum() / node_count


class BrainGNNBaseline(BaseEdgeListModel):
    def build_layers(self) -> None:
        dense_layers = self.network.first, self.network.second
        self.layers = nn.ModuleList(map(EdgeListRoiAwareConv, dense_layers))

    def make_graph(self, sample: TensorDict) -> Data:
        x = sample["x"]
        return to_data(x, mask_diagonal(sample["adjacency"]), roi=torch.arange(len(x)))

    def compute_loss(self, graphs: Any) -> Tensor:
        x, edges, roi_indices, batch = graphs.x, get_edge_list(graphs), graphs.roi, graphs.batch
        readouts, scores = [], []
        for level, layer in enumerate(self.layers):
            h = layer(x, edges, roi_indices)
            score = (h @ functional.normalize(self.network.directions[level], dim=0)).sigmoid()
            selected = topk(score, self.method.ratio, batch)
            x = h[selected] * score[selected, None]
            roi_indices, batch = roi_indices[selected], batch[selected]
            readouts += [global_max_pool(x, batch), global_mean_pool(x, batch)]
            scores.append(score.view(graphs.num_graphs, -1))
            if level == 0:
                index, weights = subgraph(selected, *edges, relabel_nodes=True, num_nodes=len(h))
                adjacency = to_dense_adj(index, batch, weights)  # a dense product is faster
                adjacency = adjacency + torch.eye(adjacency.shape[1], device=x.device)
                edges = dense_to_sparse(mask_diagonal(adjacency @ adjacency))
        logits = self.network.apply_head(torch.cat(readouts, 1))
        return self.network.compute_objective(logits, *scores, graphs.y)


class BrainGBBaseline(BaseEdgeListModel):
    def build_layers(self) -> None:
        dense_layers = self.network.first, self.network.second
        self.first, self.second = map(EdgeListCompleteGraphConv, dense_layers)

    def make_graph(self, sample: TensorDict) -> Data:
        return to_data(sample["x"], sample["edges"], mask=torch.ones_like(sample["edges"]))

    def compute_loss(self, graphs: Any) -> Tensor:
        graph_count, network = graphs.num_graphs, self.network
        coefficient = float(torch.rand(())) if network.use_mixup else 1.0
        permutation = torch.randperm(graph_count)

        def apply_mixup(values: Tensor) -> Tensor:
            rows = values.view(graph_count, -1)
            return (coefficient * rows + (1 - coefficient) * rows[permutation]).view_as(values)

        edges = gcn_norm(
            graphs.edge_index, apply_mixup(graphs.edge_weight), len(graphs.x), add_self_loops=False
        )
        h = network.after_first(self.first(apply_mixup(graphs.x), edges))
        logits = network.head(network.after_second(self.second(h, edges)).view(graph_count, -1))
        loss, permuted_loss = (
            functional.cross_entropy(logits, y) for y in (graphs.y, graphs.y[permutation])
        )
        return coefficient * loss + (1 - coefficient) * permuted_loss


class BraGCLBaseline(BaseEdgeListModel):
    def build_layers(self) -> None:
        self.layers = nn.ModuleList(
            make_gcn_conv(layer.linear) for layer in self.network.convolutions
        )

    def compute_layer_outputs(self, x: Tensor, edges: EdgeList) -> list[Tensor]:
        outputs = [x]
        for layer, norm in zip(self.layers, self.network.norms, strict=True):
            outputs.append(norm(layer(outputs[-1], *edges).relu()))
        return outputs[1:]

    @staticmethod
    def compute_importance(
        scores: Tensor, batch: Tensor, threshold: float
    ) -> tuple[Tensor, Tensor]:
        low, high = (scatter(scores, batch, reduce=name)[batch] for name in ("min", "max"))
        scaled = (scores - low) / (high - low).clamp(min=1e-12)
        mean = scatter(scaled, batch, reduce="mean")[batch]
        std = scatter((scaled - mean).square(), batch, reduce="mean").sqrt()[batch]
        return scaled, scaled > mean + threshold * std

    @torch.no_grad()
    def sample_guided_views(self, graphs: Any) -> list[tuple[Tensor, EdgeList]]:
        (index, weights), method = get_edge_list(graphs), self.method
        self.network.norms.eval()
        h = split_by_graph(sum(self.compute_layer_outputs(graphs.x, (index, weights))), graphs)
        self.network.norms.train()
        node_scores, is_key_node = self.compute_importance(
            self.network.score_nodes(h).flatten(), graphs.batch, method.node_threshold
        )
        edge_scores, is_key_edge = self.compute_importance(
            node_scores[index].sum(0), graphs.batch[index[0]], method.edge_threshold
        )
        first_features = torch.rand_like(graphs.x) < node_scores[:, None]
        first_edges = torch.rand_like(edge_scores) < edge_scores
        return [
            (graphs.x * (feature_mask | is_key_node[:, None]), (index[:, mask], weights[mask]))
            for feature_mask, mask in (
                (first_features, first_edges | is_key_edge),
                (~first_features, ~first_edges | is_key_edge),
            )
        ]

    def encode_graphs(self, x: Tensor, edges: EdgeList, batch: Tensor) -> Tensor:
        outputs = self.compute_layer_outputs(x, edges)
        return torch.cat([global_add_pool(h, batch) for h in outputs], dim=1)

    def compute_loss(self, graphs: Any) -> Tensor:
        views = (
            self.encode_graphs(*view, graphs.batch) for view in self.sample_guided_views(graphs)
        )
        return self.network.compute_objective(*map(self.network.projector, views))


class AGCLBaseline(BaseEdgeListModel):
    dropout_rate = agcl.DROPOUT_RATE

    def compute_edge_logits(self, graphs: Any) -> Tensor:
        augmenter, (senders, receivers) = self.network.augmenter, graphs.edge_index
        h = apply_gin(augmenter.encoder, graphs.x, get_edge_list(graphs), self.dropout_rate)
        pairs = torch.cat([h[senders], h[receivers]], dim=1)
        return augmenter.output(augmenter.hidden(pairs).relu())[:, 0]

    def compute_projections(self, graphs: Any, gates: Tensor) -> list[Tensor]:
        network, (index, weights) = self.network, get_edge_list(graphs)
        embeddings = (
            apply_gin(network.encoder, graphs.x, (index, view_weights), self.dropout_rate)
            for view_weights in (weights, weights * gates)
        )
        return [network.projector(global_add_pool(h, graphs.batch)) for h in embeddings]

    def compute_augmenter_loss(self, graphs: Any) -> Tensor:
        self.network.encoder.eval()
        gates = self.network.sample_gates(self.compute_edge_logits(graphs))
        z, z_augmented = self.compute_projections(graphs, gates)
        self.network.enqueue_projections(z_augmented)
        drop_ratio = scatter(1 - gates, graphs.batch[graphs.edge_index[0]], reduce="mean").mean()
        contrastive_loss = self.network.compute_contrastive_loss(z, z_augmented)
        return self.method.drop_weight * drop_ratio - contrastive_loss

    def compute_loss(self, graphs: Any) -> Tensor:
        self.network.augmenter.eval()
        with torch.no_grad():
            gates = self.network.sample_gates(self.compute_edge_logits(graphs))
        return self.network.compute_contrastive_loss(*self.compute_projections(graphs, gates))

    def get_loss_functions(self) -> list[Callable[[Any], Tensor]]:
        return [self.compute_augmenter_loss, self.compute_loss]


class GATEBaseline(BaseEdgeListModel):
    """Baseline that holds the population graphs of all windows on the device."""

    def build_layers(self) -> None:
        self.layer = make_gcn_conv(self.network.convolution.linear)

    def make_loader(self, labelled: Labelled, batch_sizes: list[int]) -> Any:
        inputs = self.compute_inputs(labelled)
        inputs["x"] = inputs["x"].float()
        windows = {name: tensor.transpose(0, 1).contiguous() for name, tensor in inputs.items()}
        return [Data(**windows).to(self.method.device)]

    def sample_view(self, windows: Any, window_index: int, neighbour_count: int) -> Tensor:
        edge_mask, x = windows.edge_mask[window_index, :, :neighbour_count], windows.x[window_index]
        receivers, ranks = edge_mask.nonzero(as_tuple=True)
        index = torch.stack([windows.neighbours[window_index, receivers, ranks], receivers])
        edges = drop_edges((index, edge_mask[receivers, ranks]), gate.EDGE_DROP_RATE)
        feature_mask = torch.rand_like(x[0]) >= gate.FEATURE_MASK_RATE
        x = functional.dropout(x * feature_mask, gate.DROPOUT_RATE)
        return self.network.projection(functional.elu(self.layer(x, *edges)))

    def compute_loss(self, graphs: Any) -> Tensor:
        first, second = map(int, self.network.sample_windows())
        return self.network.compute_objective(
            self.sample_view(graphs, first, 1),
            self.sample_view(graphs, second, self.method.neighbours),
        )


BASELINES: dict[str, type[BaseEdgeListModel]] = {
    "fenet": FENetBaseline,
    "braingnn": BrainGNNBaseline,
    "braingb": BrainGBBaseline,
    "gca": GCABaseline,
    "spco": SpCoBaseline,
    "ma-gcl": MAGCLBaseline,
    "cca-ssg": CCASSGBaseline,
    "gate": GATEBaseline,
    "bragcl": BraGCLBaseline,
    "a-gcl": AGCLBaseline,
}
