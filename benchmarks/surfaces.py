"""The built-in model on simulated surfaces: default threshold, one enrolment photo."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.sources import Sources, accuracy
from benchmarks.targets import Target
from edge_reid import Gallery, images

YAW = 0.12  # how much nearer one side may be than the other, as in the simulator's turned views


def run(sources: Sources) -> Iterator[Target]:
    for preset, count, views, target in (
        ("lab", 1_000, (1, 2, 3, 4), 0.999),
        ("gate", 10_000, (1,), 0.995),
        ("zinc", 1_000, (1, 2, 3), 0.85),
    ):
        known, path = sources.enrolled(preset, count, views), sources.gallery(preset, count)
        yield from accuracy(f"{preset}, {count:,}", path, known, sources.strangers(preset), target)

    path, known = sources.gallery("gate", 1_000), sources.enrolled("gate", 1_000, (1,))
    moved = [(name, warped(photo, int(name), 15)) for name, photo in known]
    strangers = [warped(photo, seed, 15) for seed, photo in enumerate(sources.strangers("gate"))]
    yield from accuracy("gate, 1,000, whole pose envelope", path, moved, strangers, 0.97)

    turning = shutil.copy(path, path.with_name("turning.db"))
    with Gallery(turning) as gallery:
        gallery.any_rotation = True
    turned = [(name, warped(photo, int(name), 180, reach=0)) for name, photo in known]
    yield from accuracy("gate, 1,000, any rotation", turning, turned, strangers[:1000], 0.97)


def warped(photo: Path, seed: int, degrees: float, reach: float = 1) -> bytes:
    """Evenly over roll and, times `reach`, ±20% in position, 25% in scale and some yaw.

    What comes into the frame is by turns black and a mirror image.
    """
    rng, pixels = np.random.default_rng(seed), images.load(photo)
    height, width = pixels.shape[:2]
    scale, yaw = 1.25 ** (reach * rng.uniform(-1, 1)), reach * rng.uniform(-YAW, YAW)
    pose = np.vstack(
        [cv2.getRotationMatrix2D((0, 0), rng.uniform(-1, 1) * degrees, scale), (0, 0, 1)]
    )
    pose[:2, 2] = reach * rng.uniform(-0.2, 0.2, 2) * (width, height)
    pose[2, 0] = yaw / width
    middle = np.array([[1, 0, width / 2], [0, 1, height / 2], [0, 0, 1]])
    border = (cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT)[seed % 2]
    pose = middle @ pose @ np.linalg.inv(middle)
    moved = cv2.warpPerspective(pixels, pose, (width, height), borderMode=border)
    return cv2.imencode(".jpg", moved, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
