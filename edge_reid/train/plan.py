"""What to train, and by which recipe."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import numpy as np
from torch import nn

from edge_reid import images
from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import PhotoError, UsageError
from edge_reid.model.fusion import CONCAT, FUSIONS
from edge_reid.model.manifest import MAX_BITS
from edge_reid.model.members import (
    CNN,
    GLOBAL_MEMBERS,
    LOCAL,
    LOCAL_BITS,
    LOCAL_INPUT,
    MEMBERS,
    Member,
    choose_members,
)
from edge_reid.train import inception, paper, pretrained, windows
from edge_reid.train.checkpoints import Checkpoints
from edge_reid.train.cnn import fitting
from edge_reid.train.cnn.backbones import BACKBONES
from edge_reid.train.cnn.nets import CnnNet, member_of
from edge_reid.train.cnn.recipes import RECIPES, UNCHANGED, Options, Recipe
from edge_reid.train.loop import device
from edge_reid.train.nets import CHANNELS, DEEP, design_of, new_nets
from edge_reid.train.run import BUILT_IN_RUN, load_run
from edge_reid.train.sampling import Numbers

DEFAULT, PAPER = "default", "paper"
# The other presets differ from the default in `cnn` alone, and so choose that member.
OURS = (
    *(Member(name, "contrast", windows.BITS) for name in GLOBAL_MEMBERS),
    Member(LOCAL, LOCAL_INPUT, LOCAL_BITS),
)
PAPERS = tuple(Member(name, "raw", paper.BITS) for name in GLOBAL_MEMBERS)
USUAL_MEMBERS = (*CHANNELS, LOCAL)
MEASURED = 25  # photos, for the shape of them all


@dataclass(frozen=True)
class Plan:
    preset: str
    members: tuple[Member, ...]
    fusion: str
    seed: int
    deep_steps: int | None = None  # the most batches for each of the DEEP members
    cnn: Recipe | None = None
    checkpoints: Checkpoints | None = None

    def describe(self) -> str:
        names = [member.name for member in self.members]
        text = (
            f"{', '.join(names)} with the {self.preset} recipe and seed {self.seed}, "
            f"on the {'GPU' if device().type == 'cuda' else 'CPU'}."
        )
        if cnn := self.cnn:
            width, height = cnn.size
            text += f" The net is {cnn.net} at {height}x{width}, for {cnn.epochs} epochs."
        slow = self.preset == PAPER and device().type == "cpu" and self.deep_steps is None
        if slow and (deep := [name for name in names if name in DEEP]):
            text += f" Without a GPU, expect hours for {' and '.join(deep)}: see --deep-steps."
        return text

    def download(self) -> None:
        """Before any training, so that a failure costs none."""
        if any(member.name == "inception" for member in self.members):
            pretrained.weights(inception.WEIGHTS)
        if self.cnn:
            pretrained.weights(BACKBONES[self.cnn.architecture.backbone].WEIGHTS)

    def first_nets(self) -> dict[str, nn.Module]:
        """The nets that training starts from. Ours are the built-in ones, where it has them."""
        self.download()
        built_in = {} if self.preset == PAPER else load_run(BUILT_IN_RUN).nets
        return {name: built_in.get(name, net) for name, net in new_nets(self.members).items()}

    def fit(self, member: Member, net: nn.Module, inputs: np.ndarray, labels: Numbers) -> None:
        if self.cnn and isinstance(net, CnnNet):
            fitting.fit(net, inputs, labels, self.cnn, self.seed, self.deep_steps, self.checkpoints)
        else:
            steps = self.steps(member.name)
            design_of(member).fit(net, inputs, labels, self.seed, member.name, steps)

    def steps(self, name: str) -> int | None:
        """None leaves them to the recipe."""
        if name not in DEEP or self.deep_steps is None:
            return None
        return min(self.deep_steps, paper.STEPS if self.preset == PAPER else windows.STEPS)

    def is_shared(self, member: Member) -> bool:
        """Whether it takes long enough to gain from several processes."""
        return member.name == CNN or (member.name in DEEP and self.preset == PAPER)


def make_plan(
    preset: str,
    members: Iterable[str] | None,
    fusion: str,
    seed: int,
    deep_steps: int | None = None,
    options: Options = UNCHANGED,
    dataset: Dataset | None = None,
    usual: Iterable[str] = USUAL_MEMBERS,
) -> Plan:
    """Without `members` they are the `usual` ones, unless something else speaks for `cnn`."""
    for kind, value, choices in (("preset", preset, RECIPES), ("fusion", fusion, FUSIONS)):
        if value not in choices:
            raise UsageError(f"no {kind} {value!r}: choose from {', '.join(choices)}")
    dataset, offered = (
        dataset or Dataset(),
        {m.name: m for m in (PAPERS if preset == PAPER else OURS)},
    )
    if members is None:
        asked = preset not in (DEFAULT, PAPER) or options != UNCHANGED or not dataset.rigid
        members = [CNN] if asked else [name for name in usual if name in offered]
    names = choose_members(members, (name for name in MEMBERS if name in (*offered, CNN)))
    if fusion != CONCAT and sum(name != LOCAL for name in names) < 2:
        raise UsageError(f"the {fusion} fusion needs at least two members besides {LOCAL}")
    recipe = None
    if CNN in names:
        photos = dataset.train + dataset.unsplit
        recipe = options.applied(RECIPES[preset]).shaped(_aspect(photos))
        recipe = recipe if options.epochs else recipe.lengthened(len(photos))
        offered[CNN] = member_of(recipe.architecture, recipe.size)
    elif given := options.given():
        raise UsageError(f"--{next(iter(given))} is for the {CNN} member: add that to --members")
    chosen = tuple(offered[name] for name in names)
    if (bits := sum(member.bits for member in chosen)) > MAX_BITS:
        raise UsageError(
            f"a code would have {bits:,} bits, and the limit is {MAX_BITS:,}: "
            "choose fewer --copies, or a smaller --net"
        )
    return Plan(preset, chosen, fusion, seed, deep_steps, recipe)


def _aspect(samples: Sequence[Sample]) -> float:
    """The usual width of the photos, over their height."""
    aspects = []
    for sample in samples[:: len(samples) // MEASURED + 1]:
        with suppress(PhotoError):  # it is reported when it is trained on
            height, width = images.load(sample.path).shape[:2]
            aspects.append(width / height)
    return median(aspects or [1.0])
