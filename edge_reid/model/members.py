"""The registry of members: the ways to look at a photo."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_reid.errors import UsageError
from edge_reid.features import pixels
from edge_reid.features.photo import Photo
from edge_reid.model.heads import SIZE, Architecture, Head
from edge_reid.model.runtime import Precision

LOCAL = "local"  # gives many codes per photo, with positions
JUDGE = "judge"  # the second net of `local`, which compares two aligned photos
LOCAL_INPUT = "patches"
LOCAL_BITS = 128
CNN = "cnn"  # gives one code per photo, from pixels at the size that its `input` spells

Feature = Callable[[Photo], np.ndarray]


def _windows(first: int, end: int) -> dict[str, Feature]:
    return {
        "contrast": lambda photo: photo.window_contrast[first:end],
        "raw": lambda photo: photo.window_maps[first:end],
    }


# The others that give one code per photo, each with the inputs that its net may be trained on.
GLOBAL_MEMBERS: dict[str, dict[str, Feature]] = {
    "brightness": _windows(0, 1),
    "color": _windows(1, 4),
    "variance": _windows(4, 7),
    "quantile": {
        "contrast": lambda photo: photo.quantile_contrast,
        "raw": lambda photo: photo.column_quantiles,
    },
    "graph": {"contrast": lambda photo: photo.relief_graph, "raw": lambda photo: photo.spot_graph},
    "image": {
        "contrast": lambda photo: photo.relief,
        "raw": lambda photo: pixels.planes(photo.pixels, pixels.PAPER_IMAGE),
    },
    "inception": {
        "contrast": lambda photo: pixels.relief(photo.grey, pixels.TRUNK),
        "raw": lambda photo: pixels.planes(photo.pixels, pixels.PAPER_INCEPTION),
    },
}
MEMBERS = (*GLOBAL_MEMBERS, CNN, LOCAL)


@dataclass(frozen=True)
class Member:
    name: str
    input: str  # the preprocessing that the net was trained on
    bits: int
    weight: float = 1.0  # of each of its bits in a distance; the weighted fusions set it
    precision: str | None = None  # of its nets, in a model whose members differ in that
    architecture: Architecture | None = None  # of a `cnn`
    heads: tuple[
        Head, ...
    ] = ()  # of a `cnn`: those that it keeps, each with an equal share of bits

    def keeping(self, heads: Sequence[Head]) -> "Member":
        return replace(self, heads=tuple(heads), bits=self.bits // len(self.heads) * len(heads))

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of a `cnn`'s input."""
        height, width = map(int, self.input.split("x"))
        return width, height

    @property
    def usual_precision(self) -> Precision:
        """Rounding InceptionV3's weights alone to int8 flips a tenth of its bits."""
        return "fp16" if (self.name, self.input) == ("inception", "raw") else "int8"

    @property
    def nets(self) -> tuple[str, ...]:
        return (LOCAL, JUDGE) if self.name == LOCAL else (self.name,)

    @property
    def feature(self) -> Feature:
        if self.name == CNN:
            return lambda photo: pixels.planes(photo.pixels, self.size)
        return GLOBAL_MEMBERS[self.name][self.input]

    @property
    def is_known(self) -> bool:
        if self.name == LOCAL:
            return (self.input, self.bits) == (LOCAL_INPUT, LOCAL_BITS)
        if self.name == CNN:
            return bool(SIZE.fullmatch(self.input) and self.architecture and self.heads)
        return self.input in GLOBAL_MEMBERS.get(self.name, ())


def choose_members(wanted: Iterable[str], offered: Iterable[str]) -> tuple[str, ...]:
    """The wanted names, checked, in the order of those on offer."""
    wanted, offered = set(wanted), tuple(offered)
    if unknown := sorted(wanted - set(offered)):
        raise UsageError(f"no member {unknown[0]!r}: choose from {', '.join(offered)}")
    if not wanted:
        raise UsageError(f"name at least one member: {', '.join(offered)}")
    return tuple(name for name in offered if name in wanted)
