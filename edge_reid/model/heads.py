"""What a model says about its `cnn` member: the net's shape, and the heads that it keeps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from edge_reid.errors import UsageError

SIZE = re.compile(r"([1-9]\d{1,2})x([1-9]\d{1,2})")  # the input's height and width


@dataclass(frozen=True)
class Architecture:
    backbone: str
    heads: int  # on each backbone; 0 is the IDE baseline, whose one output is the pooled last map
    bits: int  # of each head
    stride: int  # pixels to a cell of the last map
    copies: int = 1  # backbones, each trained on its own


@dataclass(frozen=True)
class Head:
    number: int  # from 1, through all copies
    copy: int
    # Of the backbone, as far as this head needs it:
    macs: int  # multiplications for a photo
    weights: int
    own: int  # weights of the head's layer, each of which is also one multiplication


def cost(heads: Sequence[Head]) -> tuple[int, int]:
    """The multiplications and the weights of a net that keeps these heads alone."""
    deepest = {head.copy: head for head in sorted(heads, key=lambda head: head.macs)}.values()
    own = sum(head.own for head in heads)
    return own + sum(head.macs for head in deepest), own + sum(head.weights for head in deepest)


def choose_heads(text: str, offered: Sequence[Head]) -> tuple[Head, ...]:
    """From numbers and ranges, such as 1,2,9-16."""
    known, wanted = [head.number for head in offered], set[int]()
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span or not set(span) <= set(known):
            raise UsageError(f"no heads {part.strip()!r}: choose from {spell(known)}")
        wanted.update(span)
    return tuple(head for head in offered if head.number in wanted)


def spell(numbers: Sequence[int]) -> str:
    """As `choose_heads` reads them."""
    firsts = (n for n in numbers if n - 1 not in numbers)
    lasts = (n for n in numbers if n + 1 not in numbers)
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
