"""The statistics of sliding windows, from which `brightness`, `color` and `variance` are made."""

import numpy as np
from numpy.typing import NDArray

from edge_reid.jit import kernel

WIDTH = 384
HEIGHT = 128
CELL = 8  # the stride; a window is 2×2 cells, so each pixel is summed once and not four times
ROWS = HEIGHT // CELL
COLUMNS = WIDTH // CELL

LOG_OFFSET = 1.0  # one grey level: keeps black finite, and rounding noise below it small
BLUR_SIGMA = 4.0  # in windows: wider than a surface's texture, narrower than its shading
FLAT_SPREAD = 1e-5  # a map that varies less holds only rounding error, which must not be amplified


def window_maps(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """BGR uint8[128, 384, 3] -> float32[7, 16, 48], in grey levels.

    Map 0 is the brightness (the mean over all channels), maps 1 to 3 are each channel's mean, and
    maps 4 to 6 its standard deviation. Windows are 16×16, 8 apart, and clipped at the edges.
    """
    if pixels.shape != (HEIGHT, WIDTH, 3) or pixels.dtype != np.uint8:
        raise ValueError(
            f"pixels must be uint8[{HEIGHT}, {WIDTH}, 3], not {pixels.dtype}{list(pixels.shape)}"
        )
    maps = np.empty((7, ROWS, COLUMNS), np.float32)
    _fill_maps(pixels.ravel(), maps)
    return maps


def contrast(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    """float32[C, 16, 48], none negative -> the same shape, free of exposure and shading.

    Each map's logarithm, minus its blur, scaled to unit variance. A flat map gives zeros.
    """
    if maps.shape[1:] != (ROWS, COLUMNS):
        raise ValueError(f"maps must have shape [C, {ROWS}, {COLUMNS}], not {list(maps.shape)}")
    # numpy's logarithm is vectorised and numba's is not.
    logs = np.log(np.ascontiguousarray(maps, np.float32) + np.float32(LOG_OFFSET))
    # The blur rounds in proportion to the level, so drop it: a flat map is then exactly zero.
    logs -= logs[:, :1, :1].copy()
    logs -= _BLUR_DOWN @ logs @ _BLUR_ACROSS
    _scale_to_unit_variance(logs.reshape(-1, ROWS * COLUMNS))
    return logs


def _blur_matrix(size: int) -> NDArray[np.float32]:
    """A Gaussian blur with mirrored edges, as a symmetric float32[size, size]."""
    radius = int(4 * BLUR_SIGMA)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / BLUR_SIGMA) ** 2)
    impulses = np.pad(np.eye(size), ((0, 0), (radius, radius)), mode="symmetric")
    return np.array([np.convolve(row, taps / taps.sum(), "valid") for row in impulses], np.float32)


_BLUR_DOWN = _blur_matrix(ROWS)
_BLUR_ACROSS = _blur_matrix(COLUMNS)


@kernel
def _fill_maps(pixels: NDArray[np.uint8], maps: NDArray[np.float32]) -> None:
    # A further row and column of empty cells clip the windows at the edges.
    sums = np.zeros((3, ROWS + 1, COLUMNS + 1), np.int32)
    squares = np.zeros((3, ROWS + 1, COLUMNS + 1), np.int32)
    _sum_cells(pixels, sums, squares)
    for channel in range(3):
        for row in range(ROWS):
            height = CELL if row == ROWS - 1 else 2 * CELL
            for column in range(COLUMNS):
                area = height * (CELL if column == COLUMNS - 1 else 2 * CELL)
                total = _window_sum(sums, channel, row, column)
                # In integers this difference is exact, so a flat window's deviation is zero.
                spread = area * _window_sum(squares, channel, row, column) - total * total
                share = np.float32(1) / np.float32(area)
                maps[1 + channel, row, column] = np.float32(total) * share
                maps[4 + channel, row, column] = np.sqrt(np.float32(spread)) * share
    for row in range(ROWS):
        for column in range(COLUMNS):
            total = maps[1, row, column] + maps[2, row, column] + maps[3, row, column]
            maps[0, row, column] = total / np.float32(3)


@kernel
def _sum_cells(
    pixels: NDArray[np.uint8], sums: NDArray[np.int32], squares: NDArray[np.int32]
) -> None:
    line = 3 * WIDTH
    line_sums = np.empty(line, np.int32)
    line_squares = np.empty(line, np.int32)
    for row in range(ROWS):
        band = pixels[row * CELL * line :]
        # Summing downwards first leaves the channels interleaved, so whole vectors load at once.
        for x in range(line):
            total = square = np.int32(0)
            for y in range(CELL):
                value = np.int32(band[y * line + x])
                # Without the casts numba widens to 64 bits, which takes three times as long.
                total = np.int32(total + value)
                square = np.int32(square + value * value)
            line_sums[x] = total
            line_squares[x] = square
        for column in range(COLUMNS):
            for channel in range(3):
                total = square = np.int32(0)
                for x in range(CELL):
                    total += line_sums[3 * (column * CELL + x) + channel]
                    square += line_squares[3 * (column * CELL + x) + channel]
                sums[channel, row, column] = total
                squares[channel, row, column] = square


@kernel
def _window_sum(cells: NDArray[np.int32], channel: int, row: int, column: int) -> int:
    upper = cells[channel, row, column] + cells[channel, row, column + 1]
    return upper + cells[channel, row + 1, column] + cells[channel, row + 1, column + 1]


@kernel
def _scale_to_unit_variance(maps: NDArray[np.float32]) -> None:
    """In place, on float32[C, n] of mean zero, which a blur with mirrored edges leaves."""
    for index in range(len(maps)):
        values = maps[index]
        energy = np.float32(0)
        for x in range(len(values)):
            energy += values[x] * values[x]
        spread = np.sqrt(energy / len(values))
        scale = np.float32(1 / spread if spread > FLAT_SPREAD else 0)
        for x in range(len(values)):
            values[x] *= scale
