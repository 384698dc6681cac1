"""A photo and an encoder that note where the time goes."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import numpy as np

from edge_reid import images
from edge_reid.features.photo import Photo, once
from edge_reid.model.encoder import Encoder
from edge_reid.model.members import LOCAL

Step = tuple[str, str]  # a stage, and which piece of its work this is
Value = TypeVar("Value")

STAGES = ("decode", "features", "net", "search", "verify")
DECODE = ("decode", "")


class TimedPhoto(Photo):
    def __init__(self, source: images.Source) -> None:
        self.spent: dict[Step, float] = defaultdict(float)  # seconds
        self._inner = 0.0
        self.time(DECODE, lambda: Photo.__init__(self, source))

    def time(self, step: Step, work: Callable[[], Value]) -> Value:
        """Steps within `work` are charged to themselves alone."""
        outer, self._inner, start = self._inner, 0.0, time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
        self.spent[step] += seconds - self._inner
        self._inner = outer + seconds
        return result


def _timed(compute: Callable[[Photo], Value]) -> once[Value]:
    @wraps(compute)
    def timed(photo: Photo) -> Value:
        assert isinstance(photo, TimedPhoto)
        return photo.time(("features", compute.__name__), lambda: compute(photo))

    return once(timed)


for name, feature in vars(Photo).items():
    if isinstance(feature, once) and name != "canvas":  # which is part of verifying
        setattr(TimedPhoto, name, _timed(feature.compute))


class TimedEncoder(Encoder):
    def local_outputs(
        self, photo: Photo, count: int, frame: np.ndarray | None = None
    ) -> np.ndarray:
        if not isinstance(photo, TimedPhoto):
            return super().local_outputs(photo, count, frame)
        return photo.time(("net", LOCAL), lambda: Encoder.local_outputs(self, photo, count, frame))
