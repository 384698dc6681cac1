"""Two aligned photos on one canvas: the input of the judge."""

import numpy as np

from edge_reid.features.sampling import RANGE, sample
from edge_reid.features.surface import FINE, blur
from edge_reid.jit import either, kernel

# A TFLite net has one input size, so every query is stretched to this, a portrait one transposed.
WIDTH, HEIGHT = 224, 160
CELL = 8  # the judge gives one verdict per cell
CELL_MIDDLES = slice(1, None, CELL)  # where the net's strides and padding centre its verdicts
CHANNELS = 4
TILE = 16  # a bend gives the shifts in x and y at the corners of tiles
NODES = (2, HEIGHT // TILE + 1, WIDTH // TILE + 1)
NO_BEND = np.zeros(NODES, np.float32)


def canvas_frame(shape: tuple[int, ...]) -> np.ndarray:
    """The 3×3 map from the canvas onto a photo of this shape."""
    long, short = max(shape[:2]) - 1.01, min(shape[:2]) - 1.01
    frame = np.diag([long / (WIDTH - 1), short / (HEIGHT - 1), 1.0])
    return frame[[1, 0, 2]] if shape[0] > shape[1] else frame


@kernel
def warp(source: np.ndarray, pose: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Draw a packed map on the canvas; 0 where it does not reach.

    Each canvas pixel is shifted by `bend`, float32[NODES], then mapped by the homography `pose`.
    """
    # Where the tiles' corners land; between them a straight line is true to 0.05 pixel.
    corners = np.empty((2, NODES[1], WIDTH), np.float32)
    for row in range(NODES[1]):
        u0 = v0 = 0.0
        for column in range(NODES[2]):
            x, y = column * TILE + bend[0, row, column], row * TILE + bend[1, row, column]
            depth = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2]
            u = (pose[0, 0] * x + pose[0, 1] * y + pose[0, 2]) / depth
            v = (pose[1, 0] * x + pose[1, 1] * y + pose[1, 2]) / depth
            for step in range(TILE if column else 0):
                corners[0, row, (column - 1) * TILE + step] = u0 + (u - u0) * step / TILE
                corners[1, row, (column - 1) * TILE + step] = v0 + (v - v0) * step / TILE
            u0, v0 = u, v
    out = np.empty((HEIGHT // TILE, TILE * WIDTH), np.float32)
    places = np.empty((2, TILE * WIDTH), np.float32)
    for row in range(len(out)):
        for axis in range(2):
            upper, lower = corners[axis, row], corners[axis, row + 1]
            for step in range(TILE):
                share, line = np.float32(step / TILE), places[axis, step * WIDTH :]
                for x in range(WIDTH):
                    line[x] = upper[x] + share * (lower[x] - upper[x])
        sample(source, places[0], places[1], out[row])
    return out.reshape(HEIGHT, WIDTH)


@kernel
def pair_maps(query: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
    """float32[CHANNELS, h, w]: both detail maps, their product, and that of their coarser parts."""
    out = np.empty((CHANNELS, query.shape[0], query.shape[1]), np.float32)
    coarse_query, coarse_enrolled = blur(query, FINE), blur(enrolled, FINE)
    limit = np.float32(RANGE)  # one range for all suits int8
    for y in range(query.shape[0]):
        for x in range(query.shape[1]):
            a, b = either(enrolled[y, x] != 0, query[y, x], np.float32(0)), enrolled[y, x]
            out[0, y, x], out[1, y, x] = a, b
            out[2, y, x] = min(max(a * b * np.float32(0.6), -limit), limit)
            coarse = coarse_query[y, x] * coarse_enrolled[y, x] * np.float32(1.5)
            out[3, y, x] = min(max(coarse, -limit), limit)
    return out
