"""A photo's texture with exposure and shading taken out, at one working size."""

import math

import numpy as np

from edge_reid import images
from edge_reid.features.ranking import ranks
from edge_reid.features.sampling import RANGE, pack_corners
from edge_reid.jit import kernel

# Every photo is brought to this area, so crops of one object agree in scale whatever the camera.
WORKING_PIXELS = 35_000
MIN_SIDE = 32  # a sliver is stretched to this, so that a patch always fits

# Added before the logarithm, so that noise in black areas is not blown up.
LOG_OF_GREY = np.log(np.arange(256, dtype=np.float32) + np.float32(6))
DETAIL_FLOOR = 0.002  # about the detail that rounding to whole grey levels makes
BLOCK = 8
DEAD_LEVEL = 0.0002  # less than any sensor's noise
QUIET = 0.3  # marks are loud, so this quantile tells how strong the surface itself is


def gaussian(sigma: float) -> tuple[np.float32, ...]:
    """Filter taps. A tuple's length is known when compiling, so `blur` unrolls and vectorises."""
    reach = math.ceil(2.2 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return tuple(np.float32(tap) for tap in taps / taps.sum())


FINE, SHADING = gaussian(0.9), gaussian(2.7)


def working_size(shape: tuple[int, ...]) -> tuple[int, int]:
    """Width and height at which a photo of this shape is examined."""
    longest = WORKING_PIXELS // MIN_SIDE
    width = min(max(round(math.sqrt(WORKING_PIXELS * shape[1] / shape[0])), MIN_SIDE), longest)
    return width, max(round(WORKING_PIXELS / width), MIN_SIDE)


def scaling(source: tuple[int, ...], target: tuple[int, ...]) -> np.ndarray:
    """The 3×3 map from an image's pixels to those of its resized copy, given both shapes."""
    x, y = target[1] / source[1], target[0] / source[0]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def log_image(grey: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """uint8[h, w] of any size -> float32 logarithms, by default at the working size."""
    return _look_up(images.resize(grey, *size or working_size(grey.shape)), LOG_OF_GREY)


@kernel
def _look_up(grey: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(grey.shape, np.float32)
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            out[y, x] = table[grey[y, x]]
    return out


@kernel
def blur(source: np.ndarray, taps: tuple[np.float32, ...]) -> np.ndarray:
    """Separable filter of float32[h, w]; edges repeat."""
    height, width = source.shape
    reach = len(taps) // 2
    padded = np.empty(width + 2 * reach, np.float32)
    across = np.empty((height + 2 * reach) * width, np.float32)
    for row in range(height + 2 * reach):
        line = source[min(max(row - reach, 0), height - 1)]
        for x in range(reach):
            padded[x], padded[reach + width + x] = line[0], line[width - 1]
        inner = padded[reach:]
        for x in range(width):
            inner[x] = line[x]
        _filter(padded, 1, taps, across[row * width : (row + 1) * width])
    out = np.empty(height * width, np.float32)
    _filter(across, width, taps, out)
    return out.reshape(height, width)


@kernel
def _filter(source: np.ndarray, step: int, taps: tuple[np.float32, ...], out: np.ndarray) -> None:
    for at in range(len(out)):
        total = np.float32(0)
        for tap in range(len(taps)):
            # Unsigned indices spare numba's test for negative ones, which stops vectorising.
            total += taps[tap] * source[np.uint64(at + tap * step)]
        out[at] = total


@kernel
def block_level(source: np.ndarray, quantile: float) -> float:
    """A quantile of the blocks' mean magnitudes, leaving out dead ones: padding, glare, black."""
    height, width = source.shape
    rows, columns = height // BLOCK, width // BLOCK
    levels, sums = np.zeros(rows * columns, np.float32), np.empty(width, np.float32)
    for row in range(rows):
        for x in range(width):
            total = np.float32(0)
            for y in range(BLOCK):
                total += abs(source[np.uint64(row * BLOCK + y), x])
            sums[x] = total
        for column in range(columns):
            for x in range(BLOCK):
                levels[row * columns + column] += sums[column * BLOCK + x]
    live = 0
    for level in levels:
        live += level > DEAD_LEVEL * BLOCK**2
    return float(levels[ranks(levels, len(levels))[int((1 - quantile) * live)]]) / BLOCK**2


@kernel
def detail_map(log: np.ndarray) -> np.ndarray:
    """Fine texture in units of the photo's quiet parts, packed; loud marks are compressed."""
    height, width = log.shape
    detail = blur(log, SHADING)
    for y in range(height):
        for x in range(width):
            detail[y, x] = log[y, x] - detail[y, x]
    gain = np.float32(1 / (block_level(detail, QUIET) + DETAIL_FLOOR))
    for y in range(height):
        for x in range(width):
            value = detail[y, x] * gain
            detail[y, x] = value / (np.float32(1) + abs(value) * np.float32(1 / RANGE))
    packed = np.empty((height - 1, width - 1), np.uint32)
    pack_corners(detail, packed)
    return packed
