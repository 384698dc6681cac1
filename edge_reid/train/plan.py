"""What to train, and by which recipe."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from torch import nn

from edge_reid.errors import UsageError
from edge_reid.model.fusion import CONCAT, FUSIONS
from edge_reid.model.members import (
    GLOBAL_MEMBERS,
    LOCAL,
    LOCAL_BITS,
    LOCAL_INPUT,
    Member,
    choose_members,
)
from edge_reid.train import inception, paper, windows
from edge_reid.train.loop import device
from edge_reid.train.nets import CHANNELS, DEEP, design_of, new_nets
from edge_reid.train.run import BUILT_IN_RUN, load_run
from edge_reid.train.sampling import Numbers

PAPER = "paper"
PRESETS = {
    "default": (
        *(Member(name, "contrast", windows.BITS) for name in GLOBAL_MEMBERS),
        Member(LOCAL, LOCAL_INPUT, LOCAL_BITS),
    ),
    PAPER: tuple(Member(name, "raw", paper.BITS) for name in GLOBAL_MEMBERS),
}
USUAL_MEMBERS = (*CHANNELS, LOCAL)


@dataclass(frozen=True)
class Plan:
    preset: str
    members: tuple[Member, ...]
    fusion: str
    seed: int
    deep_steps: int | None = None  # the most batches for each of the DEEP members

    def describe(self) -> str:
        names = [member.name for member in self.members]
        text = (
            f"{', '.join(names)} with the {self.preset} recipe and seed {self.seed}, "
            f"on the {'GPU' if device().type == 'cuda' else 'CPU'}."
        )
        slow = self.preset == PAPER and device().type == "cpu" and self.deep_steps is None
        if slow and (deep := [name for name in names if name in DEEP]):
            text += f" Without a GPU, expect hours for {' and '.join(deep)}: see --deep-steps."
        return text

    def first_nets(self) -> dict[str, nn.Module]:
        """The nets that training starts from. Ours are the built-in ones, where it has them."""
        if any(member.name == "inception" for member in self.members):
            inception.pretrained()  # so that a failed download costs no training
        built_in = {} if self.preset == PAPER else load_run(BUILT_IN_RUN).nets
        return {name: built_in.get(name, net) for name, net in new_nets(self.members).items()}

    def fit(self, member: Member, net: nn.Module, inputs: np.ndarray, labels: Numbers) -> None:
        design_of(member).fit(net, inputs, labels, self.seed, member.name, self.steps(member.name))

    def steps(self, name: str) -> int | None:
        """None leaves them to the recipe."""
        if name not in DEEP or self.deep_steps is None:
            return None
        return min(self.deep_steps, paper.STEPS if self.preset == PAPER else windows.STEPS)


def make_plan(
    preset: str,
    members: Iterable[str] | None,
    fusion: str,
    seed: int,
    deep_steps: int | None = None,
) -> Plan:
    for kind, value, choices in (("preset", preset, PRESETS), ("fusion", fusion, FUSIONS)):
        if value not in choices:
            raise UsageError(f"no {kind} {value!r}: choose from {', '.join(choices)}")
    offered = {member.name: member for member in PRESETS[preset]}
    usual = (name for name in USUAL_MEMBERS if name in offered)
    names = choose_members(usual if members is None else members, offered)
    if fusion != CONCAT and sum(name != LOCAL for name in names) < 2:
        raise UsageError(f"the {fusion} fusion needs at least two members besides {LOCAL}")
    return Plan(preset, tuple(offered[name] for name in names), fusion, seed, deep_steps)
