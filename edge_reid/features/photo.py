"""A decoded photo, and the features that members share, each computed at most once."""

from collections.abc import Callable
from typing import Generic, TypeVar

import cv2
import numpy as np

from edge_reid import images
from edge_reid.features import graph, pairs, pixels, points, quantiles, surface, windows

Value = TypeVar("Value")

DENSE_GRAPH = 1000, 100  # spots and nodes: enough that most places have one in both photos


class once(Generic[Value]):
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

    @once
    def strip(self) -> np.ndarray:
        return images.resize(self.pixels, windows.WIDTH, windows.HEIGHT)

    @once
    def grey_strip(self) -> np.ndarray:
        return cv2.cvtColor(self.strip, cv2.COLOR_BGR2GRAY)

    @once
    def half_strip(self) -> np.ndarray:
        """The colour of each 2 × 2 patch."""
        return images.resize(self.strip, *pixels.HALF_STRIP)

    @once
    def window_maps(self) -> np.ndarray:
        return windows.window_maps(self.strip)

    @once
    def window_contrast(self) -> np.ndarray:
        return windows.contrast(self.window_maps)

    @once
    def column_quantiles(self) -> np.ndarray:
        return quantiles.column_quantiles(self.grey_strip)

    @once
    def quantile_contrast(self) -> np.ndarray:
        """The columns' quantiles in each band of rows, averaged to one value a window."""
        bands = quantiles.column_quantiles(self.grey_strip, windows.ROWS).reshape(-1, windows.WIDTH)
        maps = cv2.resize(bands, (windows.COLUMNS, len(bands)), interpolation=cv2.INTER_AREA)
        return windows.contrast(
            np.asarray(maps, np.float32).reshape(-1, windows.ROWS, windows.COLUMNS)
        )

    @once
    def relief(self) -> np.ndarray:
        return pixels.relief(self.grey_strip, pixels.HALF_STRIP)

    @once
    def spot_graph(self) -> np.ndarray:
        """A patch is anomalous by its distance from the photo's mean."""
        anomaly = pixels.standardised(cv2.cvtColor(self.half_strip, cv2.COLOR_BGR2GRAY))
        return graph.spot_graph(anomaly, self.half_strip)

    @once
    def relief_graph(self) -> np.ndarray:
        return graph.spot_graph(self.relief[0], self.half_strip, *DENSE_GRAPH)

    @once
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.pixels, cv2.COLOR_BGR2GRAY)

    @once
    def log(self) -> np.ndarray:
        return surface.log_image(self.grey)

    @once
    def patch_maps(self) -> points.PatchMaps:
        return points.patch_maps(self.log)

    @once
    def points(self) -> np.ndarray:
        return points.find_points(self.patch_maps)

    @once
    def offsets(self) -> np.ndarray:
        """The points, measured from the middle of the photo."""
        return self.points - np.array(self.log.shape[::-1], np.float32) / 2

    @once
    def canvas(self) -> np.ndarray:
        """The detail map as the judge sees it."""
        frame = pairs.canvas_frame(self.log.shape)
        return pairs.warp(surface.detail_map(self.log), frame, pairs.NO_BEND)

    @once
    def stored_copy(self) -> bytes:
        return images.stored_copy(self.pixels)
