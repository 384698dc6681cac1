"""Simulated scenes for training `local`: two photos of one surface, and one of its look-alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from edge_reid import images
from edge_reid.data.marks import shared_marks
from edge_reid.data.textures import Rng, between, smooth, texture
from edge_reid.features.surface import scaling

SEEN_PIXELS = 480 * 290  # of the canvas, so that a frame still fits after a change of pose
SCENES_PER_TEXTURE = 3  # drawing a texture costs more than photographing it


@dataclass(frozen=True)
class Shot:
    grey: np.ndarray  # uint8[height, width]
    pose: np.ndarray  # 3×3, from the photo's pixels to the surface's


@dataclass(frozen=True)
class Scene:
    query: Shot
    same: Shot
    other: Shot  # another surface of the family, with the same marks in the same place
    textured: bool


def random_pose(rng: Rng, width: int, height: int, reach: float) -> np.ndarray:
    """A homography of a photo onto itself. A `reach` of 1 spans the envelope of supported poses."""
    roll = np.radians(15) * reach * rng.uniform(-1, 1)
    scale = 1.25 ** (reach * rng.uniform(-1, 1)) * np.exp(reach * rng.normal(0, 0.05, 2))
    turn = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    centre = np.array([width - 1, height - 1]) / 2
    pose, to_centre = np.eye(3), np.eye(3)
    pose[:2, :2] = turn * scale
    pose[:2, 2] = 0.2 * reach * rng.uniform(-1, 1, 2) * (width, height)
    pose[2, :2] = reach * rng.normal(0, 0.07, 2) / (width, height)
    to_centre[:2, 2] = -centre
    return np.linalg.inv(to_centre) @ pose @ to_centre


def degrade(rng: Rng, photo: np.ndarray, blur: float, grain: float) -> np.ndarray:
    """Defocus or motion of up to `blur` pixels, sensor noise, and perhaps JPEG. Gives uint8."""
    if rng.random() < 0.5:
        photo = cv2.GaussianBlur(photo, (0, 0), 0.3 + blur * rng.random() / 2.5)
    else:
        run = 1 + 2 * int(blur * rng.random() + 0.5)
        photo = cv2.blur(photo, (run, 1) if rng.random() < 0.7 else (1, run))
    shape = photo.shape[:2] + (1,) * (photo.ndim - 2)
    photo = photo + grain * rng.standard_normal(shape, dtype=np.float32)
    pixels = np.clip(photo + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        return pixels
    quality = round(100 - between(rng, 4, 50))
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))


class _Camera:
    """What the photos of one scene have in common."""

    def __init__(self, rng: Rng) -> None:
        self.rng = rng
        area = between(rng, 110 * 110, 460 * 280) if rng.random() < 0.6 else 460 * 280
        aspect = between(rng, 1, 2.1)
        self.width, self.height = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
        self.zoom = (area / SEEN_PIXELS) ** 0.5 * between(rng, 1, 1.5)
        self.level = between(rng, 18, 180) if rng.random() < 0.5 else rng.uniform(70, 170)
        self.grain = between(rng, 0.4, 4) * (area / SEEN_PIXELS) ** 0.25
        self.blur = between(rng, 0.3, 3.5 if rng.random() < 0.93 else 12) * self.zoom
        self.light = rng.normal(0, 0.06, 2) * (rng.random() < 0.5)
        self.fixed = rng.random() < 0.12  # a jig: even the JPEG blocks line up

    def shrink(self, layers: np.ndarray) -> np.ndarray:
        layers = cv2.GaussianBlur(layers, (0, 0), max(0.6, 0.45 / self.zoom))
        return cv2.resize(layers, None, fx=self.zoom, fy=self.zoom)

    def shoot(self, layers: np.ndarray) -> Shot:
        rng, size = self.rng, (self.width, self.height)
        pose = random_pose(rng, *size, 0 if self.fixed else rng.uniform(0.1, 0.6))
        pose[:2] += np.outer((np.array(layers.shape[1::-1]) - size) // 2, pose[2])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        light = self.light + rng.normal(0, 0.05, 2)
        albedo, across, down = cv2.split(layers)
        lit = albedo * cv2.addWeighted(across, light[0], down, light[1], 1)
        photo = cv2.warpPerspective(lit, pose, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
        shading = self.level * rng.lognormal(0, 0.25) * rng.lognormal(0, 0.1, (3, 4))
        photo = photo * cv2.resize(shading.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
        return Shot(degrade(rng, photo, self.blur, self.grain * rng.uniform(0.7, 1.3)), pose)


def scenes(seed: int) -> Iterator[Scene]:
    """A few scenes of one random texture."""
    rng = np.random.default_rng([seed, 0x5CE9E])
    textured = rng.random() < 0.87
    surface = texture(rng) if textured else smooth(rng)
    for _ in range(SCENES_PER_TEXTURE):
        surface = cv2.flip(surface, int(rng.integers(2)))
        # Turned half round, a texture is a stranger with exactly the same statistics.
        faces = [surface, surface, cv2.flip(surface, -1) if textured else surface]
        if textured and rng.random() < 0.35:  # wear, dust or moisture between two photos
            worn = between(rng, 0.2, 0.5)
            faces[0] = cv2.addWeighted(surface, 1 - worn, cv2.flip(surface, 0), worn, 0)
        if rng.random() < (0.65 if textured else 0.9):
            mark = shared_marks(rng)
            faces = [mark(layers) for layers in faces]
        if rng.random() < 0.07:  # what only one photo shows is no evidence either way
            faces[0] = shared_marks(rng, sticker=True)(faces[0])
        camera = _Camera(rng)
        later, own, foreign = (camera.shrink(layers) for layers in faces)
        same, other = (_as_stored(camera.shoot(layers)) for layers in (own, foreign))
        yield Scene(camera.shoot(later), same, other, textured)


def _as_stored(shot: Shot) -> Shot:
    """The shot after the gallery has shrunk and compressed it."""
    grey = images.decode_grey(images.stored_copy(cv2.cvtColor(shot.grey, cv2.COLOR_GRAY2BGR)))
    return Shot(grey, shot.pose @ scaling(grey.shape, shot.grey.shape))
