"""The quantiles of pixel columns, from which `quantile` is made."""

import numpy as np
from numpy.typing import NDArray

from edge_reid.jit import kernel

LEVELS = (0.2, 0.5, 0.8)
TALLEST = 255  # a band's pixels are counted in 8 bits, which makes the vectors longest


def column_quantiles(grey: NDArray[np.uint8], bands: int = 1) -> NDArray[np.float32]:
    """uint8[H, W] -> float32[3, bands, W]: the LEVELS of each column, in each band of rows.

    Between two pixels a quantile is interpolated, as numpy does.
    """
    if grey.ndim != 2 or grey.dtype != np.uint8 or len(grey) % bands:
        raise ValueError(f"{grey.dtype}{list(grey.shape)} is not uint8[H, W] in {bands} bands")
    if not 2 <= len(grey) // bands <= TALLEST:
        raise ValueError(f"a band must have 2 to {TALLEST} rows, not {len(grey) // bands}")
    found = np.empty((len(LEVELS), bands, grey.shape[1]), np.float32)
    _fill(np.ascontiguousarray(grey).reshape(bands, -1, grey.shape[1]), found)
    return found


@kernel
def _fill(bands: NDArray[np.uint8], found: NDArray[np.float32]) -> None:
    _, height, width = bands.shape
    low, high = np.empty(width, np.uint8), np.empty(width, np.uint8)
    for band in range(len(bands)):
        for level in range(len(LEVELS)):
            place = LEVELS[level] * (height - 1)
            _select(bands[band], int(place), low)
            _select(bands[band], int(place) + 1, high)
            share = np.float32(place - int(place))
            for x in range(width):
                found[level, band, x] = low[x] + share * (np.float32(high[x]) - np.float32(low[x]))


@kernel
def _select(rows: NDArray[np.uint8], place: int, chosen: NDArray[np.uint8]) -> None:
    """The value at `place` of each sorted column, found bit by bit in all columns at once."""
    width = len(chosen)
    tried, below = np.empty(width, np.uint8), np.empty(width, np.uint8)
    chosen[:] = 0
    for bit in range(7, -1, -1):
        for x in range(width):
            tried[x], below[x] = chosen[x] | (1 << bit), 0
        for y in range(len(rows)):
            row = rows[y]
            for x in range(width):
                below[x] += row[x] < tried[x]
        for x in range(width):
            chosen[x] = tried[x] if below[x] <= np.uint8(place) else chosen[x]
