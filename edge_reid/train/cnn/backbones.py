"""Each backbone, and where on it the heads sit."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_reid.train import pretrained

COARSE = 32  # the stride as pretrained; with half of it, the last stage keeps its input's size


class Backbone(nn.Module, ABC):
    WEIGHTS: ClassVar[str]
    CHANNELS: ClassVar[int]  # of the last map
    HEADS: ClassVar[Sequence[int]]  # the numbers of heads among which its maps divide evenly
    DELICATE = False  # whether int8 would wreck its activations

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.normalise, self.net = pretrained.Normalise(), pretrained.backbone(self.WEIGHTS)
        if stride < COARSE:
            self.refine()

    def load_pretrained(self) -> None:
        self.net.load_state_dict(pretrained.weights(self.WEIGHTS))

    @abstractmethod
    def refine(self) -> None:
        """Leave out the last halving."""

    @abstractmethod
    def early(self) -> list[nn.Module]:
        """The first layers, which see edges and colours and are good as they come."""

    @abstractmethod
    def maps(self, pixels: Tensor, heads: int) -> Iterator[Tensor]:
        """What each head reads, the shallowest first. A layer runs only once a map needs it."""

    def last_map(self, pixels: Tensor) -> Tensor:
        return self.net.forward_features(self.normalise(pixels))

    def _begin(self, pixels: Tensor) -> Tensor:
        maps = self.normalise(pixels)
        for layer in self.early():
            maps = layer(maps)
        return maps


class DenseNet(Backbone):
    """Half of the heads share block 3's output, and the others block 4's sixteen layers."""

    WEIGHTS, CHANNELS, HEADS, DELICATE = "densenet121.tv_in1k", 1024, (2, 4, 8, 16, 32), True

    def refine(self) -> None:
        self.net.features.transition3.pool = nn.Identity()

    def early(self) -> list[nn.Module]:
        return list(self.net.features.children())[:5]

    def maps(self, pixels: Tensor, heads: int) -> Iterator[Tensor]:
        layers, width = self.net.features, self.CHANNELS // heads
        middle = layers.transition2(layers.denseblock2(self._begin(pixels)))
        grown = [layers.transition3(layers.denseblock3(middle))]
        yield from self._finished(grown[0], 0).split(width, dim=1)
        done, given = grown[0].shape[1], 1
        for layer in layers.denseblock4.values():
            grown.append(layer(grown))
            if sum(each.shape[1] for each in grown[given:]) == width:
                yield self._finished(torch.cat(grown[given:], dim=1), done)
                done, given = done + width, len(grown)

    def _finished(self, maps: Tensor, first: int) -> Tensor:
        """The net's last normalisation and ReLU, for the channels from `first` on."""
        norm, own = self.net.features.norm5, slice(first, first + maps.shape[1])
        statistics = (norm.running_mean, norm.running_var, norm.weight, norm.bias)
        mean, variance, weight, bias = (each[own] for each in statistics)
        return functional.batch_norm(maps, mean, variance, weight, bias, norm.training).relu()


class ResNet(Backbone):
    """A third of the heads share the output of each of the last three bottlenecks."""

    WEIGHTS, CHANNELS, HEADS = "resnet50.tv_in1k", 2048, (3, 6, 12, 24)

    def refine(self) -> None:
        first = self.net.layer4[0]
        first.conv2.stride = first.downsample[0].stride = (1, 1)

    def early(self) -> list[nn.Module]:
        return list(self.net.children())[:5]

    def maps(self, pixels: Tensor, heads: int) -> Iterator[Tensor]:
        maps = self.net.layer3(self.net.layer2(self._begin(pixels)))
        for bottleneck in self.net.layer4:
            maps = bottleneck(maps)
            yield from maps.chunk(heads // 3, dim=1)


class MobileNet(Backbone):
    """All heads share the last map."""

    WEIGHTS, CHANNELS, HEADS = "mobilenetv2_100.ra_in1k", 1280, (1, 2, 4, 8, 16, 32)
    DELICATE = True

    def refine(self) -> None:
        self.net.blocks[5][0].conv_dw.stride = (1, 1)

    def early(self) -> list[nn.Module]:
        return [self.net.conv_stem, self.net.bn1, *self.net.blocks[:2]]

    def maps(self, pixels: Tensor, heads: int) -> Iterator[Tensor]:
        yield from self.last_map(pixels).chunk(heads, dim=1)


BACKBONES: dict[str, type[Backbone]] = {
    "densenet": DenseNet,
    "resnet": ResNet,
    "mobilenet": MobileNet,
}
