"""Is this the same surface? Align the textures, ask the judge, and sum up its verdicts."""

import math

import cv2
import numpy as np

from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.features.surface import detail_map, log_image, scaling, working_size
from edge_reid.jit import kernel
from edge_reid.model.runtime import Net
from edge_reid.search.align import align

CELLS = pairs.CELL_MIDDLES
ROWS, COLUMNS = pairs.HEIGHT // pairs.CELL, pairs.WIDTH // pairs.CELL

# In the judge's log-odds. Marks and noise earn up to FOR, so evidence begins there.
FOR, AGAINST, SURE, CRISP = 0.6, -1.5, 3.5, 5.5
SURE_WORTH, SURE_CAP = 1.6, 0.5  # so that a sure quarter of the photo, beside a big label, will do
LEAST_OVERLAP = 0.3  # of the query; the corners of the pose envelope leave about 0.35
# The share of cells that may differ for free: rims, dirt, a hand. Beyond it each costs PENALTY.
# Where the rest agrees crisply, as a printed picture or a backdrop does, less is forgiven.
FORGIVEN, PENALTY, CRISP_PENALTY = 0.12, 1.5, 4.5
SOME_CRISP, MUCH_CRISP = 0.2, 0.4  # shares of the agreement, between which the penalty rises
MIDDLE = 0.2  # of the frame, either side of its centre: where the object is taken to be
PRINT_LEVEL = 1.35  # of the detail map: a middle this loud is a label, not a blank object
INK_LEVEL = 1.6  # and a cell this loud is print, which cannot vouch for the middle
FOLLOWS = 0.6  # the correlation of a label that lines up
SLIP = 0.3  # pixels by which it may miss the plane of the rest; on a flat face it stays below 0.2
WITHOUT_MIDDLE = 0.15  # the best score that the surroundings alone can earn
MOST_SHRUNK = 1.6  # leaves even the narrowest working size two blocks to measure
STILL = 1.0  # pixels: photos that line up this well share a camera, and so any backdrop

WORTH_A_CONTROL = 0.2  # the score from which an agreement is checked for repeats,
# if the query correlates with its own best repeat by more than this, plus so much of the score.
# A brand reaches 0.16, and a pattern needs about 0.18 to earn a score of 0.5.
FAINT_REPEAT, REPEAT_PER_SCORE = 0.1, 0.11
REPEAT_QUANTILE = 0.8  # of the cells; a high one, since perspective lets a repeat slip elsewhere
SHORTEST_REPEAT = 9  # pixels; nearer than this a texture resembles itself anyway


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


def compare(
    photo: Photo, enrolled: np.ndarray, pose: np.ndarray, judge: Net
) -> tuple[float, np.ndarray]:
    """A score from 0 to 1, and the judge's log-odds per cell, NaN outside the overlap.

    `enrolled` is a grey photo, and `pose` maps the query onto it, both at the working size.
    """
    drawn, _, bend = align(photo.canvas, *_at_query_scale(enrolled, pose, photo.log.shape))
    odds = _ask(judge, photo.canvas, drawn)

    def scored() -> float:
        plain = summarise(odds, photo.canvas, True)
        if (labelled := summarise(odds, photo.canvas, False)) == plain:
            return plain
        backdrop = _is_still(pose, *photo.log.shape) or not _is_one_plane(photo.canvas, drawn, bend)
        return plain if backdrop else labelled

    score = scored()
    if score >= WORTH_A_CONTROL:
        shift, correlation = _best_repeat(photo.canvas)
        if correlation > FAINT_REPEAT + REPEAT_PER_SCORE * score:
            odds -= _self_agreement(photo.canvas, shift, judge)
            score = scored()
    return score, odds


