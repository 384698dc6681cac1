"""Changing the size of grey or BGR uint8 pixels."""

from functools import lru_cache

import cv2
import numpy as np

from edge_reid.jit import kernel

# Weights sum to 2**8, so that sums fit 16-bit vector lanes and every CPU gives the same result.
WEIGHT_BITS = 8
# Rows round exact halves up and columns round them down, so that shrinking does not brighten.
HALF = 2**WEIGHT_BITS // 2


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """uint8[H, W] or [H, W, 3] at a new size: area means to shrink, cubic to enlarge.

    Each axis is treated on its own. Pixels that have the size already are not copied.
    """
    if pixels.dtype != np.uint8 or pixels.size == 0 or min(width, height) < 1:
        raise ValueError(f"cannot resize {pixels.dtype}{list(pixels.shape)} to {width}x{height}")
    pixels = np.ascontiguousarray(pixels)
    if height < pixels.shape[0]:
        pixels = _shrink_rows(pixels, height, HALF)
    if width < pixels.shape[1]:
        # Blending whole rows vectorises so well that it pays for two transposes.
        pixels = cv2.transpose(_shrink_rows(cv2.transpose(pixels), width, HALF - 1))
    if pixels.shape[:2] != (height, width):
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)
    return pixels


def box_reduce(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each whole `factor` × `factor` block."""
    if factor == 1:
        return pixels
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    # Only rows are cropped first: cropping columns would cost a copy of the large photo.
    rows = resize(pixels[: height * factor], pixels.shape[1], height)
    return resize(rows[:, : width * factor], width, height)


def _shrink_rows(pixels: np.ndarray, count: int, rounding: int) -> np.ndarray:
    shrunk = np.empty((count, *pixels.shape[1:]), np.uint8)
    first, weights = _area_weights(len(pixels), count)
    _blend_rows(
        pixels.reshape(len(pixels), -1), first, weights, rounding, shrunk.reshape(count, -1)
    )
    return shrunk


@lru_cache(maxsize=256)
def _area_weights(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """Each new row's first old row, int64[new], and its share of each from there, [new, taps]."""
    starts = np.arange(new, dtype=np.int64) * old  # in units of 1/new of an old row
    first = starts // new
    edges = (first[:, None] + np.arange(-(-old // new) + 2)) * new
    covered = np.clip((edges - starts[:, None]) / old, 0, 1)
    # Rounding the running total, not each share, keeps every sum exact.
    return first, np.diff(np.rint(covered * 2**WEIGHT_BITS)).astype(np.uint16)


@kernel
def _blend_rows(
    rows: np.ndarray, first: np.ndarray, weights: np.ndarray, rounding: int, out: np.ndarray
) -> None:
    length = rows.shape[1]
    total = np.empty(length, np.uint16)
    for index in range(len(out)):
        total[:] = rounding
        for tap in range(weights.shape[1]):
            weight = weights[index, tap]
            if weight:  # taps past the last row have none
                row = rows[first[index] + tap]
                for x in range(length):
                    total[x] += weight * row[x]
        blended = out[index]
        for x in range(length):
            blended[x] = total[x] >> WEIGHT_BITS
