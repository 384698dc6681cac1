"""What the region looks like with nothing in it, and which cells of a frame differ from that."""

from collections.abc import Sequence

import cv2
import numpy as np

# A sketch is fine enough for two blocks of one kind to differ, and averages most noise away.
COLUMNS, ROWS, CELL = 24, 16, 4
MIDDLE = np.s_[6:10, 10:14]  # a sixth of the width: any wider gap parts two objects
EMPTY = 0.1  # the share of cells that may differ with nothing there
# A cell differs once it is beyond the sum of these, and beyond what it usually differs by.
LEAST_LEVELS, LEAST_SHARE = 1.5, 0.04  # grey levels of noise, and a share for flickering light
USUAL_TIMES = 2.0  # a moving belt's cells stay within this
FOLLOWS = 0.05  # how far each empty frame moves the backdrop, so that it keeps up with daylight
SAME_PATTERN = 0.8  # a correlation of fine detail, which light hardly changes
SHIFTED_PATTERN = 0.6  # lower, since a shift by part of a pixel changes the detail


def sketch_of(crop: np.ndarray) -> np.ndarray:
    """BGR uint8[H, W, 3] as float32[ROWS * CELL, COLUMNS * CELL, 3]."""
    size = (COLUMNS * CELL, ROWS * CELL)
    # In two steps, since only whole ratios are quick to average.
    large = cv2.resize(crop, (4 * size[0], 4 * size[1]), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(large, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _cells(sketch: np.ndarray) -> np.ndarray:
    blue, green, red = cv2.split(cv2.resize(sketch, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA))
    return np.maximum(np.maximum(blue, green), red)


def _detail(sketch: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(sketch, cv2.COLOR_BGR2GRAY)
    return grey - cv2.blur(grey, (3, 3))


class Backdrop:
    def __init__(self, sketches: Sequence[np.ndarray]) -> None:
        """From one sketch of a still scene, or many of a moving belt that is mostly empty."""
        self._scene = sketches[0].copy()
        self._usual = np.zeros((ROWS, COLUMNS), np.float32)
        if len(sketches) > 1:
            self._scene = np.median(sketches, axis=0).astype(np.float32)
            self._usual = np.median([self._distance(each) for each in sketches], axis=0)
        self._set_tolerance()

    def differing(self, sketch: np.ndarray) -> np.ndarray:
        """bool[ROWS, COLUMNS]"""
        return self._distance(sketch) > self._tolerance

    def has_changed(self, sketch: np.ndarray) -> bool:
        """Beyond flicker, and the trembling of a conveyor."""
        cells = self.differing(sketch)
        return bool(cells.mean() > EMPTY) and not self.is_relit(sketch, cells)

    def follow(self, sketch: np.ndarray) -> None:
        """Learn from a frame that is empty."""
        self._usual += FOLLOWS * (self._distance(sketch) - self._usual)
        cv2.accumulateWeighted(sketch, self._scene, FOLLOWS)
        self._set_tolerance()

    def is_relit(self, sketch: np.ndarray, cells: np.ndarray) -> bool:
        """Whether these cells show the same scene in other light, or at another exposure."""
        where = cells.repeat(CELL, 0).repeat(CELL, 1)
        ours, theirs = _detail(self._scene)[where], _detail(sketch)[where]
        return bool(ours @ theirs > SAME_PATTERN * np.sqrt((ours @ ours) * (theirs @ theirs)))

    def is_shifted(self, sketch: np.ndarray) -> bool:
        """Whether this is the same scene, moved by up to a quarter of the region."""
        height, width = sketch.shape[:2]
        middle = _detail(sketch)[height // 4 : -height // 4, width // 4 : -width // 4]
        likeness = cv2.matchTemplate(_detail(self._scene), middle, cv2.TM_CCOEFF_NORMED)
        return bool(middle.std() > 0 and likeness.max() > SHIFTED_PATTERN)

    def _distance(self, sketch: np.ndarray) -> np.ndarray:
        return _cells(cv2.absdiff(sketch, self._scene))

    def _set_tolerance(self) -> None:
        floor = LEAST_LEVELS + LEAST_SHARE * _cells(self._scene)
        self._tolerance = np.maximum(floor, USUAL_TIMES * self._usual)
