"""The fixed part of a frame that a passing object fills."""

import re
from dataclasses import dataclass

import numpy as np

from edge_reid.errors import UsageError

LEAST_SIDE = 32  # pixels


@dataclass(frozen=True)
class Region:
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "Region":
        numbers = [part.strip() for part in text.split(",")]
        if len(numbers) != 4 or not all(re.fullmatch("[0-9]{1,6}", part) for part in numbers):
            raise UsageError(
                f"--roi is X,Y,W,H in whole pixels, such as 400,216,480,288, not {text[:60]!r}"
            )
        region = cls(*map(int, numbers))
        if min(region.width, region.height) < LEAST_SIDE:
            raise UsageError(f"--roi must be at least {LEAST_SIDE} pixels wide and high")
        return region

    def __str__(self) -> str:
        return f"{self.x},{self.y},{self.width},{self.height}"


def cut(frame: np.ndarray, region: Region | None) -> np.ndarray:
    """A view of the region; with none, the whole frame."""
    if region is None:
        return frame
    height, width = frame.shape[:2]
    right, bottom = region.x + region.width, region.y + region.height
    if right > width or bottom > height:
        raise UsageError(f"--roi {region} reaches outside the frame, which is {width} × {height}")
    return frame[region.y : bottom, region.x : right]
