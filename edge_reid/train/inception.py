"""The nets of `inception`, on InceptionV3 as trained on ImageNet."""

import numpy as np
import torch
from torch import Tensor, nn

from edge_reid.train import paper, pretrained, windows
from edge_reid.train.loop import apply, device
from edge_reid.train.sampling import Numbers

WEIGHTS = "inception_v3.tv_in1k"
MIDDLE = (127.5,) * 3  # unlike the other backbones, it takes RGB from -1 to 1
POOLED = 2048
# The paper gives neither. The rate of its other nets would undo the pretraining.
SCHEDULE = paper.Schedule(batch=32, rate=1e-4, chunk=16, mixed=True, scaled=False)

TRUNK_LAYERS, TRUNK_CHANNELS = 7, 192  # up to the second pooling; deeper ones see objects
MAPS = 16
SAMPLE = 128  # photos that the principal components are taken over


def paper_net() -> paper.PaperNet:
    """RGB float32[n, 3, 299, 299] -> bits."""
    head = paper.dense(POOLED, paper.HIDDEN, paper.HIDDEN, paper.EMBEDDING)
    layers = nn.Sequential(
        pretrained.Normalise(MIDDLE, MIDDLE), pretrained.backbone(WEIGHTS), *head
    )
    return paper.PaperNet(layers, SCHEDULE)


def fit_paper(
    net: paper.PaperNet,
    inputs: np.ndarray,
    labels: Numbers,
    seed: int,
    title: str,
    steps: int | None = None,
) -> None:
    net.layers[1].load_state_dict(pretrained.weights(WEIGHTS))
    paper.fit(net, inputs, labels, seed, title, steps)


class TrunkNet(nn.Module):
    """Relief float32[n, 1, 147, 403] -> bits, by the first layers alone, which stay as they are."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential()
        for name, layer in list(pretrained.backbone(WEIGHTS).named_children())[:TRUNK_LAYERS]:
            self.trunk.add_module(name, layer)
        self.reduce = nn.Conv2d(TRUNK_CHANNELS, MAPS, 1)
        self.head = windows.WindowNet(MAPS)

    def forward(self, relief: Tensor) -> Tensor:
        return self.head(self.reduce(self.responses(relief)))

    def responses(self, relief: Tensor) -> Tensor:
        return self.trunk(torch.cat([relief] * 3, dim=1))


def fit_ours(
    net: TrunkNet,
    inputs: np.ndarray,
    labels: Numbers,
    seed: int,
    title: str,
    steps: int | None = None,
) -> None:
    """The trunk sees each photo once, and the head is trained on its principal components."""
    weights = pretrained.weights(WEIGHTS)
    net.trunk.load_state_dict({key: weights[key] for key in net.trunk.state_dict()})
    net.to(device()).eval()
    photos = torch.from_numpy(inputs)
    sample = np.random.default_rng(seed).permutation(len(inputs))[:SAMPLE]
    responses = apply(net.responses, photos[sample]).transpose(0, 1).flatten(1)
    variances, axes = torch.linalg.eigh(responses.cov())
    weight = (axes[:, -MAPS:] * (variances[-MAPS:].abs() + 1e-6).rsqrt()).T
    state = {"weight": weight[..., None, None], "bias": -weight @ responses.mean(dim=1)}
    net.reduce.load_state_dict(state)
    maps = apply(lambda rows: net.reduce(net.responses(rows)), photos)
    windows.fit(net.cpu().head, maps.numpy(), labels, seed, title, steps)
