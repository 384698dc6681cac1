"""Whole photos at a fixed size, from which `image`, `inception` and `graph` are made."""

import cv2
import numpy as np

from edge_reid import images
from edge_reid.features.windows import COLUMNS, FLAT_SPREAD, ROWS

# Width and height.
PAPER_IMAGE, PAPER_INCEPTION = (400, 230), (299, 299)
HALF_STRIP = (4 * COLUMNS, 4 * ROWS)
# InceptionV3's first blocks have a stride of 8 and trim 19 pixels, so they give one value a window.
TRUNK = (8 * COLUMNS + 19, 8 * ROWS + 19)
SHADING = 0.5  # of the height: the side of the box whose mean is the light, and not the surface

_LOG = np.log(np.arange(256, dtype=np.float32) + 4)  # the offset keeps noise in the dark small


def planes(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """BGR -> RGB uint8[3, height, width]."""
    return np.stack(cv2.split(images.resize(pixels, *size))[::-1])


def relief(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Grey -> float32[1, height, width] of unit variance, free of exposure and shading."""
    logs, box = cv2.LUT(images.resize(grey, *size), _LOG), int(SHADING * size[1]) | 1
    return standardised(logs - cv2.blur(logs, (box, box)))[None]


def standardised(plane: np.ndarray) -> np.ndarray:
    """[H, W] as float32 of mean 0 and variance 1. A flat one gives zeros."""
    mean, spread = (value.item() for value in cv2.meanStdDev(plane))
    return (plane - np.float32(mean)) * np.float32(1 / spread if spread > FLAT_SPREAD else 0)
