"""The presets of `cnn`, and the options that change them."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from edge_reid.errors import UsageError
from edge_reid.model.heads import SIZE, Architecture
from edge_reid.train.cnn.backbones import BACKBONES, COARSE
from edge_reid.train.loop import one_cycle

NET = re.compile(r"(?P<backbone>[a-z]+)-(?:ide|(?P<heads>\d{1,2})x(?P<bits>\d{1,4}))")
NETS = "densenet-16x512, densenet-8x1024, densenet-32x256, densenet-16x64, densenet-ide, "
NETS += "resnet-24x256, resnet-ide, mobilenet-16x128"
LONGEST_SIDE = 512
FEWEST_STEPS = 500  # a few epochs of a small data set would hardly move the net


@dataclass(frozen=True)
class Recipe:
    net: str
    stride: int
    size: tuple[int, int]  # width and height
    epochs: int
    batch: int
    optimiser: Literal["sgd", "adam", "adamw"]
    rate: float
    decay: float  # of the weights
    backbone_rate: float = 1.0  # as a share of the heads'
    warm_up: float = 0.0  # share of the training
    drops: tuple[float, ...] = ()  # when the rate falls to a tenth; with none, it is one cycle
    neck: bool = True  # whether outputs are standardised before tanh and the classifier
    smoothing: float = 0.0  # of the labels
    together: int = 0  # photos of one identity in a batch, for a triplet loss; 0 for neither
    erasing: float = 0.5  # share of the photos
    frozen: bool = False  # whether the early layers stay as they are, which saves a third
    fitted: bool = False  # whether `size` gives only the area, and the photos the shape
    copies: int = 1

    def rate_at(self, progress: float) -> float:
        if not self.drops:
            return self.rate * one_cycle(progress)
        rising = min(0.1 + 0.9 * progress / self.warm_up, 1) if self.warm_up else 1
        return self.rate * rising * 0.1 ** sum(progress >= drop for drop in self.drops)

    @property
    def architecture(self) -> Architecture:
        found = NET.fullmatch(self.net)
        if not found or (kind := BACKBONES.get(found["backbone"])) is None:
            raise UsageError(f"no net {self.net!r}: choose from {NETS}")
        heads, bits = int(found["heads"] or 0), int(found["bits"] or kind.CHANNELS)
        if found["heads"] and (heads not in kind.HEADS or not bits or bits % 64):
            raise UsageError(
                f"no net {self.net!r}: {found['backbone']} takes "
                f"{' or '.join(map(str, kind.HEADS))} heads, each of a multiple of 64 bits"
            )
        return Architecture(found["backbone"], heads, bits, self.stride, self.copies)

    def lengthened(self, photos: int) -> "Recipe":
        """For so many photos. The published recipes, which have `drops`, keep their length."""
        if self.drops or not photos:
            return self
        epochs = math.ceil(FEWEST_STEPS / max(photos // self.batch, 1))
        return replace(self, epochs=max(self.epochs, epochs))

    def shaped(self, aspect: float) -> "Recipe":
        """For photos whose width is `aspect` times their height."""
        if not self.fitted:
            return self
        area = math.prod(self.size)
        width, height = (
            COARSE * min(max(round(math.sqrt(area * ratio) / COARSE), 2), LONGEST_SIDE // COARSE)
            for ratio in (aspect, 1 / aspect)
        )
        return replace(self, size=(width, height), fitted=False)


OURS = Recipe(
    "densenet-32x256", 16, (64, 128), epochs=9, batch=32, optimiser="adamw", rate=1e-3, decay=0.05,
    smoothing=0.1, frozen=True, fitted=True,
)  # fmt: skip
RECIPES = {
    "default": OURS,
    "edge": replace(OURS, net="mobilenet-16x128", epochs=24, rate=2e-3, frozen=False),
    # The paper gives no momentum, decay or backbone rate. These are the IDE baseline's usual ones.
    "paper": Recipe(
        "densenet-16x512", 32, (128, 384), epochs=50, batch=32, optimiser="sgd", rate=0.05,
        decay=5e-4, backbone_rate=0.1, drops=(40 / 50,), neck=False,
    ),
    # Luo et al., Bag of Tricks and a Strong Baseline for Deep Person Re-identification, 2019.
    "bag-of-tricks": Recipe(
        "resnet-24x128", 16, (128, 256), epochs=120, batch=64, optimiser="adam", rate=3.5e-4,
        decay=5e-4, warm_up=10 / 120, drops=(40 / 120, 70 / 120), smoothing=0.1, together=4,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Options:
    """What a user may change. None keeps the preset's."""

    net: str | None = None
    size: str | None = None
    epochs: int | None = None
    batch: int | None = None
    copies: int | None = None

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def applied(self, recipe: Recipe) -> Recipe:
        changes = self.given()
        if self.size is not None:
            changes |= {"size": _size(self.size), "fitted": False}
        return replace(recipe, **changes)


UNCHANGED = Options()


def _size(text: str) -> tuple[int, int]:
    found = SIZE.fullmatch(text.strip().lower().replace("×", "x"))
    if not found or any(int(side) % COARSE or int(side) > LONGEST_SIDE for side in found.groups()):
        raise UsageError(
            f"--size is HEIGHTxWIDTH in multiples of {COARSE} up to {LONGEST_SIDE}, "
            f"such as 256x128, not {text!r}"
        )
    return int(found[2]), int(found[1])
