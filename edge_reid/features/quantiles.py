"""The quantiles of pixel columns, from which `quantile` is made."""

import numpy as np
from numpy.typing import NDArray

from edge_reid.jit import kernel

LEVELS = (0.2, 0.5, 0.8)


def column_quantiles(grey: NDArray[np.uint8], bands: int = 1) -> NDArray[np.float32]:
    """uint8[H, W] -> float32[3, bands, W]: the LEVELS of each column, in each band of rows.

    Between two pixels a quantile is interpolated, as numpy does.
    """
    if grey.ndim != 2 or grey.dtype != np.uint8 or len(grey) % bands or len(grey) < 2 * bands:
        raise ValueError(
            f"{grey.dtype}{list(grey.shape)} is not uint8[H, W] in {bands} bands of 2 rows or more"
        )
    # Side by side, the bands make rows long enough for whole vectors.
    rows = (
        grey.reshape(bands, -1, grey.shape[1]).swapaxes(0, 1).copy().reshape(len(grey) // bands, -1)
    )
    _sort_columns(rows)
    return _interpolate(rows).reshape(len(LEVELS), bands, -1)


@kernel
def _sort_columns(rows: NDArray[np.uint8]) -> None:
    """By Batcher's merge exchange, whose steps are the same for every column."""
    flat, width, top = rows.ravel(), rows.shape[1], 1
    while 2 * top < len(rows):
        top *= 2
    bit = top
    while bit:
        span, wanted, gap = top, 0, bit
        while gap:
            # Rows are exchanged in runs of `bit`, and a run is one stretch of memory.
            for y in range(wanted, len(rows) - gap, 2 * bit):
                count = min(bit, len(rows) - gap - y) * width
                _exchange(flat[y * width :][:count], flat[(y + gap) * width :][:count])
            span, wanted, gap = span // 2, bit, span - bit
        bit //= 2


@kernel
def _exchange(upper: NDArray[np.uint8], lower: NDArray[np.uint8]) -> None:
    for x in range(len(upper)):
        upper[x], lower[x] = min(upper[x], lower[x]), max(upper[x], lower[x])


@kernel
def _interpolate(rows: NDArray[np.uint8]) -> NDArray[np.float32]:
    found = np.empty((len(LEVELS), rows.shape[1]), np.float32)
    for level in range(len(LEVELS)):
        place = LEVELS[level] * (len(rows) - 1)
        low, high, share = rows[int(place)], rows[int(place) + 1], np.float32(place % 1)
        for x in range(len(low)):
            found[level, x] = (
                np.float32(low[x]) * (np.float32(1) - share) + np.float32(high[x]) * share
            )
    return found
