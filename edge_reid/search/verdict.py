"""From the judge's log-odds per cell to one score."""

import math

import numpy as np

from edge_reid.features import pairs
from edge_reid.jit import kernel
from edge_reid.search.align import unevenness

ROWS, COLUMNS = pairs.HEIGHT // pairs.CELL, pairs.WIDTH // pairs.CELL

# In the judge's log-odds. Marks and noise earn up to FOR, so evidence begins there.
FOR, AGAINST, SURE, CRISP = 0.6, -1.5, 3.5, 5.5
SURE_WORTH, SURE_CAP = 1.6, 0.5  # so that a sure quarter of the photo, beside a big label, will do
LEAST_OVERLAP = 0.3  # of the query; the corners of the pose envelope leave about 0.35
# The share of cells that may differ for free: rims, dirt, a hand. Beyond it each costs PENALTY.
# Where the rest agrees crisply, as a printed picture or a backdrop does, less is forgiven.
FORGIVEN, PENALTY, CRISP_PENALTY = 0.12, 1.5, 4.5
SOME_CRISP, MUCH_CRISP = 0.2, 0.4  # shares of the agreement, between which the penalty rises
# Skin differs where it has folded. A rigid face has no such excuse, and may be a shared picture.
RIGID, SUPPLE = 0.1, 0.25  # pixels of uneven bending: pictures have 0.05, and palms 0.3 or more
RIGID_FORGIVEN, RIGID_PENALTY = 0.12, 5.0
CLEARLY_FOR = 1.3  # a backdrop's agreement leaks up to this into the blank parts of a label
MIDDLE = 0.2  # of the frame, either side of its centre: where the object is taken to be
PRINT_LEVEL = 1.35  # of the detail map: a middle this loud is a label, not a blank object
INK_LEVEL = 1.6  # and a cell this loud is print, which cannot vouch for the middle
FOLLOWS = 0.6  # the correlation of a label that lines up
SLIP = 0.3  # pixels by which it may miss the plane of the rest; on a flat face it stays below 0.2
ONE_PLANE = 0.11  # and of uneven bending, which hides a slip
SAME_PRINT = 0.85  # a correlation at which the judge is sure of any real texture,
SURE_BESIDE_PRINT = 0.08  # in at least this share of the cells. Less, and it is bare print
TORN, TORN_SLIP = 0.2, 0.5  # bending or slip by which bare print has moved against a backdrop
# Blurred print looks faintly like a surface, as a dark block does. But the rim round it differs.
RIM = 0.06  # share of the cells
PRINT_EARNS, BEYOND_PRINT = 0.5, 3.0  # the score that it then loses, and the worth of the rest
WITHOUT_MIDDLE = 0.15  # the best score that the surroundings alone can earn
MIDDLE_WORTH = 1.5  # times the share of the middle that agrees: what they may add to that
FOCUSED = 1.3  # a middle that agrees so many times as well as the whole owes nothing to a backdrop
STILL = 1.0  # pixels: photos that line up this well share a camera, and so any backdrop


def _slip_measure() -> np.ndarray:
    """[2, bend.size]: a bend's mean shift in the middle, less what a homography explains."""
    y, x = (np.indices(pairs.NODES[1:]).reshape(2, -1).T * pairs.TILE).T
    x, y = x / pairs.WIDTH - 0.5, (y - pairs.HEIGHT / 2) / pairs.WIDTH
    none, one = np.zeros_like(x), np.ones_like(x)
    across = [x, y, one, none, none, none, x * x, x * y]
    down = [none, none, none, x, y, one, x * y, y * y]
    terms = np.hstack([across, down]).T
    middle = (abs(x) <= MIDDLE) & (abs(y) <= MIDDLE * pairs.HEIGHT / pairs.WIDTH)
    means = np.kron(np.eye(2), middle / middle.sum())
    return means - means @ terms @ np.linalg.pinv(terms)


SLIP_MEASURE = _slip_measure()


def verdict(
    odds: np.ndarray, query: np.ndarray, drawn: np.ndarray, bend: np.ndarray, still: bool
) -> float:
    """Agreement must be widespread, leave little that differs, and include the middle.

    A label may stand in for the middle, unless what lies round it could be a backdrop.
    """
    score, warp, doubted, trusted = _summarise(odds, query, bend)
    if score > WITHOUT_MIDDLE and _is_bare_print(odds, query, drawn):
        # A middle that vouches for itself owes nothing to a backdrop, however it bends.
        if doubted < 1 and (warp > TORN or _slip(bend) > TORN_SLIP):
            return WITHOUT_MIDDLE
        cells = odds[~np.isnan(odds)]
        if np.mean(cells > SURE) < SURE_BESIDE_PRINT and np.mean(cells < 0) > RIM:
            score = min(score, max(BEYOND_PRINT * (score - PRINT_EARNS), WITHOUT_MIDDLE))
    if doubted >= score:
        return score
    flat = not still and warp < ONE_PLANE and _is_one_plane(query, drawn, bend)
    return min(score, trusted if flat else doubted)


