"""The score from which a match gets a name."""

import math
from dataclasses import dataclass

SMALLEST_GALLERY = 100  # a smaller one earns no lower threshold


@dataclass(frozen=True)
class Threshold:
    """A stranger has more chances to resemble something in a larger gallery, so the bar rises."""

    base: float  # the threshold for up to SMALLEST_GALLERY photos
    growth: float  # added to its square for every factor of e beyond that
    rival: float  # a runner-up with this share of the best score makes the answer unknown

    def at(self, photos: int) -> float:
        beyond = math.log(max(photos / SMALLEST_GALLERY, 1))
        return min(math.sqrt(self.base**2 + self.growth * beyond), 1.0)
