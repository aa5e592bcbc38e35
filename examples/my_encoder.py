from torch import Tensor, nn
from torch.nn.functional import dropout, mse_loss
from torch_geometric.nn import DenseGCNConv

import bench


class Encoder(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.convolution, self.decode = DenseGCNConv(features, width), nn.Linear(width, features)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.convolution(x, edges).tanh()


class MyEncoder(bench.EncoderMethod):
    width = bench.setting(64, "of the embedding", low=2)

    def encoder(self, features: int) -> nn.Module:
        return Encoder(features, self.width)

    def loss(self, encoder: Encoder, x: Tensor, edges: Tensor) -> Tensor:
        return mse_loss(encoder.decode(encoder(dropout(x, 0.3), edges)), x)
