"""The `local` member's siamese net: a patch's statistics become a code."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_reid.features.points import (
    GRID,
    PATCH_VALUES,
    POINTS,
    cut_patches,
    find_points,
    patch_frame,
    patch_maps,
)
from edge_reid.features.sampling import STEPS
from edge_reid.features.surface import log_image, scaling
from edge_reid.search.index import KEY_BITS
from edge_reid.train.loop import device, fast_precision, optimise

BITS = 128
BATCH = 768
SAME_POINT = 1.6  # pixels within which two photos' points are one point
# A query is retried at other poses, so the net only has to bridge the gaps between those.
ROLL_SLACK, SCALE_SLACK, STRETCH_SLACK = math.radians(8), 0.11, 0.08


class PatchNet(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(
            nn.Linear(PATCH_VALUES, 448),
            nn.ReLU(),
            nn.Linear(448, 224),
            nn.ReLU(),
            nn.Linear(224, BITS),
        )


def patch_pairs(
    first: np.ndarray, second: np.ndarray, pose: np.ndarray, rng: np.random.Generator, most: int
) -> np.ndarray:
    """int8[n, 2, PATCH_VALUES]: the patches at points that recur in two grey photos.

    `pose` is the homography from the first photo's pixels to the second's.
    """
    maps = [patch_maps(log_image(grey)) for grey in (first, second)]
    shapes = [each.blobs.shape for each in maps]
    pose = scaling(second.shape, shapes[1]) @ pose @ scaling(shapes[0], first.shape)
    here, there = find_points(maps[0]), find_points(maps[1])[:POINTS]
    if not len(here) or not len(there):
        return np.empty((0, 2, PATCH_VALUES), np.int8)
    moved = np.column_stack([here, np.ones(len(here))]) @ pose.T
    offsets = moved[:, None, :2] / moved[:, None, 2:] - there
    gaps = np.hypot(offsets[..., 0], offsets[..., 1])
    kept = rng.permutation(np.flatnonzero(gaps.min(1) < SAME_POINT))[:most]
    upright = patch_frame(rng.integers(4) * math.pi / 2)  # the same turn for both makes a new pair
    roll, scale, stretch = rng.uniform(-1, 1, 3) * (ROLL_SLACK, SCALE_SLACK, STRETCH_SLACK)
    slack = patch_frame(roll, math.exp(scale + stretch), math.exp(scale - stretch))
    frame = np.linalg.inv(pose[:2, :2] / moved[:, 2].mean()) @ slack @ upright
    pairs = [
        cut_patches(maps[0].samples, here[kept], frame.astype(np.float32)),
        cut_patches(maps[1].samples, there[gaps[kept].argmin(1)], upright),
    ]
    return np.rint(np.stack(pairs, 1) * STEPS).clip(-127, 127).astype(np.int8)


def fit(net: nn.Module, pairs: np.ndarray, seed: int, steps: int, rate: float) -> None:
    """Train in place on the output of `patch_pairs`."""
    rng = np.random.default_rng(seed)

    def loss_of_step() -> Tensor:
        chosen = rng.choice(len(pairs), min(BATCH, len(pairs)), replace=False, shuffle=False)
        batch = torch.from_numpy(pairs[chosen]).to(device()).view(len(chosen), 2, -1, GRID, GRID)
        batch = batch.transpose(3, 4) if rng.random() < 0.5 else batch
        batch = batch.flip([axis for axis in (1, 3, 4) if rng.random() < 0.5])
        with fast_precision():
            outputs = net(batch.flatten(2) / STEPS)
        return _loss(outputs[:, 0].float(), outputs[:, 1].float())

    optimise(net, loss_of_step, steps, rate, "local")


def _loss(query: Tensor, enrolled: Tensor) -> Tensor:
    """Contrastive, as the search works: a query's soft bits against the gallery's hard ones.

    The leading bits are the index's key, so they are also asked to find the match on their own.
    Read as log-odds, a query's outputs then tell which bits of its key to doubt.
    """
    soft = torch.tanh(enrolled)
    bits = soft + (enrolled.sign() - soft).detach()
    truth = torch.arange(len(query), device=query.device)
    with fast_precision():
        key = query[:, :KEY_BITS] @ bits[:, :KEY_BITS].T
        code = torch.tanh(query) @ bits.T * (22 / BITS)
    # Keeps outputs near unit size, where tanh has a gradient and int8 has resolution.
    size = (enrolled[:, KEY_BITS:].square().mean() - 1.5).square()
    return (
        functional.cross_entropy(code.float(), truth)
        + 0.5 * functional.cross_entropy(key.float(), truth)
        + 0.05 * size
    )
