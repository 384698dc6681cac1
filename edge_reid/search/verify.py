"""Is this the same surface? Align the textures, ask the judge, and discount repeats."""

import math

import cv2
import numpy as np

from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.features.surface import detail_map, log_image, scaling, working_size
from edge_reid.model.runtime import Net
from edge_reid.search.align import align
from edge_reid.search.verdict import is_still, verdict

CELLS = pairs.CELL_MIDDLES

MOST_SHRUNK = 1.6  # leaves even the narrowest working size two blocks to measure

WORTH_A_CONTROL = 0.2  # the score from which an agreement is checked for repeats,
# if the query correlates with its own best repeat by more than this, plus so much of the score.
# A brand reaches 0.16, and a pattern needs about 0.18 to earn a score of 0.5.
FAINT_REPEAT, REPEAT_PER_SCORE = 0.1, 0.11
# A pattern that hardly shows in the query earns less than this. Below it, the enrolled photo is
# checked too, in which the pattern may be plain.
BEYOND_FAINT_PATTERN = 0.7
REPEAT_QUANTILE = 0.8  # of the cells; a high one, since perspective lets a repeat slip elsewhere
SHORTEST_REPEAT = 9  # pixels; nearer than this a texture resembles itself anyway


def compare(
    photo: Photo, enrolled: np.ndarray, pose: np.ndarray, judge: Net
) -> tuple[float, np.ndarray]:
    """A score from 0 to 1, and the judge's log-odds per cell, NaN outside the overlap.

    `enrolled` is a grey photo, and `pose` maps the query onto it, both at the working size.
    """
    drawn, _, bend = align(photo.canvas, *_at_query_scale(enrolled, pose, photo.log.shape))
    odds = _ask(judge, photo.canvas, drawn)
    still = is_still(pose, *photo.log.shape)
    score = verdict(odds, photo.canvas, drawn, bend, still)
    discount = 0.0
    for canvas, below in ((photo.canvas, math.inf), (drawn, BEYOND_FAINT_PATTERN)):
        if WORTH_A_CONTROL <= score < below:
            shift, correlation = _best_repeat(canvas)
            if correlation > FAINT_REPEAT + REPEAT_PER_SCORE * score:
                discount = max(discount, _self_agreement(canvas, shift, judge))
                score = verdict(odds - discount, photo.canvas, drawn, bend, still)
    return score, odds - discount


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
    """The shift at which a photo resembles itself most, and the correlation there."""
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
    """The log-odds that a photo earns against a shifted copy of itself.

    A regular pattern earns as much against any object that carries it.
    """
    moved = np.array([[1.0, 0, shift[0]], [0, 1, shift[1]]])
    shifted = cv2.warpAffine(canvas, moved, canvas.shape[::-1])
    odds = _ask(judge, canvas, shifted)
    odds = np.sort(odds[~np.isnan(odds)])
    return max(float(odds[int(REPEAT_QUANTILE * len(odds))]), 0.0) if len(odds) else 0.0
