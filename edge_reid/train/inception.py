"""The nets of `inception`, on InceptionV3 as trained on ImageNet."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from edge_reid.errors import MissingExtraError, ModelError
from edge_reid.train import paper, windows
from edge_reid.train.loop import apply, device
from edge_reid.train.sampling import Numbers

WEIGHTS = "inception_v3.tv_in1k"
POOLED = 2048
IMAGENET_LEVEL, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # RGB
# The paper gives neither. The rate of its other nets would undo the pretraining.
SCHEDULE = paper.Schedule(batch=32, rate=1e-4, chunk=16, mixed=True, scaled=False)

TRUNK_LAYERS, TRUNK_CHANNELS = 7, 192  # up to the second pooling; deeper ones see objects
MAPS = 16
SAMPLE = 128  # photos that the principal components are taken over


def _backbone(pretrained: bool = False) -> nn.Module:
    try:
        import timm
    except ImportError as error:
        raise MissingExtraError("The inception member", "train") from error
    return timm.create_model(WEIGHTS, pretrained=pretrained, num_classes=0, aux_logits=False)


@cache
def pretrained() -> Mapping[str, Tensor]:
    """The weights, which timm downloads once from the Hugging Face hub."""
    try:
        return _backbone(pretrained=True).state_dict()
    except MissingExtraError:
        raise
    except Exception as error:  # the hub's errors share no narrower base
        raise ModelError(
            f"cannot get the pretrained weights timm/{WEIGHTS}, which `inception` needs "
            f"({type(error).__name__}): connect to the network once, or leave the member out"
        ) from error


class _Pooled(nn.Module):
    level: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _backbone()
        self.register_buffer("level", torch.tensor(IMAGENET_LEVEL)[:, None, None])
        self.register_buffer("gain", 1 / torch.tensor(IMAGENET_SPREAD)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        return self.backbone((pixels - self.level) * self.gain)


def paper_net() -> paper.PaperNet:
    """RGB float32[n, 3, 299, 299] -> bits."""
    head = paper.dense(POOLED, paper.HIDDEN, paper.HIDDEN, paper.EMBEDDING)
    return paper.PaperNet(nn.Sequential(_Pooled(), *head), SCHEDULE)


def fit_paper(
    net: paper.PaperNet,
    inputs: np.ndarray,
    labels: Numbers,
    seed: int,
    title: str,
    steps: int | None = None,
) -> None:
    net.layers[0].get_submodule("backbone").load_state_dict(pretrained())
    paper.fit(net, inputs, labels, seed, title, steps)


class TrunkNet(nn.Module):
    """Relief float32[n, 1, 147, 403] -> bits, by the first layers alone, which stay as they are."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential()
        for name, layer in list(_backbone().named_children())[:TRUNK_LAYERS]:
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
    net.trunk.load_state_dict({key: pretrained()[key] for key in net.trunk.state_dict()})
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
