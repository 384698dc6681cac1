"""The paper's net and recipe of `brightness`, `color` and `variance`, on raw window maps."""

import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import trange

from edge_reid.errors import DatasetError
from edge_reid.features.windows import COLUMNS, ROWS
from edge_reid.train.loop import device
from edge_reid.train.losses import triplet_loss

# The authors' settings.
HIDDEN = 100
EMBEDDING = 50
TRIPLETS = 10_000
HELD_OUT = 1_000  # of the triplets, which decide when to stop
BATCH = 100
PATIENCE = 10  # epochs
STEPS = 90_000  # 1,000 epochs; early stopping comes long before

BITS = 512  # the signs of the 50 outputs themselves would tie too often
DEAD_SPREAD = 1e-4  # a unit that varies less, against a margin of 1, tells nothing
# Of the liveliest unit's spread. A fainter one adds no accuracy, and its z-score would magnify
# int8's rounding until the bits were noise.
FAINT_UNIT = 0.2
SAMPLE = 10_000  # photos that means and deviations are taken over, at most


class PaperNet(nn.Module):
    """Window maps float32[n, channels, 16, 48] -> float32[n, 512], whose signs are the bits.

    The outputs lie at the same Euclidean distances as the z-scores of the paper's 50.
    """

    level: Tensor
    gain: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        # The paper gives no input scale, and on plain grey levels Adam kills nearly every unit.
        self.register_buffer("level", torch.zeros(1))
        self.register_buffer("gain", torch.ones(1))
        self.layers = nn.Sequential(
            nn.Flatten(),
            *_dense(channels * ROWS * COLUMNS, HIDDEN),
            *_dense(HIDDEN, HIDDEN),
            *_dense(HIDDEN, EMBEDDING),
        )
        # The z-score and the expansion are both linear, so one layer holds them.
        self.expand = nn.Linear(EMBEDDING, BITS).requires_grad_(False)
        self.set_z_score(torch.zeros(EMBEDDING), torch.ones(EMBEDDING))

    def forward(self, maps: Tensor) -> Tensor:
        return self.expand(self.embed(maps))

    def embed(self, maps: Tensor) -> Tensor:
        """The paper's own outputs, float32[n, 50]."""
        return self.layers((maps - self.level) * self.gain)

    def set_z_score(self, mean: Tensor, spread: Tensor) -> None:
        """Fix each unit's mean and standard deviation, both [50]. Dead units are left out."""
        gaussian = np.random.default_rng(0).standard_normal((BITS, EMBEDDING))
        orthonormal = torch.from_numpy(np.linalg.qr(gaussian)[0]).float()
        weight = orthonormal * torch.where(spread > DEAD_SPREAD, 1 / spread, 0)
        self.expand.load_state_dict({"weight": weight, "bias": -weight @ mean})


def fit(
    net: PaperNet,
    maps: NDArray[np.float32],
    labels: NDArray[np.integer],
    seed: int,
    title: str,
    steps: int = STEPS,
) -> None:
    """Train `net` in place on window maps [n, channels, 16, 48] with labels [n].

    It stops early, or after `steps` batches. `net` is left on the CPU in eval mode.
    """
    rng = np.random.default_rng(seed)
    held_out, triplets = np.split(_draw_triplets(labels, rng), [HELD_OUT])
    sample = torch.from_numpy(maps[rng.permutation(len(maps))[:SAMPLE]])
    net.level.fill_(sample.mean().item())
    net.gain.fill_(1 / max(sample.std().item(), DEAD_SPREAD))
    net.to(device()).train()
    optimiser = torch.optim.Adam(net.layers.parameters())

    def loss_of(batch: NDArray[np.integer]) -> Tensor:
        photos = torch.from_numpy(maps[batch.T.ravel()]).to(device())
        anchor, positive, negative = net.embed(photos).chunk(3)
        return triplet_loss(anchor, positive, negative)

    best_loss, best_epoch, best_weights = np.inf, 0, copy.deepcopy(net.state_dict())
    per_epoch = len(triplets) // BATCH
    with trange(0, steps, per_epoch, desc=title, leave=False, disable=None) as starts:
        for epoch, done in enumerate(starts):
            for batch in np.split(rng.permutation(triplets), per_epoch)[: steps - done]:
                optimiser.zero_grad()
                loss_of(batch).backward()
                optimiser.step()
            with torch.no_grad():
                loss = loss_of(held_out).item()
            if loss < best_loss:
                best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(net.state_dict())
            elif epoch - best_epoch >= PATIENCE:
                break
    optimiser.zero_grad()
    net.load_state_dict(best_weights)
    net.cpu().eval()
    with torch.no_grad():
        embeddings = net.embed(sample)
    spread = embeddings.std(dim=0, correction=0)
    net.set_z_score(embeddings.mean(dim=0), spread * (spread > FAINT_UNIT * spread.max()))


def _dense(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    """A layer with a ReLU, initialised as in Keras, which the authors used."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer, nn.ReLU()


def _draw_triplets(labels: NDArray[np.integer], rng: np.random.Generator) -> NDArray[np.integer]:
    """Photo numbers [TRIPLETS, 3]: two photos of one identity and one of another."""
    photos = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[photos], return_index=True, return_counts=True)
    if len(counts) < 2 or counts.max() < 2:
        raise DatasetError(
            "the paper's recipe needs at least two identities, and two photos of one of them"
        )
    own = rng.choice(np.flatnonzero(counts > 1), TRIPLETS)
    other = (own + rng.integers(1, len(counts), TRIPLETS)) % len(counts)
    anchor = rng.integers(counts[own])
    positive = (anchor + rng.integers(1, counts[own])) % counts[own]
    negative = rng.integers(counts[other])
    return photos[
        starts[np.stack([own, own, other], 1)] + np.stack([anchor, positive, negative], 1)
    ]