def _at_query_scale(
    enrolled: np.ndarray, pose: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The enrolled photo's detail map, and the map from the canvas onto it.

    It is shrunk as far as the query shows the object smaller, since detail that only one of the two
    can resolve would count against them.
    """
    width, height = working_size(enrolled.shape)
    across, down = (min(max(math.hypot(*row), 1), MOST_SHRUNK) for row in pose[:2, :2].tolist())
    log = log_image(enrolled, (round(width / across), round(height / down)))
    return detail_map(log), scaling((height, width), log.shape) @ pose @ pairs.canvas_frame(shape)


def _ask(judge: Net, query: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    odds = judge(pairs.pair_maps(query, drawn)[None])[0, 0]
    odds[drawn[CELLS, CELLS] == 0] = np.nan
    return odds


def _best_repeat(canvas: np.ndarray) -> tuple[tuple[int, int], float]:
    """The shift at which the query resembles itself most, and the correlation there."""
    spectrum = cv2.dft(canvas)
    repeats = cv2.idft(
        cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT
    )
    whole, repeats = float(repeats[0, 0]), repeats[: pairs.HEIGHT // 2]
    repeats[:SHORTEST_REPEAT, :SHORTEST_REPEAT] = repeats[
        :SHORTEST_REPEAT, 1 - SHORTEST_REPEAT :
    ] = 0
    down, across = divmod(int(repeats.argmax()), pairs.WIDTH)
    shift = (across + pairs.WIDTH // 2) % pairs.WIDTH - pairs.WIDTH // 2, down
    return shift, float(repeats[down, across]) / whole


def _self_agreement(canvas: np.ndarray, shift: tuple[int, int], judge: Net) -> float:
    """The log-odds that the query earns against a shifted copy of itself.

    A regular pattern earns as much against any object that carries it.
    """
    moved = np.array([[1.0, 0, shift[0]], [0, 1, shift[1]]])
    shifted = cv2.warpAffine(canvas, moved, canvas.shape[::-1])
    odds = _ask(judge, canvas, shifted)
    odds = np.sort(odds[~np.isnan(odds)])
    return max(float(odds[int(REPEAT_QUANTILE * len(odds))]), 0.0) if len(odds) else 0.0


def _is_one_plane(query: np.ndarray, drawn: np.ndarray, bend: np.ndarray) -> bool:
    """Whether one change of viewpoint lines up the middle and the rest.

    An object in front of a backdrop slips against it, and the bend has to make up for that.
    """
    middle = tuple(slice(int((0.5 - MIDDLE) * n), int((0.5 + MIDDLE) * n)) for n in query.shape)
    a, b = query[middle].ravel(), drawn[middle].ravel()
    slip = math.hypot(*SLIP_MEASURE @ bend.ravel())
    return bool(a @ b > FOLLOWS * math.sqrt((a @ a) * (b @ b)) and slip < SLIP)


@kernel
def _is_still(pose: np.ndarray, height: int, width: int) -> bool:
    drift = 0.0
    for x, y in ((0.25 * width, 0.25 * height), (0.75 * width, 0.75 * height)):
        drift = max(drift, abs(pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] - x))
        drift = max(drift, abs(pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] - y))
    return drift < STILL


@kernel
def summarise(odds: np.ndarray, canvas: np.ndarray, backdrop: bool) -> float:
    """The score: agreement must be widespread, leave little that differs, and include the middle.

    A label may stand in for the middle, unless what lies round it could be a `backdrop`.
    """
    cells = support = against = sure = crisp = 0.0
    middle_cells = middle_support = middle_against = middle_level = 0.0
    for row in range(ROWS):
        for column in range(COLUMNS):
            value = odds[row, column]
            if np.isnan(value):
                continue
            evidence = np.tanh(max(value - FOR, 0) / 1.5)
            cells, support, against = cells + 1, support + evidence, against + (value < AGAINST)
            sure, crisp = sure + (value > SURE), crisp + (value > CRISP)
            if max(abs(row / ROWS - 0.5), abs(column / COLUMNS - 0.5)) < MIDDLE - 0.01:
                level = 0.0
                for x in range(pairs.CELL):
                    level += abs(canvas[row * pairs.CELL + x, column * pairs.CELL + x]) / pairs.CELL
                middle_cells, middle_level = middle_cells + 1, middle_level + level
                middle_support += evidence * (level < INK_LEVEL)
                middle_against += value < -FOR
    if not middle_cells:
        return 0.0
    strictness = min(max(crisp / (support + 1) - SOME_CRISP, 0) / (MUCH_CRISP - SOME_CRISP), 1.0)
    penalty = PENALTY + strictness * (CRISP_PENALTY - PENALTY)
    score = support / max(cells, LEAST_OVERLAP * odds.size)
    score = max(score, min(SURE_WORTH * sure / odds.size, SURE_CAP))
    score -= penalty * max(against / cells - FORGIVEN * (1 - 0.8 * strictness), 0)
    labelled = middle_level > PRINT_LEVEL * middle_cells and not backdrop
    if not labelled or middle_against > 0.2 * middle_cells:
        score = min(score, WITHOUT_MIDDLE + 1.5 * middle_support / middle_cells)
    return max(score, 0.0)
