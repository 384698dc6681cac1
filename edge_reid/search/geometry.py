"""Do two photos' points agree on one plausible pose?"""

import math

import numpy as np

from edge_reid.features.ranking import ranks
from edge_reid.jit import kernel, popcount

FAR_BITS = 32  # of about 96 confident ones; a pair of codes beyond this is not worth a thought
SEEDS = 36  # the closest pairs, from which poses are proposed
MIN_BASELINE = 14.0  # pixels between two seeds; nearer ones give no usable angle
# What may be left once the look's own pose is undone. Yaw and cropping add to the envelope.
MAX_SCALE, MAX_ROLL, MAX_STRETCH = 1.55, math.radians(24), 1.6
TOLERANCE, DRIFT = 3.0, 0.1  # pixels, and more per pixel away from the seeds
PLENTY = 20  # agreeing pairs, after which no better pose is sought
LEAN = 400.0  # towards a plain roll and scale: as much as one point 20 pixels from the middle


@kernel
def agreeing_points(
    query: np.ndarray,
    offsets: np.ndarray,
    chance: np.ndarray,
    codes: np.ndarray,
    points: np.ndarray,
    reach: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The strength of agreement, the affine map [3, 3], and the agreeing pairs, int64[n, 2].

    `query` comes from `confident_bits`, and `chance` is the distance at which each of its codes
    meets unrelated ones. `offsets` and `points` are measured from the middle of their photo, and
    the map takes the former to the latter.
    """
    partners, gaps = _pair_up(query, offsets, codes, points, np.float32(reach))
    closeness = np.empty(len(gaps), np.float32)
    usable = 0
    for at in range(len(gaps)):
        closeness[at] = max(FAR_BITS + 1 - gaps[at], 0)
        usable += gaps[at] <= FAR_BITS
    order = ranks(closeness, usable)
    pairs = np.empty((4, usable), np.float32)
    for rank, at in enumerate(order):
        pairs[0, rank], pairs[1, rank] = offsets[at, 0], offsets[at, 1]
        pairs[2, rank], pairs[3, rank] = points[partners[at], 0], points[partners[at], 1]
    fits = _best_similarity(pairs)
    pose = _grow_affine(pairs, fits)

    strength, count = 0.0, 0
    agreeing, taken = np.empty((usable, 2), np.int64), np.zeros(len(points), np.bool_)
    for rank, at in enumerate(order):
        if fits[rank] and not taken[partners[at]]:
            taken[partners[at]] = True
            agreeing[count, 0], agreeing[count, 1] = at, partners[at]
            count += 1
            # A code on a shared mark meets close ones everywhere, and counts for little.
            rarity = min(chance[at] / 16, 1.0)
            strength += min(max(0.5 + (chance[at] - gaps[at]) / 16, 0.1), 1.0) * rarity
    # Any two pairs fit some pose.
    return strength * max(1 - 2 / max(count, 1), 0), pose, agreeing[:count]


@kernel
def in_pixels(
    pose: np.ndarray, pairs: np.ndarray, undo: np.ndarray, points: np.ndarray,
    shape: tuple[int, int], offsets: np.ndarray, other_shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """What `agreeing_points` found, as a map between the photos' pixels and the points in each.

    `undo` is the 2×2 map by which the query's `points` were turned about its middle.
    """
    whole, ends = pose.copy(), np.empty((2, len(pairs), 2), np.float32)
    for axis in range(2):
        middle = other_shape[1 - axis] / 2
        whole[axis, 2] += middle
        for at in range(2):
            whole[axis, at] = pose[axis, 0] * undo[0, at] + pose[axis, 1] * undo[1, at]
            whole[axis, 2] -= whole[axis, at] * shape[1 - at] / 2
        for at in range(len(pairs)):
            ends[0, at, axis] = points[pairs[at, 0], axis]
            ends[1, at, axis] = offsets[pairs[at, 1], axis] + middle
    return whole, ends[0], ends[1]


@kernel
def _pair_up(
    query: np.ndarray, offsets: np.ndarray, codes: np.ndarray, points: np.ndarray, reach: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """For each query point, the closest enrolled code within `reach`, and its distance in bits."""
    heads, tails = np.empty(len(codes), np.uint64), np.empty(len(codes), np.uint64)
    xs, ys = np.empty(len(codes), np.float32), np.empty(len(codes), np.float32)
    for at in range(len(codes)):
        heads[at], tails[at], xs[at], ys[at] = (
            codes[at, 0],
            codes[at, 1],
            points[at, 0],
            points[at, 1],
        )
    partners, gaps = np.empty(len(query), np.int64), np.empty(len(query), np.int64)
    for at in range(len(query)):
        head, tail, head_mask, tail_mask = query[at, 0], query[at, 1], query[at, 2], query[at, 3]
        x, y, best = offsets[at, 0], offsets[at, 1], 255 << 16
        for other in range(len(heads)):
            gap = popcount((heads[other] ^ head) & head_mask)
            gap += popcount((tails[other] ^ tail) & tail_mask)
            near = (abs(xs[other] - x) < reach) & (abs(ys[other] - y) < reach)
            best = min(best, (gap if near else 255) << 16 | other)
        gaps[at], partners[at] = best >> 16, best & 0xFFFF
    return partners, gaps


@kernel
def _best_similarity(pairs: np.ndarray) -> np.ndarray:
    """Which pairs fit the best roll, scale and shift that two of the closest pairs propose."""
    x, y, u, v = pairs[0], pairs[1], pairs[2], pairs[3]
    fits, trial, most = np.zeros(len(x), np.bool_), np.zeros(len(x), np.bool_), 2
    for j in range(min(SEEDS, len(x))):
        for i in range(j):
            dx, dy, du, dv = x[j] - x[i], y[j] - y[i], u[j] - u[i], v[j] - v[i]
            length = dx * dx + dy * dy
            cos, sin = (du * dx + dv * dy) / length, (dv * dx - du * dy) / length
            if length < MIN_BASELINE**2 or not _plausible(cos, sin) or (fits[i] and fits[j]):
                continue
            count = 0
            for at in range(len(x)):
                dx, dy = x[at] - x[i], y[at] - y[i]
                du, dv = u[at] - u[i] - (cos * dx - sin * dy), v[at] - v[i] - (sin * dx + cos * dy)
                slack = np.float32(TOLERANCE**2) + np.float32(DRIFT**2) * (dx * dx + dy * dy)
                trial[at] = du * du + dv * dv < slack
                count += trial[at]
            if count > most:
                most, fits, trial = count, trial, fits
        if most >= PLENTY and j >= 6:
            break
    return fits


@kernel
def _plausible(cos: float, sin: float) -> bool:
    """Whether a roll and scale, given as scale × its cosine and sine, lie within the envelope."""
    size = cos * cos + sin * sin
    return (abs(sin) < math.tan(MAX_ROLL) * cos) & (size > MAX_SCALE**-2) & (size < MAX_SCALE**2)


@kernel
def _grow_affine(pairs: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Refit and re-select in turn, changing `fits`. No pair fits an implausible map."""
    pose = np.zeros((3, 3))
    pose[2, 2] = 1
    for tolerance in (7.0, 5.0, 4.0, 3.5):
        _fit_affine(pairs, fits, pose)
        for at in range(len(fits)):
            x, y = pairs[0, at], pairs[1, at]
            du = pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] - pairs[2, at]
            dv = pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] - pairs[3, at]
            fits[at] = du * du + dv * dv < tolerance * tolerance
    cos, sin = (pose[0, 0] + pose[1, 1]) / 2, (pose[1, 0] - pose[0, 1]) / 2
    scale = math.hypot(cos, sin)
    stretch = math.hypot(pose[0, 0] - pose[1, 1], pose[1, 0] + pose[0, 1]) / 2
    if not (scale + stretch < MAX_STRETCH * (scale - stretch) and _plausible(cos, sin)):
        fits[:] = False
    return pose


