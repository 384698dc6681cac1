"""The nets of `graph`. A fixed number of nodes and a dense adjacency keep them exportable."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_reid.features.graph import FEATURES
from edge_reid.features.windows import COLUMNS, ROWS
from edge_reid.train.paper import EMBEDDING, PaperNet, Schedule, dense
from edge_reid.train.windows import WindowNet

PAPER_LAYERS, PAPER_WIDTH, PAPER_HIDDEN = 5, 96, 64
UNJOINED = 1e4  # off a logit, this leaves no attention
LEAK = 0.2

WIDTH, MAPS = 32, 8
REACH = 0.8  # in windows: the standard deviation of a node's footprint


class Attention(nn.Module):
    """Each node becomes a mean of its neighbours, weighted by what both ends of an edge hold."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, outputs)
        self.own, self.other = nn.Linear(outputs, 1), nn.Linear(outputs, 1)
        nn.init.kaiming_uniform_(self.project.weight)

    def forward(self, nodes: Tensor, joined: Tensor) -> Tensor:
        """Nodes [n, k, inputs] and adjacency [n, k, k] -> [n, k, outputs]."""
        values = self.project(nodes)
        logits = functional.leaky_relu(self.own(values) + self.other(values).mT, LEAK)
        return ((logits + (joined - 1) * UNJOINED).softmax(dim=2) @ values).relu()


class _Pooled(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = (len(FEATURES), *[PAPER_WIDTH] * (PAPER_LAYERS - 1))
        self.layers = nn.ModuleList(Attention(width, PAPER_WIDTH) for width in inputs)

    def forward(self, graphs: Tensor) -> Tensor:
        nodes, joined = graphs[..., : len(FEATURES)], graphs[..., len(FEATURES) :]
        for layer in self.layers:
            nodes = layer(nodes, joined)
        return nodes.mean(dim=1)


class _Placed(nn.Module):
    """Graphs -> maps [n, MAPS, 16, 48]. Pooling would lose where a node is, which tells most."""

    xs: Tensor
    ys: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.describe = nn.Linear(len(FEATURES) - 2, WIDTH)
        self.attend = Attention(WIDTH, WIDTH)
        self.paint = nn.Linear(WIDTH, MAPS)
        for name, count in (("xs", COLUMNS), ("ys", ROWS)):
            self.register_buffer(name, torch.arange(count) + (1 - count) / 2, persistent=False)

    def forward(self, graphs: Tensor) -> Tensor:
        nodes = self.describe(graphs[..., 2 : len(FEATURES)]).relu()
        values = self.paint(nodes + self.attend(nodes, graphs[..., len(FEATURES) :]))
        across = _footprint(graphs[..., 0:1] * (COLUMNS / 2) - self.xs)
        down = _footprint(graphs[..., 1:2] * (ROWS / 2) - self.ys)
        rows = (values[..., None] * down[:, :, None]).flatten(2)
        return (rows.mT @ across).reshape(-1, MAPS, ROWS, COLUMNS)


def _footprint(offsets: Tensor) -> Tensor:
    # Far out, a Gaussian gives denormal numbers, on which a CPU crawls.
    return (offsets * offsets * (-0.5 / REACH**2)).clamp(min=-20).exp()


def paper_net() -> PaperNet:
    head = dense(PAPER_WIDTH, PAPER_HIDDEN, PAPER_HIDDEN, EMBEDDING)
    return PaperNet(nn.Sequential(_Pooled(), *head), Schedule(scaled=False))


def our_net() -> WindowNet:
    return WindowNet(MAPS, stem=_Placed())
