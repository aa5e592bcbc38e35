from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GraphConv, global_mean_pool

import bench


class Net(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.convolution, self.head = GraphConv(features, width), nn.Linear(width, 2)

    def forward(self, graphs: Batch) -> Tensor:
        nodes = self.convolution(graphs.x, graphs.edge_index, graphs.edge_weight).relu()
        return self.head(global_mean_pool(nodes, graphs.batch))


class MyGNN(bench.GeometricMethod):
    width = bench.setting(32)
    space = {"width": [16, 32], "rate": [1e-3, 1e-2]}

    def model(self, features: int) -> nn.Module:
        return Net(features, self.width)