@kernel
def _fit_affine(pairs: np.ndarray, fits: np.ndarray, pose: np.ndarray) -> None:
    """Least squares, which leans to a plain roll and scale where points are few or in a line."""
    count = mx = my = mu = mv = xx = xy = yy = xu = yu = xv = yv = 1e-9
    for at in range(len(fits)):
        if fits[at]:
            count += 1
            mx, my, mu, mv = (
                mx + pairs[0, at],
                my + pairs[1, at],
                mu + pairs[2, at],
                mv + pairs[3, at],
            )
    mx, my, mu, mv = mx / count, my / count, mu / count, mv / count
    for at in range(len(fits)):
        if fits[at]:
            x, y, u, v = pairs[0, at] - mx, pairs[1, at] - my, pairs[2, at] - mu, pairs[3, at] - mv
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            xu, yu, xv, yv = xu + x * u, yu + y * u, xv + x * v, yv + y * v
    cos, sin = (xu + yv) / (xx + yy) * (count > 1.5), (xv - yu) / (xx + yy) * (count > 1.5)
    xx, yy, xu, yv = xx + LEAN, yy + LEAN, xu + LEAN * cos, yv + LEAN * cos
    xv, yu = xv + LEAN * sin, yu - LEAN * sin
    determinant = xx * yy - xy * xy
    pose[0, 0], pose[0, 1] = (xu * yy - yu * xy) / determinant, (yu * xx - xu * xy) / determinant
    pose[1, 0], pose[1, 1] = (xv * yy - yv * xy) / determinant, (yv * xx - xv * xy) / determinant
    pose[0, 2] = mu - pose[0, 0] * mx - pose[0, 1] * my
    pose[1, 2] = mv - pose[1, 0] * mx - pose[1, 1] * my
