"""Which net and recipe belong to which member, and torch nets dressed as an encoder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from edge_reid.features.quantiles import LEVELS
from edge_reid.features.windows import COLUMNS, ROWS, WIDTH
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import CONCAT, FUSION_NET, NN_TRIPLET
from edge_reid.model.members import CNN, JUDGE, LOCAL, Member
from edge_reid.model.runtime import Net
from edge_reid.train import fusions, graph, image, inception, paper, windows
from edge_reid.train.cnn.backbones import BACKBONES
from edge_reid.train.cnn.nets import net_of
from edge_reid.train.judge import JudgeNet
from edge_reid.train.patches import PatchNet

CHANNELS = {"brightness": 1, "color": 3, "variance": 3}
DEEP = ("image", "inception", CNN)  # by the paper's recipe, these take hours without a GPU


@dataclass(frozen=True)
class Design:
    new: Callable[..., nn.Module]
    fit: Callable[..., None]  # takes the net, inputs, labels, seed, title, and steps or None
    delicate: bool = False  # whether int8 would wreck its activations, so only weights get it


# By a member's name and input, for those of the heterogeneous ensemble.
DESIGNS: dict[tuple[str, str], Design] = {
    **{
        (name, "contrast"): Design(partial(windows.WindowNet, channels), windows.fit)
        for name, channels in CHANNELS.items()
    },
    **{
        (name, "raw"): Design(partial(paper.dense_net, channels * ROWS * COLUMNS), paper.fit)
        for name, channels in CHANNELS.items()
    },
    ("quantile", "contrast"): Design(partial(windows.WindowNet, len(LEVELS)), windows.fit),
    ("quantile", "raw"): Design(partial(paper.dense_net, len(LEVELS) * WIDTH), paper.fit),
    ("graph", "contrast"): Design(graph.our_net, windows.fit, delicate=True),
    ("graph", "raw"): Design(graph.paper_net, paper.fit, delicate=True),
    ("image", "contrast"): Design(image.our_net, windows.fit),
    ("image", "raw"): Design(image.paper_net, paper.fit),
    ("inception", "contrast"): Design(inception.TrunkNet, inception.fit_ours),
    ("inception", "raw"): Design(inception.paper_net, inception.fit_paper, delicate=True),
}


def design_of(member: Member) -> Design:
    return DESIGNS[member.name, member.input]


def is_delicate(member: Member) -> bool:
    if member.architecture is not None:
        return BACKBONES[member.architecture.backbone].DELICATE
    return member.name != LOCAL and design_of(member).delicate


def new_nets(members: Iterable[Member], fusion: str = CONCAT) -> dict[str, nn.Module]:
    """Untrained nets, by name."""
    members = tuple(members)
    nets: dict[str, nn.Module] = {}
    for member in members:
        if member.name == LOCAL:
            nets |= {LOCAL: PatchNet(), JUDGE: JudgeNet()}
        elif member.name == CNN:
            nets[CNN] = net_of(member)
        else:
            nets[member.name] = design_of(member).new()
    if fusion == NN_TRIPLET:
        nets[FUSION_NET] = fusions.new_net([m for m in members if m.name != LOCAL])
    return {name: net.eval() for name, net in nets.items()}


def torch_encoder(
    members: Iterable[Member], nets: Mapping[str, nn.Module], fusion: str = CONCAT
) -> Encoder:
    return Encoder(members, {name: as_function(net) for name, net in nets.items()}, fusion)


def as_function(net: nn.Module) -> Net:
    def run(rows: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return np.asarray(net(torch.from_numpy(rows).float()).contiguous().numpy())

    return run


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """While photos are spread over threads, torch's own would only fight them."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
