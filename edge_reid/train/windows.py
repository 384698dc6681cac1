"""Our net and recipe for the global members: maps of one value a window, kept in place."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edge_reid.features.windows import COLUMNS, ROWS
from edge_reid.train.loop import optimise
from edge_reid.train.losses import contrastive_loss
from edge_reid.train.sampling import Partners

BITS = 1024
FILTERS = 32  # twice as many match no better
PLACES = ROWS * (COLUMNS // 6)  # coarse across, where crops move by the most windows

STEPS = 500  # accuracy on unseen identities has levelled off by then
PAIRS = 64  # in a batch
RATE = 1e-2
TEMPERATURE = 0.07  # higher lets strangers spread; lower leaves genuine pairs further apart
SHARPNESS = 2.0  # the loss sees tanh(SHARPNESS × output), which is nearly the bit

TRAINED_NET_WORTH = 300  # in identities; at the full rate, 4 of them cost it 3 points of Rank-1
SINGLE_PHOTO_WORTH = 0.02  # 300 identities of one photo teach about as much as 4 of five

TRACKING = 0.05  # of each batch's mean, in the mean of maps that a stem is still changing

MIRRORS = ((-1,), (-2,), (-2, -1))  # the axes to flip
TRUSTED_IDENTITIES = 20  # the mean of fewer holds more of their own texture than of what all share
SAMPLE = 2048  # photos that a mean is taken over: good to 2% of a standard deviation
STRETCH = 0.04  # of a made-up second view, and
SLIP = 0.03  # its shift in half frames: as much as careful crops differ
CLUTTER = 0.5  # how much of another photo a made-up view holds, in place of a change of light


class WindowNet(nn.Module):
    """Contrast maps float32[n, channels, 16, 48] -> float32[n, bits], whose signs are the bits.

    Every place shares the same few weights, so a handful of identities is enough to train them.
    A `stem` makes such maps of another input, and is trained with the rest.
    """

    mean_maps: Tensor
    mean_outputs: Tensor

    def __init__(self, channels: int, bits: int = BITS, stem: nn.Module | None = None) -> None:
        super().__init__()
        self.stem = stem
        self.filters = nn.Conv2d(channels, FILTERS, (3, 6), stride=(1, 2), padding=(1, 2))
        self.project = nn.Conv2d(FILTERS, bits // PLACES, 3, padding=1, bias=False)
        # What all objects share, such as a palm's main lines, would give them all the same bits.
        self.register_buffer("mean_maps", torch.zeros(channels, ROWS, COLUMNS))
        self.register_buffer("mean_outputs", torch.zeros(bits))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.respond(self.centre(inputs)).flatten(1) - self.mean_outputs

    def centre(self, inputs: Tensor) -> Tensor:
        maps = inputs if self.stem is None else self.stem(inputs)
        if self.training and self.stem is not None:
            self.mean_maps.lerp_(maps.detach().mean(dim=0), TRACKING)
        return maps - self.mean_maps

    def respond(self, centred: Tensor) -> Tensor:
        """Maps less their mean -> [n, bits / 128, 16, 8], the outputs before they are centred."""
        return self.project(functional.avg_pool2d(self.filters(centred).relu(), (1, 3)))


def fit(
    net: WindowNet,
    maps: NDArray[np.float32],
    labels: NDArray[np.integer],
    seed: int,
    title: str,
    steps: int | None = None,
) -> None:
    """Train or fine-tune `net` in place on its inputs `maps` [n, ...] with labels [n].

    The time taken depends on the steps, not on n. `net` is left on the CPU in eval mode.
    """
    rng = np.random.default_rng(seed)
    _, counts = np.unique(labels, return_counts=True)
    if net.stem is None:
        _centre_maps(net.cpu(), maps, len(counts), rng)
    pairs = _Pairs(maps, labels, net, rng)

    def loss_of_step() -> Tensor:
        views, surfaces = pairs.draw()
        responses = net.respond(views)
        centred = responses - responses.mean(dim=0)
        soft_bits = torch.tanh(centred * (SHARPNESS / _spread(centred))).flatten(1)
        return contrastive_loss(soft_bits[:PAIRS], soft_bits[PAIRS:], TEMPERATURE, surfaces)

    optimise(net, loss_of_step, steps or STEPS, _rate(net, counts), title)
    _standardise_outputs(net, pairs)


class _Pairs:
    """Endless pairs of views of one surface."""

    def __init__(
        self,
        maps: NDArray[np.float32],
        labels: NDArray[np.integer],
        net: WindowNet,
        rng: np.random.Generator,
    ) -> None:
        self._maps, self._net, self._rng = torch.from_numpy(maps), net, rng
        self._labels, self._partners = labels, Partners(labels, rng)

    def draw(self) -> tuple[Tensor, Tensor]:
        """Centred maps [2 × PAIRS, channels, 16, 48], first views first, and labels [PAIRS]."""
        first, second = self._partners.draw(PAIRS // 2)
        views = torch.stack([self._centred(first), self._centred(second)])
        alone = torch.from_numpy(first == second)
        if alone.any():
            views[1, alone] = self._made_up_views(views[0, alone])
        # A pair's mirror image joins as a stranger with the same kind of texture. Otherwise the net
        # describes the kind, such as the size of the grains, and lookalikes come too close.
        mirror = MIRRORS[self._rng.integers(len(MIRRORS))]
        batch = torch.cat([views, views.flip(mirror)], dim=1).flatten(0, 1)
        # One roll for all: the net would tell pairs apart by the seams of their own.
        batch = batch.roll(self._rng.integers((ROWS, COLUMNS)).tolist(), dims=(-2, -1))
        surfaces = torch.from_numpy(np.concatenate([2 * self._labels[first] + n for n in (0, 1)]))
        # Channels last convolves faster on a CPU.
        return batch.contiguous(memory_format=torch.channels_last), surfaces.to(batch.device)

    def _centred(self, photos: NDArray[np.integer]) -> Tensor:
        return self._net.centre(self._maps[photos].to(self._net.mean_maps.device))

    def _made_up_views(self, maps: Tensor) -> Tensor:
        """Stand-ins for the second photo of identities that have only one."""
        warps = np.tile(np.eye(2, 3, dtype=np.float32), (len(maps), 1, 1))
        warps[:, [0, 1], [0, 1]] += self._rng.normal(0, STRETCH, (len(maps), 2))
        warps[:, :, 2] = self._rng.normal(0, SLIP, (len(maps), 2))
        grid = functional.affine_grid(maps.new_tensor(warps), [*maps.shape], align_corners=False)
        moved = functional.grid_sample(maps, grid, padding_mode="reflection", align_corners=False)
        others = self._centred(self._rng.integers(len(self._maps), size=len(maps)))
        return (moved + CLUTTER * others.flip(-1)) / (1 + CLUTTER**2) ** 0.5


def _rate(net: WindowNet, counts: NDArray[np.integer]) -> float:
    """The fewer the identities, the less they may move a net that is already trained."""
    if not net.mean_outputs.any():  # only training sets them
        return RATE
    evidence = float(np.where(counts > 1, 1, SINGLE_PHOTO_WORTH).sum())
    return RATE * evidence / (evidence + TRAINED_NET_WORTH)


def _spread(centred: Tensor) -> Tensor:
    """The standard deviation of each channel of [n, c, h, w], as [c, 1, 1]; never zero."""
    return (centred.square().mean(dim=(0, 2, 3)) + 1e-6).sqrt()[:, None, None]


def _centre_maps(
    net: WindowNet, maps: NDArray[np.float32], identities: int, rng: np.random.Generator
) -> None:
    mean = maps[rng.permutation(len(maps))[:SAMPLE]].mean(axis=0)
    net.mean_maps.lerp_(torch.from_numpy(mean), identities / (identities + TRUSTED_IDENTITIES))


@torch.no_grad()
def _standardise_outputs(net: WindowNet, pairs: _Pairs) -> None:
    """Build into the net the centring and scaling that each batch got in training."""
    responses = torch.cat([net.respond(pairs.draw()[0]) for _ in range(SAMPLE // (2 * PAIRS))])
    mean = responses.mean(dim=0)
    spread = _spread(responses - mean)
    net.project.weight /= spread[:, None]
    net.mean_outputs.copy_((mean / spread).flatten())
