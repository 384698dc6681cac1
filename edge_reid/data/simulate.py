"""Simulated photographs of individually textured surfaces.

`lab` is clean chipwood in five fixed views, `gate` is dark, branded chipwood on a conveyor, and
`zinc` is galvanized spangle with moving highlights. Identity N of a preset is the same on every
run. The presets are the benchmarks' yardstick: any change to their pixels voids earlier figures.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_reid.errors import DatasetError, UsageError
from edge_reid.jit import exact_kernel
from edge_reid.parallel import in_order
from edge_reid.progress import progress

CANVAS_W, CANVAS_H = 640, 400
PHOTO_W, PHOTO_H = 480, 288
JPEG_QUALITY = 90
FIRST_UNSEEN = 500_000  # the built-in model is trained and tuned on lower identities
WHITE = np.ones(3, np.float32)
BURNT = 1 - 0.8 * np.arange(256) / 255  # the albedo left under each depth of a brand
# (sideways shift, yaw) of the centre, left, right, rotated-left and rotated-right views.
LAB_POSES = ((0.0, 0.0), (-0.03, 0.0), (0.03, 0.0), (-0.02, -0.12), (0.02, 0.12))


@dataclass(frozen=True)
class Preset:
    code: int  # keeps the presets' random streams apart
    views: int
    pose_jitter: float  # standard deviation of each crop edge, as a share of the frame
    exposure: tuple[float, float]
    max_blur: int  # longest horizontal motion blur, px
    noise: float  # sensor noise, grey levels


PRESETS = {
    "lab": Preset(1, 5, 0.02, (0.85, 1.1), 1, 2.0),
    "gate": Preset(2, 4, 0.05, (0.2, 0.45), 6, 2.0),
    "zinc": Preset(3, 4, 0.02, (0.85, 1.1), 2, 2.5),
}


@exact_kernel
def drop_chips(chips: np.ndarray, order: np.ndarray, bed: tuple[float, ...]) -> np.ndarray:
    """Paint ellipses over each other, on a bed of five layers: float32[height, width, 5].

    A column of `chips` holds x, y, length, width, angle, then one value per layer.
    """
    top = np.full((CANVAS_H, CANVAS_W), len(order), np.uint32)
    paint = np.empty((len(order) + 1, 5), np.float32)
    paint[-1] = bed
    for chip in order:
        x, y, length, width = chips[0, chip], chips[1, chip], chips[2, chip], chips[3, chip]
        cos, sin = np.cos(chips[4, chip]), np.sin(chips[4, chip])
        reach_x, reach_y = np.hypot(length * cos, width * sin), np.hypot(length * sin, width * cos)
        left, right = max(0, int(np.ceil(x - reach_x))), min(CANVAS_W, int(x + reach_x) + 1)
        for row in range(max(0, int(np.ceil(y - reach_y))), min(CANVAS_H, int(y + reach_y) + 1)):
            for col in range(left, right):
                along = ((col - x) * cos + (row - y) * sin) / length
                across = ((row - y) * cos - (col - x) * sin) / width
                inside = np.uint32(along * along + across * across < 1)
                top[row, col] += inside * (chip - top[row, col])  # a branch would be mispredicted
    for layer in range(5):
        for chip in range(len(order)):
            paint[chip, layer] = chips[5 + layer, chip]
    layers = np.empty((CANVAS_H, CANVAS_W, 5), np.float32)
    for row in range(CANVAS_H):
        for col in range(CANVAS_W):
            for layer in range(5):
                layers[row, col, layer] = paint[top[row, col], layer]
    return layers


@exact_kernel
def _shade(layers: np.ndarray, gain: np.ndarray, tint: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Multiply the three colours by gain[height, width] and tint[3]."""
    for row in range(len(gain)):
        for col in range(gain.shape[1]):
            for colour in range(3):
                out[row, col, colour] = layers[row, col, colour] * (gain[row, col] * tint[colour])
    return out


