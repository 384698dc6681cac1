"""Which net belongs to which member, and torch nets dressed as an encoder."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from edge_reid.model.encoder import Encoder
from edge_reid.model.members import JUDGE, LOCAL, Member
from edge_reid.model.runtime import Net
from edge_reid.train.judge import JudgeNet
from edge_reid.train.paper import PaperNet
from edge_reid.train.patches import PatchNet
from edge_reid.train.windows import WindowNet

CHANNELS = {"brightness": 1, "color": 3, "variance": 3}


def new_nets(members: Iterable[Member]) -> dict[str, nn.Module]:
    """Untrained nets, by name."""
    nets: dict[str, nn.Module] = {}
    for member in members:
        if member.name == LOCAL:
            nets |= {LOCAL: PatchNet(), JUDGE: JudgeNet()}
        else:
            nets[member.name] = (PaperNet if member.input == "raw" else WindowNet)(
                CHANNELS[member.name]
            )
    return {name: net.eval() for name, net in nets.items()}


def torch_encoder(members: Iterable[Member], nets: Mapping[str, nn.Module]) -> Encoder:
    return Encoder(members, {name: _as_function(net) for name, net in nets.items()})


def _as_function(net: nn.Module) -> Net:
    def run(rows: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return np.asarray(net(torch.from_numpy(rows)).contiguous().numpy())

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
