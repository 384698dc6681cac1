"""Which nets the paper trains, for each of its tables and figures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from edge_reid.errors import UsageError
from edge_reid.train.cnn.backbones import BACKBONES
from edge_reid.train.cnn.recipes import RECIPES, Options, Recipe

MAIN, ERASING, COPIES, SIZES, RESNET = PARTS = ("main", "erasing", "copies", "sizes", "resnet")
BASELINE, ENSEMBLE = "baseline", "ensemble"
PAPERS_COPIES = 9
HEAD_BITS = (64, 128, 256, 512)


@dataclass(frozen=True)
class Row:
    part: str
    name: str
    recipe: Recipe
    copy: int = 0


def rows(recipe: Recipe, options: Options, parts: Iterable[str], copies: int) -> list[Row]:
    """`recipe` is the ensemble's. The MAIN part is always there."""
    parts = {MAIN, *parts}
    if unknown := sorted(parts - set(PARTS)):
        raise UsageError(f"no part {unknown[0]!r}: choose from {', '.join(PARTS)}")
    if not recipe.architecture.heads:
        raise UsageError("a study compares heads with the IDE baseline: give a --net with heads")
    return [row for row in _every_row(recipe, options, copies) if row.part in parts]


def _every_row(recipe: Recipe, options: Options, copies: int) -> Iterator[Row]:
    both = {BASELINE: _ide(recipe), ENSEMBLE: recipe}
    yield from (Row(MAIN, name, each) for name, each in both.items())
    yield from (Row(ERASING, name, replace(each, erasing=0)) for name, each in both.items())
    yield from (Row(COPIES, name, each, n) for name, each in both.items() for n in range(copies))

    own = recipe.architecture
    total, counts = own.heads * own.bits, (own.heads // 2, own.heads, 2 * own.heads)
    shapes = {(n, total // n) for n in counts if n in BACKBONES[own.backbone].HEADS}
    for heads, bits in sorted(shapes | {(own.heads, bits) for bits in HEAD_BITS}):
        if bits % 64 == 0:
            yield Row(
                SIZES, f"{heads}x{bits}", replace(recipe, net=f"{own.backbone}-{heads}x{bits}")
            )

    resnet = replace(recipe, net="resnet-24x256")
    tricks = replace(options, net=None).applied(RECIPES["bag-of-tricks"])
    yield Row(RESNET, "ResNet-50", replace(_ide(resnet), erasing=0))
    yield Row(RESNET, "with random erasing", _ide(resnet))
    yield Row(RESNET, "and with heads", resnet)
    yield Row(RESNET, "Bag of Tricks", _ide(tricks))
    yield Row(RESNET, "Bag of Tricks with heads", tricks)


def _ide(recipe: Recipe) -> Recipe:
    return replace(recipe, net=f"{recipe.architecture.backbone}-ide")
