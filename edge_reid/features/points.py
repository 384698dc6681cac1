"""Points that move with the surface, and the patch statistics around them."""

from typing import NamedTuple

import numpy as np

from edge_reid.features.ranking import ranks
from edge_reid.features.sampling import pack_corners, sample
from edge_reid.features.surface import FINE, QUIET, block_level, blur, gaussian
from edge_reid.jit import kernel

POINTS = 224  # enrolled per photo; about half of them recur in a second photo
QUERY_POINTS = 384  # a query has more, so that it holds more of the enrolled ones
MARGIN = 5  # nearer the edge, too much of a patch is missing
GRID = 10  # samples a side
SPACINGS = (1.8, 3.0, 2.3)  # pixels between the samples of each map
PATCH_VALUES = len(SPACINGS) * GRID * GRID
TOGETHER = 16  # patches sampled in one go; one alone is too short for the vector loops

MIDDLE, COARSE = gaussian(1.3), gaussian(2.2)
SURROUND = (np.float32(1 / 13),) * 13
BAND_FLOOR = 0.0006  # about a band's response to rounding to whole grey levels
SLOPE_FLOOR = 0.003  # and a slope's
MARK_LOUDNESS = 1.2  # times the median, beyond which points lose favour,
MARK_FAVOUR = 0.33  # but only down to this: the loud part may be the object, on a plain ground
EDGE_GAIN = 10.0  # brings the edges to about the spots' spread
CALM_GAIN = 0.95  # lets the middles of grains win on a surface that has grains, and not on others


class PatchMaps(NamedTuple):
    samples: np.ndarray  # uint32[3, h - 1, w - 1]: fine spots, coarse spots and edges, packed
    blobs: np.ndarray  # float32[h, w]: peaks and pits at bright and dark spots
    calm: np.ndarray  # float32[h, w]: peaks in the middles of grains


@kernel
def patch_maps(log: np.ndarray) -> PatchMaps:
    """The maps that points and patches come from, in units of their local mean magnitude.

    The edges hold only where brightness changes. That survives, and the middles of grains stay
    put, when grains swap brightness under another light.
    """
    height, width = log.shape
    fine = blur(log, FINE)
    middle = blur(fine, MIDDLE)
    coarse = blur(middle, COARSE)
    slope, loudness = np.empty_like(log), np.empty_like(log)
    for y in range(height):
        above, line, below = log[max(y - 1, 0)], log[y], log[min(y + 1, height - 1)]
        out = slope[y, 1:]
        for x in range(width - 2):
            across, down = line[x + 2] - line[x], below[x + 1] - above[x + 1]
            out[x] = np.sqrt(across * across + down * down)
        slope[y, 0], slope[y, width - 1] = slope[y, 1], slope[y, width - 2]
        for x in range(width):
            fine[y, x] -= middle[y, x]
            middle[y, x] -= coarse[y, x]
            loudness[y, x] = (abs(fine[y, x]) + abs(middle[y, x])) * np.float32(0.5)
    usual = np.float32((0.85 * block_level(slope, QUIET) + SLOPE_FLOOR) ** 2)
    for y in range(height):
        for x in range(width):  # saturates, so a faint border counts nearly as much as a strong one
            slope[y, x] = slope[y, x] ** 2 / (slope[y, x] ** 2 + usual)
    edges = blur(slope, MIDDLE)
    level, edge_level = blur(loudness, SURROUND), blur(slope, SURROUND)
    typical = np.float32(block_level(level, 0.5) + BAND_FLOOR)
    blobs, calm = coarse, slope  # their memory is free again
    for y in range(height):
        for x in range(width):
            local = level[y, x] + np.float32(BAND_FLOOR)
            # Strong spots recur best, but what is far louder than the surface is a mark.
            loud = local / typical
            favour = loud / (np.float32(1) + (loud * np.float32(1 / MARK_LOUDNESS)) ** 2)
            loudness[y, x] = np.sqrt(max(favour, np.float32(MARK_FAVOUR if loud > 1 else 0)))
            fine[y, x], middle[y, x] = fine[y, x] / local, middle[y, x] / local
    for y in range(height):
        for x in range(width):
            edge = (edges[y, x] - edge_level[y, x]) * np.float32(EDGE_GAIN)
            blobs[y, x] = middle[y, x] * loudness[y, x]
            calm[y, x] = max(-edge, np.float32(0)) * np.float32(CALM_GAIN) * loudness[y, x]
            edges[y, x] = edge
    samples = np.empty((3, height - 1, width - 1), np.uint32)
    pack_corners(fine, samples[0])
    pack_corners(middle, samples[1])
    pack_corners(edges, samples[2])
    return PatchMaps(samples, blobs, calm)


