"""A decoded photo, and the features that members share, each computed at most once."""

from collections.abc import Callable
from typing import Generic, TypeVar

import cv2
import numpy as np

from edge_reid import images
from edge_reid.features import pairs, points, surface, windows

Value = TypeVar("Value")


class _once(Generic[Value]):
    """functools.cached_property, less the lock that makes threads take turns before Python 3.12."""

    def __init__(self, compute: Callable[["Photo"], Value]) -> None:
        self.compute = compute

    def __get__(self, photo: "Photo", owner: type) -> Value:
        value = photo.__dict__[self.compute.__name__] = self.compute(photo)
        return value


class Photo:
    def __init__(self, source: images.Source) -> None:
        self.pixels = images.load(source)
        self.outputs: dict[object, np.ndarray] = {}  # what each net has made of it so far

    @_once
    def window_maps(self) -> np.ndarray:
        return windows.window_maps(images.resize(self.pixels, windows.WIDTH, windows.HEIGHT))

    @_once
    def window_contrast(self) -> np.ndarray:
        return windows.contrast(self.window_maps)

    @_once
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.pixels, cv2.COLOR_BGR2GRAY)

    @_once
    def log(self) -> np.ndarray:
        return surface.log_image(self.grey)

    @_once
    def patch_maps(self) -> points.PatchMaps:
        return points.patch_maps(self.log)

    @_once
    def points(self) -> np.ndarray:
        return points.find_points(self.patch_maps)

    @_once
    def offsets(self) -> np.ndarray:
        """The points, measured from the middle of the photo."""
        return self.points - np.array(self.log.shape[::-1], np.float32) / 2

    @_once
    def canvas(self) -> np.ndarray:
        """The detail map as the judge sees it."""
        frame = pairs.canvas_frame(self.log.shape)
        return pairs.warp(surface.detail_map(self.log), frame, pairs.NO_BEND)

    @_once
    def stored_copy(self) -> bytes:
        return images.stored_copy(self.pixels)
