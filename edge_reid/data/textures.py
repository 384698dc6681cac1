"""Families of individual surface texture, so that the built-in model is not fitted to three looks.

Each gives float32[CANVAS_H, CANVAS_W, 3]: grey albedo around 1, and the two slopes of the relief.
"""

from collections.abc import Callable

import cv2
import numpy as np

from edge_reid.data.simulate import CANVAS_H, CANVAS_W, chipwood, drop_chips, spangle

Rng = np.random.Generator


def between(rng: Rng, low: float, high: float) -> float:
    """A draw that is uniform in its logarithm, as sizes and contrasts are."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(rng: Rng, grain: float, stretch: float = 1.0) -> np.ndarray:
    """Smooth noise of about unit variance, with blobs `grain` pixels high, `stretch`× as wide."""
    shape = (int(CANVAS_H / grain) + 2, int(CANVAS_W / grain / stretch) + 2)
    coarse = rng.standard_normal(shape, dtype=np.float32)
    return cv2.resize(coarse, (CANVAS_W, CANVAS_H), interpolation=cv2.INTER_CUBIC)


def _fractal(rng: Rng, stretch: float = 1.0) -> np.ndarray:
    finest, slope = between(rng, 1.5, 6), rng.uniform(-0.4, 0.7)
    total = sum(noise(rng, finest * 2.1**n, stretch) * 2.1 ** (slope * n) for n in range(4))
    return np.asarray(total / np.std(total), np.float32)


def _layers(shade: np.ndarray, height: np.ndarray, relief: float) -> np.ndarray:
    across, down = cv2.Sobel(height, -1, 1, 0), cv2.Sobel(height, -1, 0, 1)
    gain = relief / float(across[::4, ::4].std() + down[::4, ::4].std() + 1e-6) * 2
    return cv2.merge([cv2.exp(shade), across * gain, down * gain])


def _grey(layers: np.ndarray) -> np.ndarray:
    return cv2.merge([layers[..., 1] / layers[::4, ::4, 1].mean(), layers[..., 3], layers[..., 4]])


def _stone(rng: Rng) -> np.ndarray:
    """Concrete, cast metal, paper: mottling over a rough relief."""
    contrast = between(rng, 0.02, 0.3)
    return _layers(contrast * _fractal(rng), _fractal(rng), contrast * between(rng, 1, 10))


def _wood(rng: Rng) -> np.ndarray:
    """Sawn wood and brushed metal: streaks with pores between them."""
    contrast = between(rng, 0.04, 0.25)
    streaks = _fractal(rng, between(rng, 3, 20))
    pores = between(rng, 0.15, 0.6) * noise(rng, between(rng, 1.5, 4), rng.uniform(1, 3))
    return _layers(contrast * (streaks + pores), streaks, contrast * between(rng, 1, 5))


def _skin(rng: Rng) -> np.ndarray:
    """Leather, skin and scratched paint: faint creases of uneven depth over fine mottling."""
    depth = np.zeros((CANVAS_H, CANVAS_W), np.float32)
    grain = rng.uniform(0, np.pi)
    for count, length, width, weight in ((5, 380, 4, 6), (60, 110, 2.2, 1.5), (500, 40, 1.4, 1)):
        creases = np.zeros(depth.shape, np.uint8)
        for _ in range(rng.integers(count // 3, count + 1)):
            heading = grain + rng.normal(0, 0.8) + np.cumsum(rng.normal(0, 0.14, 8))
            steps = np.column_stack([np.cos(heading), np.sin(heading)]) * length / 8
            path = rng.uniform((0, 0), (CANVAS_W, CANVAS_H)) + np.cumsum(steps, 0) - steps[0] * 4
            cv2.polylines(creases, [path.astype(np.int32)], False, int(rng.integers(90, 256)), 2)
        depth += weight * cv2.GaussianBlur(creases.astype(np.float32) / 255, (0, 0), width)
    depth *= np.clip(1 + 0.5 * noise(rng, between(rng, 5, 20)), 0, None)
    contrast = between(rng, 0.015, 0.12)
    shade = contrast * (between(rng, 0.15, 0.6) * _fractal(rng) - depth) + 0.03 * noise(rng, 60)
    return _layers(shade, depth, contrast * between(rng, 0.3, 3))


def _flakes(rng: Rng) -> np.ndarray:
    """Strand board, terrazzo, cork, fibre: pieces of any size and shape, dropped on each other."""
    size, spread = between(rng, 1.5, 12), between(rng, 0.06, 0.45)
    count = int(min(20000, between(rng, 0.15, 3) * CANVAS_W * CANVAS_H / size**2))
    half = size * rng.lognormal(0, 0.5, count)
    roundness = between(rng, 0.15, 0.9) * rng.uniform(0.6, 1.1, count)
    shade = np.repeat(rng.lognormal(0, spread, (count, 1)), 3, axis=1)
    pieces = np.column_stack([
        rng.uniform(0, CANVAS_W, count), rng.uniform(0, CANVAS_H, count),
        half, np.maximum(half * roundness, 0.7), rng.normal(0, rng.uniform(0.3, 2), count),
        shade, rng.normal(0, spread * between(rng, 1, 7), (count, 2)),
    ])  # fmt: skip
    layers = drop_chips(np.ascontiguousarray(pieces.T), np.arange(count), (1, 1, 1, 0, 0))
    layers[..., 1] *= cv2.exp(spread * between(rng, 0.15, 0.7) * _fractal(rng))
    return _grey(layers)


def _spangle(rng: Rng) -> np.ndarray:
    return _grey(spangle(rng))


def _chipwood(rng: Rng) -> np.ndarray:
    return _grey(chipwood(rng))


def smooth(rng: Rng) -> np.ndarray:
    """A moulded or painted part: nothing of its own to know it by."""
    shade = between(rng, 0.005, 0.15) * noise(rng, between(rng, 40, 200))
    return _layers(shade, shade, 0)


# Weighted towards the families whose photos differ most from one another.
FAMILIES: tuple[Callable[[Rng], np.ndarray], ...] = (
    *(_chipwood, _flakes, _flakes, _stone, _stone, _wood),
    *(_spangle, _spangle, _spangle, _skin, _skin, _skin),
)


def texture(rng: Rng) -> np.ndarray:
    """A surface of a random family."""
    return FAMILIES[rng.integers(len(FAMILIES))](rng)
