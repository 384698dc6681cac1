"""Lay an enrolled texture over the query's to a fraction of a pixel, starting from a rough pose."""

import numpy as np

from edge_reid.features.pairs import HEIGHT, NODES, TILE, WIDTH, warp
from edge_reid.features.surface import FINE, blur, gaussian
from edge_reid.jit import kernel

ROWS, COLUMNS = HEIGHT // TILE, WIDTH // TILE
# Pixels searched each way in one pass: at first, and once some tiles have failed to find a place.
NEAR, FAR = 3, 5
NEIGHBOURLY = 0.4
PASSES = 8  # at most; each can widen the aligned area
CHANCE, POOLED_CHANCE = 0.35, 0.2  # the best correlation that an unrelated tile usually finds
ALIGNED = 0.5  # and one that it seldom does
HOPELESS = 0.06  # with fewer of the tiles aligned, the pose is left as it is
# Passes end when the tiles move less than this, or less than twice this and nearly all are aligned.
SETTLED, NEARLY_ALL = 0.7, 0.85

# The bend is a quadratic, which follows perspective and reaches beyond the aligned tiles,
# plus the smoothed remainder, which follows lenses, uneven faces and skin.
TERMS = 6
STIFFNESS = (0.001, 0.002, 0.002, 0.006, 0.006, 0.006)  # pulls each term towards 0
SUPPLE = gaussian(0.8)  # in tiles
DOUBT = 0.007  # the weight of tiles at which half of their remainder is believed


