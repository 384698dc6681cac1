"""Marks that many objects share: print, brands, labels, rulings, holes and moulded shapes.

The judge learns from them what agreement is no evidence.
"""

from collections.abc import Callable

import cv2
import numpy as np

from edge_reid.data.simulate import CANVAS_H, CANVAS_W
from edge_reid.data.textures import Rng, between, noise

SIZE = (CANVAS_W, CANVAS_H)
LETTERS = list("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghikmnorstuvwxyz0123456789#%&/-+.   ")


def _spot(rng: Rng) -> tuple[int, int]:
    return int(rng.integers(CANVAS_W)), int(rng.integers(CANVAS_H))


def _text(rng: Rng, ink: np.ndarray) -> None:
    scale = between(rng, 0.3, 4)
    font, thickness = int(rng.integers(8)), max(1, round(scale * rng.uniform(0.8, 3.5)))
    for y in range(0, CANVAS_H + 60, int(scale * rng.uniform(24, 55))):
        words = "".join(rng.choice(LETTERS, int(45 / scale)))
        cv2.putText(ink, words, (-int(rng.integers(30)), y), font, scale, 255, thickness, 16)


def _strokes(rng: Rng, ink: np.ndarray) -> None:
    """Logos, stencils, outlines, circuit tracks."""
    thickness, reach = round(between(rng, 1, 14)), between(rng, 15, 200)
    for _ in range(int(min(400, between(rng, 400, 5000) / reach * (3 / thickness) ** 0.5)) + 1):
        width = -1 if rng.random() < 0.15 and reach < 60 else thickness
        x, y = _spot(rng)
        a, b = (int(side) for side in rng.uniform(0.2, 1, 2) * reach)
        kind = rng.integers(3)
        if kind == 0:
            arc = 360 if rng.random() < 0.6 else rng.uniform(60, 300)
            cv2.ellipse(ink, (x, y), (a, b), rng.uniform(0, 180), 0, arc, 255, width, 16)
        elif kind == 1:
            cv2.rectangle(ink, (x - a, y - b), (x + a, y + b), 255, width)
        else:
            path = np.array([x, y]) + np.cumsum(
                rng.normal(0, reach / 2, (rng.integers(2, 7), 2)), 0
            )
            cv2.polylines(ink, [path.astype(np.int32)], False, 255, thickness, 16)


def _rulings(rng: Rng, ink: np.ndarray) -> None:
    """Lines, grids, weaves, rings and waves."""
    y, x = np.ogrid[:CANVAS_H, :CANVAS_W]
    y, x = (y - rng.uniform(0, CANVAS_H)).astype("f4"), (x - rng.uniform(0, CANVAS_W)).astype("f4")
    period, angle = between(rng, 5, 100), rng.uniform(0, np.pi) * (rng.random() < 0.6)
    bend = noise(rng, between(rng, 30, 150)) * between(rng, 1, 12) if rng.random() < 0.25 else 0
    waves = []
    for turn in np.linspace(0, np.pi, rng.choice([1, 2, 2, 3]), endpoint=False):
        along = x * float(np.cos(angle + turn)) + y * float(np.sin(angle + turn))
        distance = np.hypot(x, y) if rng.random() < 0.12 else along
        waves.append(np.sin((distance + bend) * (2 * np.pi / period)))
    join = (np.maximum.reduce, np.minimum.reduce, np.multiply.reduce)[rng.integers(3)]
    level, sharpness = rng.uniform(-0.2, 0.97), between(rng, 0.5, period / 2)
    ink[:] = np.clip((join(waves) - level) * sharpness + 0.5, 0, 1) * 255


