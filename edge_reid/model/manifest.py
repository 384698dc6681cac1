"""What a model or a run says about itself, as versioned JSON."""

import json
import math
from dataclasses import asdict, astuple, dataclass
from typing import Any

from edge_reid.errors import ModelError
from edge_reid.model.fusion import CONCAT, FUSION_NET, FUSIONS, NN_TRIPLET
from edge_reid.model.heads import Architecture, Head
from edge_reid.model.members import LOCAL, Member
from edge_reid.model.threshold import Threshold

VERSION = 1
MAX_BITS = 32_768


@dataclass(frozen=True)
class Manifest:
    run: str  # a random id, shared by every export of one training
    preset: str
    members: tuple[Member, ...]
    fusion: str
    threshold: Threshold
    target: str = "torch"
    precision: str = "fp32"
    threads: int | None = None  # the most photos to work on at once, on the board that it is for

    @property
    def nets(self) -> tuple[str, ...]:
        fusing = (FUSION_NET,) if self.fusion == NN_TRIPLET else ()
        return (*(net for member in self.members for net in member.nets), *fusing)

    def describe(self) -> str:
        fusion = "" if self.fusion == CONCAT else f" by {self.fusion}"
        return f"{'+'.join(m.name for m in self.members)}{fusion}, {self.precision} {self.target}"

    def to_json(self, kind: str) -> str:
        header = {"format": f"edge-reid {kind}", "version": VERSION}
        return json.dumps(header | asdict(self), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: bytes, kind: str) -> "Manifest":
        """`kind` is "model" or "run"."""
        try:
            fields = json.loads(text)
            if fields["format"] != f"edge-reid {kind}":
                raise ValueError("wrong format")
            if fields["version"] > VERSION:
                raise ModelError(
                    f"it has format version {fields['version']}, and this edge-reid reads up to "
                    f"{VERSION}: upgrade edge-reid"
                )
            manifest = cls(
                members=tuple(_member(**member) for member in fields["members"]),
                threshold=Threshold(**fields["threshold"]),
                threads=fields.get("threads"),
                **{
                    key: str(fields[key])
                    for key in ("run", "preset", "fusion", "target", "precision")
                },
            )
            manifest._check()
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
            raise ModelError(
                f"its manifest is damaged ({type(error).__name__}: {error})"
            ) from error
        return manifest

    def _check(self) -> None:
        unknown = [repr(member.name) for member in self.members if not member.is_known]
        if unknown or self.fusion not in FUSIONS:
            what = f"member {unknown[0]}" if unknown else f"fusion {self.fusion!r}"
            raise ModelError(f"this edge-reid does not know its {what}: upgrade edge-reid")
        if not self.members or len(set(self.nets)) < len(self.nets):
            raise ValueError("no members, or one twice")
        bits = [member.bits for member in self.members]
        if any(type(n) is not int or n <= 0 or n % 64 for n in bits) or sum(bits) > MAX_BITS:
            raise ValueError("impossible code length")
        for member in self.members:
            if member.heads and member.bits % (64 * len(member.heads)):
                raise ValueError("the heads do not share the bits evenly")
            if any(type(n) is not int or n < 0 for head in member.heads for n in astuple(head)):
                raise ValueError("impossible head")
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise ValueError("impossible number of threads")
        if not all(0 < member.weight <= 1 for member in self.members):
            raise ValueError("weight out of range")
        if self.fusion != CONCAT and sum(member.name != LOCAL for member in self.members) < 2:
            raise ValueError("nothing to fuse")
        if not all(math.isfinite(v) and 0 <= v <= 1 for v in asdict(self.threshold).values()):
            raise ValueError("threshold out of range")


def _member(architecture: Any = None, heads: Any = (), **fields: Any) -> Member:
    return Member(
        **fields,
        architecture=None if architecture is None else Architecture(**architecture),
        heads=tuple(Head(**head) for head in heads),
    )
