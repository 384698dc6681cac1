"""A simulated side view of a conveyor, on which pallets pass with three `gate` blocks each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_reid.data.simulate import CANVAS_H, CANVAS_W, smooth_noise, surface
from edge_reid.errors import DatasetError, UsageError
from edge_reid.files import staged

RATE = 30  # frames a second
FACE_W, FACE_H = 500, 300  # of a block, in the surface's pixels
BOARD = 46  # the thickness of the boards above and below the blocks
SWAY = 8  # pixels by which pallets differ in height
BLOCKS_PER_PALLET = 3
NOISE, NOISE_PATTERNS = 2.0, 7  # grey levels; patterns are shifted, as new ones would be slow


@dataclass(frozen=True)
class Conveyor:
    size: tuple[int, int] = (1280, 720)
    speed: tuple[float, float] = (55, 85)  # pixels a frame: 0.5 to 0.75 m/s for a 145 mm block
    gap: tuple[int, int] = (350, 800)  # pixels between the blocks of a pallet
    pause: tuple[int, int] = (0, 12)  # frames between pallets
    shutter: float = 0.06  # of a frame's time, which sets the motion blur

    def __post_init__(self) -> None:
        if self.size[0] < FACE_W or self.size[1] < FACE_H + 2 * (BOARD + SWAY + 1):
            raise UsageError(f"a pallet does not fit in a frame of {self.size}")

    @property
    def roi(self) -> str:
        """The region that a block fills, as --roi takes it."""
        return f"{self.size[0] // 2 - 240},{self.size[1] // 2 - 144},480,288"

    def frames(self, blocks: Sequence[int | None]) -> Iterator[tuple[np.ndarray, list[int]]]:
        """Each BGR frame, and which of `blocks` cross the centre in it. None is a blank block."""
        rng = np.random.default_rng([0xC0, len(blocks), *(block or 0 for block in blocks[:1])])
        width, height = self.size
        wall = _wall(rng, self.size)
        noise = rng.normal(0, NOISE, (height + NOISE_PATTERNS * 9, width, 1)).round()
        noise = np.repeat(noise.astype(np.int8), 3, axis=2)

        def exposed(scene: np.ndarray) -> np.ndarray:
            shift = int(rng.integers(NOISE_PATTERNS * 9))
            return cv2.add(scene, noise[shift : shift + height], dtype=cv2.CV_8U)

        for first in range(0, len(blocks), BLOCKS_PER_PALLET):
            for _ in range(int(rng.integers(*self.pause)) if first else RATE // 3):
                yield exposed(wall), []
            speed = rng.uniform(*self.speed)
            pallet, solid, centres = self._pallet(rng, blocks[first : first + BLOCKS_PER_PALLET])
            pallet = cv2.blur(pallet, (max(1, round(speed * self.shutter)), 1))
            level = (height - len(pallet)) // 2 + int(rng.integers(-SWAY, SWAY + 1))
            for travelled in np.arange(0, width + pallet.shape[1], speed):
                left, scene = width - round(travelled), wall.copy()
                top = level + int(rng.integers(-1, 2))  # rollers shake it
                start, end = max(left, 0), min(left + pallet.shape[1], width)
                if start < end:
                    part = np.s_[:, start - left : end - left]
                    cv2.copyTo(pallet[part], solid[part], scene[top : top + len(pallet), start:end])
                beyond = travelled - width / 2 - centres
                crossing = np.flatnonzero((beyond >= -speed / 2) & (beyond < speed / 2))
                yield exposed(scene), (first + crossing).tolist()

    def _pallet(
        self, rng: np.random.Generator, blocks: Sequence[int | None]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its pixels, where it hides the wall, and the centre of each block."""
        step = FACE_W + int(rng.integers(*self.gap))
        size = (step * (len(blocks) - 1) + FACE_W, FACE_H + 2 * BOARD)
        grain = cv2.resize(rng.normal(1, 0.08, (size[1] // 3, 12)).astype(np.float32), size)
        pallet = grain[..., None] * np.array([120, 165, 190], np.float32)
        solid = np.ones(size[::-1], np.uint8)
        solid[BOARD:-BOARD] = 0
        for n, block in enumerate(blocks):
            place = np.s_[BOARD:-BOARD, n * step : n * step + FACE_W]
            pallet[place], solid[place] = _face(rng, block), 1
        exposure = rng.uniform(0.25, 0.45)
        centres = np.arange(len(blocks)) * step + FACE_W / 2
        return cv2.convertScaleAbs(pallet, alpha=exposure), solid, centres


def _face(rng: np.random.Generator, block: int | None) -> np.ndarray:
    if block is None:  # wrapped in film, or painted over
        return np.full((FACE_H, FACE_W, 3), 190, np.float32)
    layers = surface("gate", block)
    lit = layers[..., :3] * (1 + layers[..., 3:] @ rng.normal(0, 0.05, (2, 1)).astype(np.float32))
    centre = (CANVAS_W / 2, CANVAS_H / 2)
    pose = cv2.getRotationMatrix2D(centre, rng.normal(0, 1), rng.uniform(0.95, 1.05))
    pose[:, 2] -= np.subtract(centre, (FACE_W / 2, FACE_H / 2))
    return cv2.warpAffine(lit, pose, (FACE_W, FACE_H))


def _wall(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """A dim hall out of focus, with uprights, about as bright as the blocks."""
    shade = 1 + 0.2 * smooth_noise(rng, 5, size) + 0.04 * smooth_noise(rng, 40, size)
    for x in rng.integers(0, size[0], 6):
        shade[:, x : x + 30] *= rng.uniform(0.5, 1.5)
    shade = cv2.GaussianBlur(shade, (0, 0), 3)
    return cv2.convertScaleAbs(shade[..., None] * np.array([44, 40, 36], np.float32))


def write_video(path: Path, frames: Iterable[np.ndarray], size: tuple[int, int]) -> None:
    """As MPEG-4, which every build of OpenCV can write."""
    with staged(path) as draft:
        named = draft.with_suffix(path.suffix)  # FFmpeg chooses the container by the name
        writer = cv2.VideoWriter(str(named), cv2.VideoWriter.fourcc(*"mp4v"), RATE, size)
        try:
            if not writer.isOpened():
                raise DatasetError(f"cannot write the video {path}")
            for frame in frames:
                writer.write(frame)
            writer.release()
            named.replace(draft)
        finally:
            named.unlink(missing_ok=True)
