"""Backbones as trained on ImageNet, through timm."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from edge_reid.errors import MissingExtraError, ModelError

LEVEL, SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # of ImageNet's RGB


def backbone(name: str, pretrained: bool = False) -> Any:
    try:
        import timm
    except ImportError as error:
        raise MissingExtraError("A pretrained net", "train") from error
    return timm.create_model(name, pretrained=pretrained, num_classes=0)


@cache
def weights(name: str) -> Mapping[str, Tensor]:
    """timm downloads them once from the Hugging Face hub."""
    try:
        with torch.random.fork_rng([]):  # or a training would depend on who asked first
            return backbone(name, pretrained=True).state_dict()
    except MissingExtraError:
        raise
    except Exception as error:  # the hub's errors share no narrower base
        raise ModelError(
            f"cannot get the pretrained weights timm/{name} ({type(error).__name__}): "
            "connect to the network once, or leave out the member that needs them"
        ) from error


class Normalise(nn.Module):
    """RGB from 0 to 255 -> what these backbones take."""

    level: Tensor
    gain: Tensor

    def __init__(self, level: Sequence[float] = LEVEL, spread: Sequence[float] = SPREAD) -> None:
        super().__init__()
        self.register_buffer("level", torch.tensor(level)[:, None, None])
        self.register_buffer("gain", 1 / torch.tensor(spread)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.level) * self.gain
