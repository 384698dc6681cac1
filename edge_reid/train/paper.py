"""The paper's recipe for any member: random triplets, early stopping, and z-scores."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from edge_reid.train import ranks
from edge_reid.train.loop import apply, batch_of, device, fast_precision, staged
from edge_reid.train.losses import triplet_loss
from edge_reid.train.sampling import Numbers, draw_triplets

# The authors' settings.
HIDDEN = 100
EMBEDDING = 50
TRIPLETS = 10_000
HELD_OUT = 1_000  # of the triplets, which decide when to stop
PATIENCE = 10  # epochs
STEPS = 90_000  # early stopping comes long before

BITS = 512  # the signs of the 50 outputs themselves would tie too often
DEAD_SPREAD = 1e-4  # a unit that varies less, against a margin of 1, tells nothing
# Of the liveliest unit's spread. A fainter one adds no accuracy, and its z-score would magnify
# int8's rounding until the bits were noise.
FAINT_UNIT = 0.2
SAMPLE = 10_000  # photos that means and deviations are taken over, at most
SAMPLE_VALUES = 30_000_000  # and values, for the input's


@dataclass(frozen=True)
class Schedule:
    batch: int = 100  # triplets
    rate: float = 1e-3
    chunk: int = 100  # triplets in memory at once; the gradients of a batch's chunks add up
    mixed: bool = False  # whether CUDA computes in bfloat16, which pays for convolutions
    scaled: bool = True  # whether the input is standardised


USUAL = Schedule()


class PaperNet(nn.Module):
    """`layers`, then float32[n, bits] whose signs are the bits.

    The outputs lie at the same Euclidean distances as the z-scores of the layers' own.
    """

    level: Tensor
    gain: Tensor

    def __init__(self, layers: nn.Sequential, schedule: Schedule = USUAL, bits: int = BITS) -> None:
        super().__init__()
        # The paper gives no input scale, and on plain grey levels Adam kills nearly every unit.
        self.register_buffer("level", torch.zeros(1))
        self.register_buffer("gain", torch.ones(1))
        self.layers, self.schedule = layers, schedule
        size = [layer for layer in layers if isinstance(layer, nn.Linear)][-1].out_features
        # The z-score and the expansion are both linear, so one layer holds them.
        self.expand = nn.Linear(size, bits).requires_grad_(False)
        self.set_z_score(torch.zeros(size), torch.ones(size))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.expand(self.embed(inputs))

    def embed(self, inputs: Tensor) -> Tensor:
        """The paper's own outputs."""
        return self.layers(self.scaled(inputs))

    def scaled(self, inputs: Tensor) -> Tensor:
        return (inputs - self.level) * self.gain

    def set_z_score(self, mean: Tensor, spread: Tensor) -> None:
        """Fix each unit's mean and standard deviation. Dead units are left out."""
        gaussian = np.random.default_rng(0).standard_normal(self.expand.weight.shape)
        orthonormal = torch.from_numpy(np.linalg.qr(gaussian)[0]).float()
        weight = orthonormal * torch.where(spread > DEAD_SPREAD, 1 / spread, 0)
        self.expand.load_state_dict({"weight": weight, "bias": -weight @ mean})


def dense(*widths: int) -> list[nn.Module]:
    """Layers from each width to the next."""
    return [part for step in pairwise(widths) for part in activated(nn.Linear(*step))]


def activated(layer: nn.Linear | nn.Conv2d) -> tuple[nn.Module, nn.Module]:
    """A layer with a ReLU, initialised as in Keras, which the authors used."""
    assert layer.bias is not None
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer, nn.ReLU()


def dense_net(inputs: int, size: int = EMBEDDING, bits: int = BITS) -> PaperNet:
    return PaperNet(nn.Sequential(nn.Flatten(), *dense(inputs, HIDDEN, HIDDEN, size)), bits=bits)


def fit(
    net: PaperNet,
    inputs: np.ndarray,
    labels: Numbers,
    seed: int,
    title: str,
    steps: int | None = None,
) -> None:
    """Train `net` in place on inputs [n, ...] with labels [n]. It stops early, or after `steps`.

    `net` is left on the CPU in eval mode.
    """
    rng, schedule = np.random.default_rng(seed), net.schedule
    held_out, triplets = np.split(draw_triplets(labels, TRIPLETS, rng), [HELD_OUT])
    sample = rng.permutation(len(inputs))[:SAMPLE]
    if schedule.scaled:
        values = torch.from_numpy(inputs[sample[: SAMPLE_VALUES // inputs[0].size]]).float()
        net.level.fill_(values.mean().item())
        net.gain.fill_(1 / max(values.std().item(), DEAD_SPREAD))
    photos = staged(inputs)
    net.to(device())
    optimiser = torch.optim.Adam(net.layers.parameters(), schedule.rate, fused=True)

    together = ranks.shared(net.layers)
    chunks = math.ceil(schedule.batch / ranks.count() / schedule.chunk)

    def embed(rows: Tensor, layers: nn.Module = net.layers) -> Tensor:
        with fast_precision(schedule.mixed and rows.is_cuda):
            return layers(net.scaled(rows)).float()

    def descend(batch: np.ndarray) -> None:
        optimiser.zero_grad()
        for chunk in np.array_split(ranks.own_part(batch), chunks):
            anchor, positive, negative = embed(batch_of(photos[chunk.T.ravel()]), together).chunk(3)
            share = ranks.count() * len(chunk) / len(batch)
            (triplet_loss(anchor, positive, negative) * share).backward()
        optimiser.step()

    def held_out_loss() -> float:
        needed, places = np.unique(held_out.T, return_inverse=True)
        anchor, positive, negative = apply(embed, photos[needed])[places.ravel()].chunk(3)
        return triplet_loss(anchor, positive, negative).item()

    best_loss, best_epoch, best_weights = np.inf, 0, net.state_dict()
    steps, per_epoch = steps or STEPS, len(triplets) // schedule.batch
    with trange(0, steps, per_epoch, desc=title, leave=False, disable=None) as starts:
        for epoch, done in enumerate(starts):
            net.train()
            shuffled = rng.permutation(triplets)
            for step in range(min(per_epoch, steps - done)):
                descend(shuffled[step * schedule.batch :][: schedule.batch])
            ranks.agree_on_statistics(net.eval())
            # One epoch leaves no choice.
            loss = ranks.of_first(held_out_loss() if steps > per_epoch and ranks.is_first() else 0)
            if loss < best_loss:
                best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(net.state_dict())
            elif epoch - best_epoch >= PATIENCE:
                break
    optimiser.zero_grad()
    net.load_state_dict(best_weights)
    embeddings = apply(net.embed, photos[sample])
    net.cpu()
    spread = embeddings.std(dim=0, correction=0)
    net.set_z_score(embeddings.mean(dim=0), spread * (spread > FAINT_UNIT * spread.max()))
