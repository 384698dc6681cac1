"""Is this the same surface? Align the textures, ask the judge, and sum up its verdicts."""

import numpy as np

from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.features.surface import detail_map, log_image
from edge_reid.jit import kernel
from edge_reid.model.runtime import Net
from edge_reid.search.align import HOPELESS, align

CELLS = pairs.CELL_MIDDLES


def compare(
    photo: Photo, enrolled: np.ndarray, pose: np.ndarray, judge: Net
) -> tuple[float, np.ndarray | None]:
    """A score from 0 to 1, and the judge's log-odds per cell, NaN outside the overlap.

    `enrolled` is a grey photo, and `pose` maps the query onto it, both at the working size.
    """
    detail = detail_map(log_image(enrolled))
    drawn, share = align(photo.canvas, detail, pose @ pairs.canvas_frame(photo.log.shape))
    if share < HOPELESS:
        return 0.0, None
    odds = judge(pairs.pair_maps(photo.canvas, drawn)[None])[0, 0]
    odds = np.where(drawn[CELLS, CELLS] != 0, odds, np.float32("nan"))
    return score(odds), odds


def score(odds):
    return float(max(0, np.nanmean(np.tanh(odds / 2))))