@kernel
def align(
    query: np.ndarray, detail: np.ndarray, pose: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """`detail` drawn on the query's canvas, the share of its tiles that align, and the bend.

    `pose` maps the canvas onto the packed map `detail`, to within a few pixels somewhere in it.
    """
    smooth, bend = blur(query, FINE), np.zeros(NODES, np.float32)
    drawn, share = warp(detail, pose, bend), 0.0
    for turn in range(PASSES):
        before = share
        tiles, share = _tile_shifts(smooth, drawn, FAR if turn and share < NEARLY_ALL else NEAR)
        if share < HOPELESS:
            break
        moved = _refit(tiles, bend)
        drawn = warp(detail, pose, bend)
        if moved < (2 * SETTLED if share > NEARLY_ALL else SETTLED * (turn > 0)):
            break
        if turn > 1 and share < before + 0.01:
            break
    return drawn, share, bend


@kernel
def unevenness(bend: np.ndarray, weights: np.ndarray) -> float:
    """Pixels (RMS) by which `bend` departs from any change of viewpoint, in the weighted tiles."""
    shifts, total = np.empty((ROWS, COLUMNS), np.float32), 0.0
    for axis in range(2):
        for row in range(ROWS):
            for column in range(COLUMNS):
                shifts[row, column] = _around(bend[axis], row, column)
        factors = _solve(weights, shifts)
        for row in range(ROWS):
            for column in range(COLUMNS):
                misfit = shifts[row, column] - _quadratic(factors, row + 0.5, column + 0.5)
                total += weights[row, column] * misfit**2
    return float(np.sqrt(total / (weights.sum() + 1e-6)))


@kernel
def _tile_sums(first: np.ndarray, second: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """[offsets, ROWS, COLUMNS]: each tile's sum of first × second, the latter moved on."""
    out, sums = np.empty((len(offsets), ROWS, COLUMNS), np.float32), np.empty(WIDTH, np.float32)
    for row in range(ROWS):
        start = row * TILE * WIDTH
        for which, offset in enumerate(offsets):
            for x in range(WIDTH):
                total = np.float32(0)
                for y in range(0, TILE, 2):  # smoothed rows repeat each other, so half will do
                    at = start + y * WIDTH + x
                    total += first[np.uint64(at)] * second[np.uint64(at + offset)]
                sums[x] = total
            for column in range(COLUMNS):
                total = np.float32(0)
                for x in range(TILE):
                    total += sums[column * TILE + x]
                out[which, row, column] = total
    return out


@kernel
def _tile_shifts(query: np.ndarray, drawn: np.ndarray, radius: int) -> tuple[np.ndarray, float]:
    """[2 axes, (shift, weight), ROWS, COLUMNS], and the share of overlapping tiles that align."""
    span, border = 2 * radius + 1, radius * (WIDTH + 1)
    a, b = query.ravel(), blur(drawn, FINE).ravel()
    padded = np.zeros(len(b) + 2 * border, np.float32)
    inside = padded[border:]  # an index that might be negative would not vectorise
    for at in range(len(b)):
        inside[at] = b[at]
    offsets = np.empty(span * span, np.int64)
    for at in range(len(offsets)):
        offsets[at] = at // span * WIDTH + at % span
    products = _tile_sums(a, padded, offsets)
    own, other = _tile_sums(a, a, offsets[:1])[0], _tile_sums(b, b, offsets[:1])[0]
    if radius == FAR:  # a wider search meets more chance peaks, and neighbours outvote them
        _pool(own)
        _pool(other)
        for at in range(len(offsets)):
            _pool(products[at])

    tiles = np.zeros((2, 2, ROWS, COLUMNS), np.float32)
    overlapping = aligned = 0
    for row in range(ROWS):
        for column in range(COLUMNS):
            if drawn[row * TILE + TILE // 2, column * TILE + TILE // 2] == 0:
                continue
            p, best = products[:, row, column], 0
            for at in range(len(p)):
                best = at if p[at] > p[best] else best
            norm = np.sqrt(own[row, column] * other[row, column]) + 1e-6
            overlapping += 1
            aligned += p[best] > ALIGNED * norm
            trust = max(p[best] / norm - (CHANCE if radius == NEAR else POOLED_CHANCE), 0) ** 2
            for axis in range(2):
                step = span if axis else 1
                place = best // step % span
                inner = min(max(place, 1), span - 2)
                middle = best + (inner - place) * step
                before, after = p[middle - step], p[middle + step]
                # A peak that is flat along an axis, as on a line, says nothing about that axis.
                sharpness = max(2 * p[middle] - before - after, 0.02 * norm)
                offset = min(max((after - before) / (2 * sharpness), -1.5), 1.5)
                tiles[axis, 0, row, column] = inner - radius + offset
                tiles[axis, 1, row, column] = trust * min(sharpness / norm, 0.25) * 10
    return tiles, aligned / max(overlapping, 1)


@kernel
def _pool(sums: np.ndarray) -> None:
    """Add to each tile, in place, a share of its four neighbours."""
    alone = sums.copy()
    for row in range(ROWS):
        for column in range(COLUMNS):
            beside = alone[row, max(column - 1, 0)] + alone[row, min(column + 1, COLUMNS - 1)]
            beside += alone[max(row - 1, 0), column] + alone[min(row + 1, ROWS - 1), column]
            sums[row, column] += np.float32(NEIGHBOURLY) * beside


@kernel
def _terms(row: float, column: float) -> tuple[float, ...]:
    u, v = 2 * column / COLUMNS - 1, 2 * row / ROWS - 1
    return 1.0, u, v, u * u, u * v, v * v


@kernel
def _quadratic(factors: np.ndarray, row: float, column: float) -> float:
    total = 0.0
    for term, value in enumerate(_terms(row, column)):
        total += factors[term] * value
    return total


@kernel
def _around(grid: np.ndarray, row: int, column: int) -> float:
    """The mean of the 2×2 values from here on; edges repeat."""
    top, bottom = max(row, 0), min(row + 1, grid.shape[0] - 1)
    left, right = max(column, 0), min(column + 1, grid.shape[1] - 1)
    return float(grid[top, left] + grid[top, right] + grid[bottom, left] + grid[bottom, right]) / 4


@kernel
def _refit(tiles: np.ndarray, bend: np.ndarray) -> float:
    """Fit `bend`, in place, to the tiles' shifts, robustly. Returns how far it moved (RMS)."""
    moved = 0.0
    wanted, weights = np.empty((ROWS, COLUMNS), np.float32), np.empty((ROWS, COLUMNS), np.float32)
    for axis in range(2):
        misfit, trust = tiles[axis, 0], tiles[axis, 1]
        for row in range(ROWS):
            for column in range(COLUMNS):
                wanted[row, column] = _around(bend[axis], row, column) + misfit[row, column]
        for tolerance in (7.0, 6.0):
            for row in range(ROWS):
                for column in range(COLUMNS):
                    outlier = 1 + (misfit[row, column] / tolerance) ** 2
                    weights[row, column] = trust[row, column] / (outlier * outlier)
            factors = _solve(weights, wanted)
            for row in range(ROWS):
                for column in range(COLUMNS):
                    fitted = _quadratic(factors, row + 0.5, column + 0.5)
                    misfit[row, column] = wanted[row, column] - fitted
        for row in range(ROWS):
            for column in range(COLUMNS):
                wanted[row, column] = misfit[row, column] * weights[row, column]
        remainder, support = blur(wanted, SUPPLE), blur(weights, SUPPLE)
        for row in range(ROWS + 1):
            for column in range(COLUMNS + 1):
                believed = _around(support, row - 1, column - 1) + DOUBT
                new = _quadratic(factors, float(row), float(column))
                new += _around(remainder, row - 1, column - 1) / believed
                moved += (new - bend[axis, row, column]) ** 2
                bend[axis, row, column] = new
    return float(np.sqrt(moved / bend[0].size))


@kernel
def _solve(weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Weighted ridge regression, by hand because numba's linear algebra needs SciPy."""
    system = np.zeros((TERMS, TERMS + 1))
    for row in range(ROWS):
        for column in range(COLUMNS):
            terms = _terms(row + 0.5, column + 0.5)
            for i in range(TERMS):
                weight = weights[row, column] * terms[i]
                for j in range(TERMS):
                    system[i, j] += weight * terms[j]
                system[i, TERMS] += weight * wanted[row, column]
    for i in range(TERMS):
        system[i, i] += STIFFNESS[i]
    for i in range(TERMS):
        for j in range(TERMS):
            factor = system[j, i] / system[i, i] * (j != i)
            for k in range(TERMS + 1):
                system[j, k] -= factor * system[i, k]
    factors = np.empty(TERMS)
    for i in range(TERMS):
        factors[i] = system[i, TERMS] / system[i, i]
    return factors