def smooth_noise(rng: np.random.Generator, cells: int, size: tuple[int, int]) -> np.ndarray:
    """float32[height, width] for `size` = (width, height), `cells` bumps high."""
    coarse = rng.standard_normal((cells, cells * 3 // 2 + 1), dtype=np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def _chips(
    rng: np.random.Generator, count: int, length: float, light: float, spread: float
) -> np.ndarray:
    half = length * rng.lognormal(0, 0.35, count)
    shade = light * rng.lognormal(0, spread, count)
    warmth = 1 + rng.normal(0, 0.05, count) * np.array([[-1.5], [0], [1]])
    return np.vstack([
        rng.uniform(0, CANVAS_W, count), rng.uniform(0, CANVAS_H, count),
        half, np.maximum(half * rng.uniform(0.15, 0.45, count), 0.7), rng.normal(0, 0.9, count),
        np.array([[112], [146], [163]]) * shade * warmth, rng.normal(0, 1, (count, 2)).T,
    ])  # fmt: skip


def chipwood(rng: np.random.Generator) -> np.ndarray:
    """Pressed wood chips, in the layers of `surface`: a bed of fines, then ever rarer kinds."""
    chips = np.hstack([
        _chips(rng, 30000, 2.6, 1.0, 0.2),
        _chips(rng, 900, 6.0, 1.05, 0.13),
        _chips(rng, int(rng.integers(8, 40)), 11.0, 1.2, 0.1),
        _chips(rng, int(rng.integers(2, 14)), 4.5, 0.4, 0.3),
    ])  # fmt: skip
    order = np.argsort(chips[2] + rng.normal(0, 3, chips.shape[1]))
    layers = drop_chips(chips, order, (84, 108, 120, 0, 0))
    mottle = 1 + 0.018 * smooth_noise(rng, 6, (CANVAS_W, CANVAS_H))
    return _shade(layers, mottle, rng.normal(1, 0.008, 3).astype(np.float32), layers)


def _brand(layers: np.ndarray, rng: np.random.Generator) -> None:
    """Burn in the mark that every block shares: the trap for keypoint matching."""
    mark = np.zeros((CANVAS_H, CANVAS_W), np.uint8)
    x, y = (np.array([CANVAS_W, CANVAS_H]) // 2 + rng.integers(-14, 15, 2)).tolist()
    cv2.ellipse(mark, (x, y), (205, 112), 0, 0, 360, 255, 11)
    cv2.circle(mark, (x + 195, y + 100), 17, 255, -1)
    for points in (
        [(-145, -55), (-145, 55), (-100, 55)],
        [(-80, 55), (-50, -55), (-20, 55), (-30, 20), (-70, 20)],
        [(-5, -55), (65, -55), (30, -55), (30, 55)],
        [(90, -55), (90, 55), (90, 0), (145, 0), (145, -55), (145, 55)],
    ):
        cv2.polylines(
            mark, [np.array(points, np.int32) + np.array([x, y], np.int32)], False, 255, 10
        )
    _shade(layers, cv2.LUT(cv2.GaussianBlur(mark, (0, 0), 1.5), BURNT), WHITE, layers)


def spangle(rng: np.random.Generator) -> np.ndarray:
    """Zinc crystals, in the layers of `surface`: each a flat facet with its own tilt."""
    seeds = np.ones((CANVAS_H, CANVAS_W), np.uint8)
    grains = int(800 * rng.lognormal(0, 0.35))
    seeds[rng.integers(0, CANVAS_H, grains), rng.integers(0, CANVAS_W, grains)] = 0
    _, grain = cv2.distanceTransformWithLabels(
        seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    count = int(grain.max()) + 1
    albedo = np.array([150, 146, 141]) * rng.lognormal(0, 0.06, (count, 1))
    layers = np.hstack([albedo, rng.normal(0, 0.9, (count, 2))]).astype(np.float32)[
        np.asarray(grain, int)
    ]
    layers[..., :3] *= 1 + 0.025 * smooth_noise(rng, 110, (CANVAS_W, CANVAS_H))[..., None]
    return layers


def surface(preset: str, identity: int) -> np.ndarray:
    """One physical surface: (height, width, 5) of BGR albedo and two slopes."""
    rng = np.random.default_rng([PRESETS[preset].code, identity])
    layers = spangle(rng) if preset == "zinc" else chipwood(rng)
    if preset == "gate":
        _brand(layers, rng)
    return cv2.GaussianBlur(layers, (0, 0), 0.7)


def _homography(rng: np.random.Generator, shift: float, yaw: float, jitter: float) -> np.ndarray:
    left, right, top, bottom = np.array([-1, 1, -1, 1]) * (0.5 + rng.normal(0, jitter, 4))
    left, right = left + shift, right + shift + abs(yaw) * 0.5
    near, far = 1 - yaw / 2, 1 + yaw / 2
    quad = np.array(
        [[left, top * near], [right, top * far], [right, bottom * far], [left, bottom * near]]
    )
    quad = (quad + rng.normal(0, jitter / 4, (4, 2))) * (500, 300) + (CANVAS_W / 2, CANVAS_H / 2)
    frame = np.array([[0, 0], [PHOTO_W, 0], [PHOTO_W, PHOTO_H], [0, PHOTO_H]], np.float32)
    return cv2.getPerspectiveTransform(quad.astype(np.float32), frame)


def viewpoint(
    preset: str, identity: int, view: int
) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
    """A view's random stream, its light, and its homography from the surface to the photo."""
    spec = PRESETS[preset]
    rng = np.random.default_rng([spec.code, identity, view + 1])
    shift, yaw = LAB_POSES[view % 5] if preset == "lab" else (0.0, rng.normal(0, 0.06))
    light = rng.normal(0, 0.05, 2).astype(np.float32)
    warp = _homography(rng, shift, yaw, spec.pose_jitter)
    return rng, light, warp


def photograph(preset: str, identity: int, view: int, layers: np.ndarray) -> np.ndarray:
    """One BGR uint8 capture of `layers`, with its own pose, light, blur and noise."""
    spec = PRESETS[preset]
    rng, light, warp = viewpoint(preset, identity, view)
    lit = np.empty((CANVAS_H, CANVAS_W, 3), np.float32)
    _shade(layers, 1 + layers[..., 3:] @ light, WHITE, lit)
    photo = cv2.warpPerspective(lit, warp, (PHOTO_W, PHOTO_H), borderMode=cv2.BORDER_REFLECT)
    falloff = 1 + 0.05 * smooth_noise(rng, 2, (PHOTO_W, PHOTO_H))
    balance = (rng.uniform(*spec.exposure) * rng.normal(1, 0.008, 3)).astype(np.float32)
    photo = cv2.multiply(_shade(photo, falloff, WHITE, photo), (*balance.tolist(), 0))
    photo = cv2.blur(photo, (int(rng.integers(1, spec.max_blur + 1)), 1))
    noise = cv2.merge([spec.noise * rng.standard_normal((PHOTO_H, PHOTO_W), np.float32)] * 3)
    return np.clip(cv2.add(photo, noise), 0, 255).astype(np.uint8)


def write_identity(preset: str, identity: int, views: int, out: Path) -> None:
    """Write `out/<identity>/<view>.jpg`."""
    folder = out / f"{identity:07d}"
    folder.mkdir(parents=True, exist_ok=True)
    layers = surface(preset, identity)
    # Not `files.staged`: these photos can be made again, so they are not worth a sync each.
    draft = folder / f".{os.getpid()}.draft"
    try:
        for view in range(views):
            photo = photograph(preset, identity, view, layers)
            encoded = cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            draft.write_bytes(encoded.tobytes())
            draft.replace(folder / f"{view}.jpg")
    finally:
        draft.unlink(missing_ok=True)


def simulate(
    preset: str, out: Path, identities: int, first: int = 0, views: int | None = None
) -> None:
    """Write a folder of photos for each of `identities` surfaces, numbered from `first`."""
    if preset not in PRESETS:
        raise UsageError(f"unknown preset '{preset}': choose from {', '.join(PRESETS)}")
    count = PRESETS[preset].views if views is None else views
    if identities < 1 or count < 1 or first < 0:
        raise UsageError("--identities and --views must be at least 1, and --first at least 0")
    numbers = range(first, first + identities)
    written = in_order(lambda identity: write_identity(preset, identity, count, Path(out)), numbers)
    try:
        for _ in progress(written, preset, identities):
            pass
    except OSError as error:
        raise DatasetError(f"cannot write to {out}: {error.strerror}") from error
