"""Random pairs and triplets of photos, by their numbers."""

import numpy as np
from numpy.typing import NDArray

from edge_reid.errors import DatasetError

Numbers = NDArray[np.integer]


class Partners:
    def __init__(self, labels: Numbers, rng: np.random.Generator) -> None:
        self._photos, self._rng = np.argsort(labels, kind="stable"), rng
        ordered = labels[self._photos]
        self._starts = np.searchsorted(ordered, ordered, side="left")
        self._counts = np.searchsorted(ordered, ordered, side="right") - self._starts

    def draw(self, count: int) -> tuple[Numbers, Numbers]:
        """Photos, and for each another of its identity, or itself where it is the only one."""
        first = self._rng.integers(len(self._photos), size=count)
        starts, counts = self._starts[first], self._counts[first]
        onwards = self._rng.integers(1, np.maximum(counts, 2))
        return self._photos[first], self._photos[starts + (first - starts + onwards) % counts]


def draw_triplets(labels: Numbers, count: int, rng: np.random.Generator) -> Numbers:
    """[count, 3]: two photos of one identity and one of another."""
    photos = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[photos], return_index=True, return_counts=True)
    if len(counts) < 2 or counts.max() < 2:
        raise DatasetError("triplets need at least two identities, and two photos of one of them")
    own = rng.choice(np.flatnonzero(counts > 1), count)
    other = (own + rng.integers(1, len(counts), count)) % len(counts)
    anchor = rng.integers(counts[own])
    positive = (anchor + rng.integers(1, counts[own])) % counts[own]
    negative = rng.integers(counts[other])
    return photos[
        starts[np.stack([own, own, other], 1)] + np.stack([anchor, positive, negative], 1)
    ]