def _tiles(rng: Rng, ink: np.ndarray) -> None:
    """One motif repeated: tread plate, perforations, watermarks."""
    motif = np.zeros_like(ink)
    (_strokes, _text, _holes)[rng.integers(3)](rng, motif)
    height, width = round(between(rng, 8, 110)), round(between(rng, 8, 110))
    motif = cv2.resize(motif[100:250, 200:350], (width, height), interpolation=cv2.INTER_AREA)
    tiled = np.tile(motif, (CANVAS_H // height + 1, CANVAS_W // width + 1))
    ink[:] = cv2.normalize(tiled[:CANVAS_H, :CANVAS_W], np.empty(0), 0, 255, cv2.NORM_MINMAX)


def _holes(rng: Rng, ink: np.ndarray) -> None:
    """Rivets, holes and printed dots, at no regular spacing."""
    radius = between(rng, 2, 16)
    for _ in range(int(between(rng, 0.01, 0.25) * CANVAS_W * CANVAS_H / (3 * radius**2)) + 1):
        cv2.circle(ink, _spot(rng), round(radius * rng.uniform(0.7, 1.3)), 255, -1, 16)


def _barcode(rng: Rng, ink: np.ndarray) -> None:
    cell = between(rng, 2.5, 24)
    rows = int(CANVAS_H / cell) if rng.random() < 0.7 else rng.integers(1, 5)
    cells = rng.integers(0, 2, (rows, int(CANVAS_W / cell)), np.uint8) * 255
    ink[:] = cv2.resize(cells, SIZE, interpolation=cv2.INTER_NEAREST)


def _blotches(rng: Rng, ink: np.ndarray) -> None:
    """Two-tone decor, contour lines, and the soft shading of a moulded shape."""
    kind = rng.integers(3)
    field = noise(rng, between(rng, (7, 14, 16)[kind], 70))
    shade = (field * 8 + rng.uniform(-6, 1), 1.5 - np.abs(field) * 10, field / 5 + 0.5)[kind]
    ink[:] = np.clip(shade, 0, 1) * 255


PATTERNS: tuple[Callable[[Rng, np.ndarray], None], ...] = (
    *(_text, _text, _strokes, _strokes, _strokes, _rulings, _rulings),
    *(_rulings, _tiles, _tiles, _holes, _barcode, _blotches),
)


def shared_marks(rng: Rng, sticker: bool = False) -> Callable[[np.ndarray], np.ndarray]:
    """A function that puts the same random marks, or just one label, on every surface it gets."""
    gain = np.ones((CANVAS_H, CANVAS_W), np.float32)  # multiplies the albedo
    bare = np.ones_like(gain)  # how much of the surface shows through
    paint, height = np.zeros_like(gain), np.zeros_like(gain)
    for _ in range(1 if sticker else rng.choice([1, 1, 1, 2, 3])):
        drawn = np.zeros(gain.shape, np.uint8)
        PATTERNS[rng.integers(len(PATTERNS))](rng, drawn)
        ink = cv2.GaussianBlur(drawn.astype(np.float32) / 255, (0, 0), between(rng, 0.4, 1.8))
        if sticker or rng.random() < 0.25:
            x, y = _spot(rng)
            area = np.zeros_like(gain)
            area[max(0, y - 110) : y + 110, max(0, x - 170) : x + 170] = 1
            ink = ink * area
            if sticker or rng.random() < 0.6:  # on a label
                paint += area * (rng.uniform(1, 1.8) - paint)
                bare *= 1 - area
        strength = between(rng, 0.05, 0.95) if rng.random() < 0.7 else rng.uniform(0.4, 0.95)
        style = rng.random()
        if style < 0.5:  # burnt or stained
            gain *= 1 - strength * ink if rng.random() < 0.8 else 1 + strength * ink
        elif style < 0.75:  # painted
            paint += strength * ink * (rng.choice([0.1, 0.3, 1.8]).item() - paint)
            bare *= 1 - strength * ink
        else:  # embossed
            height += strength * 3 * cv2.GaussianBlur(ink, (0, 0), between(rng, 0.7, 3))
    if not sticker and rng.random() < 0.15:  # the object does not fill the frame
        ground = np.ones_like(gain)
        x, y = CANVAS_W // 2, CANVAS_H // 2
        half_width, half_height = int(rng.integers(110, 230)), int(rng.integers(70, 140))
        ground[y - half_height : y + half_height, x - half_width : x + half_width] = 0
        paint += ground * (between(rng, 0.05, 2) - paint)
        bare *= 1 - ground
        gain += ground * (1 - gain)
    added = cv2.merge([paint * gain, cv2.Sobel(height, -1, 1, 0), cv2.Sobel(height, -1, 0, 1)])
    kept = cv2.merge([bare * gain, bare, bare])
    return lambda layers: layers * kept + added