@kernel
def find_points(maps: PatchMaps) -> np.ndarray:
    """Up to QUERY_POINTS points, strongest first: float32[n, 2] of x, y."""
    found = np.empty((3, maps.blobs.size // 4), np.float32)
    count = _add_extremes(maps.blobs, found, 0)
    count = _add_extremes(maps.calm, found, count)
    order = ranks(found[2, :count], QUERY_POINTS)
    points = np.empty((len(order), 2), np.float32)
    for rank, at in enumerate(order):
        points[rank, 0], points[rank, 1] = found[0, at], found[1, at]
    return points


@kernel
def _add_extremes(response: np.ndarray, found: np.ndarray, count: int) -> int:
    """Append x, y and strength of each peak and pit to `found`. Returns the new count."""
    height, width = response.shape
    peaks, columns, least = np.zeros(width, np.bool_), np.empty(width, np.int64), np.float32(0.5)
    for y in range(MARGIN, height - MARGIN):
        above, line, below = response[y - 1], response[y], response[y + 1]
        for x in range(width - 2):
            a, b, c, d = above[x], above[x + 1], above[x + 2], line[x]
            e, f, g, h = line[x + 2], below[x], below[x + 1], below[x + 2]
            high = max(max(max(a, b), max(c, d)), max(max(e, f), max(g, h)))
            low = min(min(min(a, b), min(c, d)), min(min(e, f), min(g, h)))
            peaks[x + 1] = (line[x + 1] > max(high, least)) | (line[x + 1] < min(low, -least))
        in_row = 0
        for x in range(MARGIN, width - MARGIN):
            columns[in_row] = x
            in_row += peaks[x]
        for x in columns[: min(in_row, found.shape[1] - count)]:
            xx = line[x - 1] + line[x + 1] - 2 * line[x]
            yy = above[x] + below[x] - 2 * line[x]
            xy = (below[x + 1] - below[x - 1] - above[x + 1] + above[x - 1]) / 4
            curvature = xx * yy - xy * xy  # small along a line, whose points slide
            if curvature <= 1e-6:
                continue
            dx, dy = (line[x + 1] - line[x - 1]) / 2, (below[x] - above[x]) / 2
            found[0, count] = x + min(max((xy * dy - yy * dx) / curvature, -0.7), 0.7)
            found[1, count] = y + min(max((xy * dx - xx * dy) / curvature, -0.7), 0.7)
            found[2, count] = abs(line[x]) * curvature / abs(xx + yy)
            count += 1
    return count


@kernel
def cut_patches(samples: np.ndarray, points: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Each map on a grid round each point: float32[n, PATCH_VALUES]. Outside the photo is 0.

    The columns of `frame`, float32[2, 2], are the grid's axes.
    """
    cells = GRID * GRID
    out = np.empty((len(points), len(SPACINGS), cells), np.float32)
    across, down = np.empty(cells, np.float32), np.empty(cells, np.float32)
    places = np.empty((3, TOGETHER * cells), np.float32)  # x, y, and the value there
    for which, spacing in enumerate(SPACINGS):
        for cell in range(cells):
            u, v = cell % GRID - (GRID - 1) / 2, cell // GRID - (GRID - 1) / 2
            across[cell] = spacing * (frame[0, 0] * u + frame[0, 1] * v)
            down[cell] = spacing * (frame[1, 0] * u + frame[1, 1] * v)
        for first in range(0, len(points), TOGETHER):
            count = min(TOGETHER, len(points) - first)
            for axis, steps in enumerate((across, down)):
                for point in range(count):
                    middle, line = points[first + point, axis], places[axis, point * cells :]
                    for cell in range(cells):
                        line[cell] = middle + steps[cell]
            sample(samples[which], places[0], places[1], places[2, : count * cells])
            for point in range(count):
                values, patch = places[2, point * cells :], out[first + point, which]
                for cell in range(cells):
                    patch[cell] = values[cell]
    return out.reshape(len(points), PATCH_VALUES)


def patch_frame(roll: float = 0.0, width: float = 1.0, height: float = 1.0) -> np.ndarray:
    """The axes on which an object that is stretched so, then rolled (radians), looks upright."""
    cos, sin = np.cos(roll), np.sin(roll)
    return np.array([[cos * width, -sin * height], [sin * width, cos * height]], np.float32)
