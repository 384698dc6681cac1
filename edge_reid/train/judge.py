"""The judge: a small net that says, cell by cell, whether two aligned photos show one surface.

Look-alikes share their marks in training, so a mark that agrees earns log-odds of zero.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_reid.data.scenes import Scene, Shot, random_pose
from edge_reid.features import pairs
from edge_reid.features.sampling import STEPS
from edge_reid.features.surface import detail_map, log_image, scaling
from edge_reid.search.align import align
from edge_reid.train.loop import device, fast_precision, optimise

CROP = 64
CELLS = pairs.CELL_MIDDLES
PATCHWORK = 0.4  # the share of crops that are only partly the same, which keeps verdicts local
BATCH = 48  # scenes; each gives one true pair and one false


class JudgeNet(nn.Sequential):
    def __init__(self) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs, size, stride in (
            (pairs.CHANNELS, 16, 4, 2),
            (16, 32, 3, 2),
            (32, 32, 3, 1),
            (32, 48, 3, 2),
            (48, 48, 3, 1),
            (48, 32, 3, 1),
        ):
            convolution = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
        super().__init__(*layers, nn.Conv2d(32, 1, 1))


def aligned_scene(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """int8[3, HEIGHT, WIDTH]: the query, the same surface and the look-alike, nearly aligned."""
    log = log_image(scene.query.grey)
    frame = pairs.canvas_frame(log.shape)
    canvas = pairs.warp(detail_map(log), frame, pairs.NO_BEND)
    on_surface = scene.query.pose @ scaling(log.shape, scene.query.grey.shape) @ frame
    error = random_pose(rng, pairs.WIDTH, pairs.HEIGHT, 0.025)

    def drawn(shot: Shot) -> np.ndarray:
        # Through the real alignment, so that the judge knows how well it flatters a stranger.
        enrolled = log_image(shot.grey)
        pose = scaling(shot.grey.shape, enrolled.shape) @ np.linalg.inv(shot.pose) @ on_surface
        return align(canvas, detail_map(enrolled), pose @ error)[0]

    maps = np.stack([canvas, drawn(scene.same), drawn(scene.other)])
    # 0 means "outside the photo", so nothing inside may round to it.
    return (np.sign(maps) * np.rint(np.abs(maps) * STEPS).clip(1, 127)).astype(np.int8)


def _own_part(rng: np.random.Generator) -> np.ndarray:
    """bool[CROP, CROP]: everything, or the two sides of an edge or corner."""
    own = np.ones((CROP, CROP), np.bool_)
    if rng.random() < PATCHWORK:
        top, left = rng.integers(-CROP // 2, CROP - 8, 2).clip(0)
        own[top:, left:] = False
    return own[:: rng.choice((1, -1)), :: rng.choice((1, -1))]


def fit(net: nn.Module, scenes: np.ndarray, seed: int, steps: int, rate: float = 6e-3) -> None:
    """Train in place on the stacked output of `aligned_scene`."""
    rng = np.random.default_rng(seed)
    net.to(memory_format=torch.channels_last)

    def crop() -> np.ndarray:
        x, y = rng.integers(pairs.WIDTH - CROP), rng.integers(pairs.HEIGHT - CROP)
        cut = scenes[rng.integers(len(scenes)), :, y : y + CROP, x : x + CROP]
        cut = cut[:, :: rng.choice((1, -1)), :: rng.choice((1, -1))]
        return cut.transpose(0, 2, 1) if rng.random() < 0.5 else cut

    def loss_of_step() -> Tensor:
        query, same, other = np.stack([crop() for _ in range(BATCH)], 1) / np.float32(STEPS)
        own = np.stack([_own_part(rng) for _ in range(BATCH)])
        sides = np.where(own, same, other), np.where(own, other, same)
        maps = [pairs.pair_maps(query[n], side[n]) for side in sides for n in range(BATCH)]
        truth = torch.from_numpy(np.concatenate([own, ~own])[:, CELLS, CELLS]).to(device()).float()
        batch = torch.from_numpy(np.stack(maps)).to(device(), memory_format=torch.channels_last)
        with fast_precision():
            odds = net(batch)[:, 0].float()
        losses = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
        return (losses * (batch[:, 1, CELLS, CELLS] != 0)).mean()

    optimise(net, loss_of_step, steps, rate, "judge")
    net.to(memory_format=torch.contiguous_format)