def _is_one_plane(query: np.ndarray, drawn: np.ndarray, bend: np.ndarray) -> bool:
    """Whether one change of viewpoint lines up the middle and the rest.

    An object in front of a backdrop slips against it, and the bend has to make up for that.
    """
    return _slip(bend) < SLIP and _middles_correlate(query, drawn, FOLLOWS)


def _slip(bend: np.ndarray) -> float:
    return math.hypot(*SLIP_MEASURE @ bend.ravel())


def _is_bare_print(odds: np.ndarray, query: np.ndarray, drawn: np.ndarray) -> bool:
    """Whether the middles look the same, and yet the judge finds little surface in them."""
    middle = _middle(odds)
    unsure = np.count_nonzero(middle > SURE) < SURE_BESIDE_PRINT * len(middle)
    return bool(unsure) and _middles_correlate(query, drawn, SAME_PRINT)


def _middles_correlate(query: np.ndarray, drawn: np.ndarray, least: float) -> bool:
    a, b = _middle(query), _middle(drawn)
    return bool(a @ b > least * math.sqrt((a @ a) * (b @ b)))


def _middle(plane: np.ndarray) -> np.ndarray:
    rows, columns = (slice(int((0.5 - MIDDLE) * n), int((0.5 + MIDDLE) * n)) for n in plane.shape)
    return plane[rows, columns].ravel()


@kernel
def is_still(pose: np.ndarray, height: int, width: int) -> bool:
    drift = 0.0
    for x, y in ((0.25 * width, 0.25 * height), (0.75 * width, 0.75 * height)):
        drift = max(drift, abs(pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] - x))
        drift = max(drift, abs(pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] - y))
    return drift < STILL


@kernel
def _summarise(
    odds: np.ndarray, canvas: np.ndarray, bend: np.ndarray
) -> tuple[float, float, float, float]:
    """The score, the unevenness of what agrees, and its cap with and without a backdrop."""
    cells = support = against = leaning = sure = crisp = 0.0
    middle_cells = middle_level = middle_for = middle_against = middle_support = middle_clear = 0.0
    side = pairs.TILE // pairs.CELL
    agreeing = np.zeros((ROWS // side, COLUMNS // side), np.float32)
    for row in range(ROWS):
        for column in range(COLUMNS):
            value = odds[row, column]
            if np.isnan(value):
                continue
            evidence = _evidence(value, FOR)
            cells, support, against = cells + 1, support + evidence, against + (value < AGAINST)
            sure, crisp = sure + (value > SURE), crisp + (value > CRISP)
            leaning += _ramp(-value, 0.0, -AGAINST)
            agreeing[row // side, column // side] += evidence / side**2
            if max(abs(row / ROWS - 0.5), abs(column / COLUMNS - 0.5)) < MIDDLE - 0.01:
                level = 0.0
                for x in range(pairs.CELL):
                    level += abs(canvas[row * pairs.CELL + x, column * pairs.CELL + x]) / pairs.CELL
                middle_cells, middle_level = middle_cells + 1, middle_level + level
                middle_support += evidence * (level < INK_LEVEL)
                middle_clear += _evidence(value, CLEARLY_FOR) * (level < INK_LEVEL)
                middle_for, middle_against = middle_for + evidence, middle_against + (value < -FOR)
    if not middle_cells:
        return 0.0, 0.0, 0.0, 0.0
    warp = unevenness(bend, agreeing * agreeing)
    score = support / max(cells, LEAST_OVERLAP * odds.size)
    score = max(score, min(SURE_WORTH * sure / odds.size, SURE_CAP))
    score -= _penalty(against / cells, leaning / cells, crisp / (support + 1), warp)
    trusted = WITHOUT_MIDDLE + MIDDLE_WORTH * middle_support / middle_cells
    printed = middle_level > PRINT_LEVEL * middle_cells
    clear = MIDDLE_WORTH * (1 if printed else 2) * middle_clear / middle_cells
    doubted = min(trusted, WITHOUT_MIDDLE + clear)
    if printed and middle_against <= 0.2 * middle_cells:
        trusted = 1.0
    if middle_for / middle_cells > FOCUSED * support / cells:
        doubted = trusted = 1.0
    return max(score, 0.0), warp, doubted, trusted


@kernel
def _evidence(odds: float, start: float) -> float:
    return math.tanh(max(odds - start, 0) / 1.5)


@kernel
def _penalty(differing: float, leaning: float, crisp: float, warp: float) -> float:
    """For shares of cells that differ or lean so, by how crisply and rigidly the rest agree."""
    rigid = 1 - _ramp(warp, RIGID, SUPPLE)
    strictness = _ramp(crisp, SOME_CRISP, MUCH_CRISP) * (1 + rigid) / 2
    slope = PENALTY + strictness * (CRISP_PENALTY - PENALTY)
    penalty = slope * (differing - FORGIVEN * (1 - 0.8 * strictness))
    return max(penalty, rigid * RIGID_PENALTY * (leaning - RIGID_FORGIVEN), 0.0)


@kernel
def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)
