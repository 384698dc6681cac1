"""The `cnn` member's net, and the member that describes it."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from edge_reid.model.heads import Architecture, Head
from edge_reid.model.members import CNN, Member
from edge_reid.train.cnn.backbones import BACKBONES


class HeadNet(nn.Module):
    """Flatten, linear, tanh. Without `inputs` it is the IDE baseline's pooling instead."""

    mean: Tensor
    gain: Tensor

    def __init__(self, inputs: int, bits: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, bits) if inputs else None
        # A recipe may centre and scale the outputs, so that each bit splits the photos in half.
        self.register_buffer("mean", torch.zeros(bits))
        self.register_buffer("gain", torch.ones(bits))

    def embed(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(2, 3)) if self.linear is None else self.linear(maps.flatten(1))

    def squash(self, values: Tensor) -> Tensor:
        return values if self.linear is None else values.tanh()

    def forward(self, maps: Tensor) -> Tensor:
        return self.squash((self.embed(maps) - self.mean) * self.gain)


class Learners(nn.Module):
    """One backbone and its heads."""

    def __init__(self, architecture: Architecture, size: tuple[int, int]) -> None:
        super().__init__()
        self.backbone = BACKBONES[architecture.backbone](architecture.stride).eval()
        self.count = architecture.heads
        with torch.no_grad():
            sizes = [maps.numel() for maps in self.maps(_blank(size))] if self.count else [0]
        self.heads: Any = nn.ModuleList(HeadNet(inputs, architecture.bits) for inputs in sizes)

    def maps(self, pixels: Tensor) -> Iterator[Tensor]:
        if self.count:
            yield from self.backbone.maps(pixels, self.count)
        else:
            yield self.backbone.last_map(pixels)


class CnnNet(nn.Module):
    """RGB float32[n, 3, height, width] -> float32[n, bits]: the kept heads' outputs, joined."""

    def __init__(self, architecture: Architecture, size: tuple[int, int]) -> None:
        super().__init__()
        self.copies: Any = nn.ModuleList(
            Learners(architecture, size) for _ in range(architecture.copies)
        )
        self.each = max(architecture.heads, 1)
        self.kept: Sequence[int] = range(1, self.each * architecture.copies + 1)

    def keeping(self, heads: Iterable[Head]) -> "CnnNet":
        """The same weights, which runs no layer that these heads do not need."""
        net = copy.copy(self)
        net.kept = [head.number for head in heads]
        return net

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = []
        for at, learners in enumerate(self.copies):
            own = [n for n in range(self.each) if at * self.each + n + 1 in self.kept]
            maps = list(islice(learners.maps(pixels), max(own, default=-1) + 1))
            outputs += [learners.heads[n](maps[n]) for n in own]
        return torch.cat(outputs, dim=1)


def net_of(member: Member) -> CnnNet:
    assert member.architecture is not None
    return CnnNet(member.architecture, member.size)


def member_of(architecture: Architecture, size: tuple[int, int]) -> Member:
    """With the cost of each head, counted by running the net. `size` is width and height."""
    learners, spent, costs = Learners(architecture, size), [0, 0], []

    def count(layer: nn.Conv2d, _: object, maps: Tensor) -> None:
        spent[0] += layer.weight.numel() * maps[0, 0].numel()
        spent[1] += layer.weight.numel()

    for layer in learners.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(count)
    with torch.no_grad():
        for maps in learners.maps(_blank(size)):
            costs.append((*spent, maps.numel() * architecture.bits if architecture.heads else 0))
    heads = tuple(
        Head(at * len(costs) + n, at, *cost)
        for at in range(architecture.copies)
        for n, cost in enumerate(costs, 1)
    )
    bits = len(heads) * architecture.bits
    return Member(CNN, f"{size[1]}x{size[0]}", bits, architecture=architecture, heads=heads)


def _blank(size: tuple[int, int]) -> Tensor:
    return torch.zeros(1, 3, size[1], size[0])
