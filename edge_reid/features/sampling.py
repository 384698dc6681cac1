"""Bilinear sampling at one memory read a sample, which is what bounds patches and warps."""

import numpy as np

from edge_reid.jit import either, kernel

RANGE = 4.0  # of the maps that are sampled, either side of 0
STEPS = 127 / RANGE


@kernel
def pack_corners(source: np.ndarray, packed: np.ndarray) -> None:
    """float32[h, w] into uint32[h - 1, w - 1]: the four corners of each square, a byte each."""
    height, width = source.shape
    levels = np.empty((height, width), np.uint32)
    for y in range(height):
        for x in range(width):
            level = source[y, x] * np.float32(STEPS) + np.float32(128.5)
            levels[y, x] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    for y in range(height - 1):
        upper, lower = levels[y], levels[y + 1]
        for x in range(width - 1):
            packed[y, x] = upper[x] | upper[x + 1] << 8 | lower[x] << 16 | lower[x + 1] << 24


@kernel
def sample(packed: np.ndarray, xs: np.ndarray, ys: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the map's values at these positions: exactly 0 outside it, never inside."""
    height, width = packed.shape
    flat = packed.ravel()
    right, bottom, zero = np.float32(width - 0.001), np.float32(height - 0.001), np.float32(0)
    # Three loops, because only the first and last can be vectorised.
    corners = np.empty(len(out), np.uint32)
    for at in range(len(out)):
        x, y = xs[at], ys[at]
        inside = (x >= zero) & (x <= right) & (y >= zero) & (y <= bottom)
        corners[at] = np.int32(y if inside else zero) * width + np.int32(x if inside else zero)
    for at in range(len(out)):
        corners[at] = flat[corners[at]]
    for at in range(len(out)):
        x, y, four = xs[at], ys[at], corners[at]
        inside = (x >= zero) & (x <= right) & (y >= zero) & (y <= bottom)
        fx, fy = x - np.floor(x), y - np.floor(y)
        a, b = np.float32(np.int32(four & 255)), np.float32(np.int32(four >> 8 & 255))
        c, d = np.float32(np.int32(four >> 16 & 255)), np.float32(np.int32(four >> 24))
        upper, lower = a + fx * (b - a), c + fx * (d - c)
        value = (upper + fy * (lower - upper) - np.float32(128)) * np.float32(1 / STEPS)
        out[at] = either(inside, either(value != zero, value, np.float32(1e-6)), zero)
