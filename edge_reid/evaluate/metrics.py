"""Ranking metrics, from one query's distances at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ranking:
    """How one query's true matches were placed. Ranks count from 1."""

    first: int
    average_precision: float  # not interpolated
    inverse_penalty: float  # true matches over the rank of the last


def rank(distances: np.ndarray, true: np.ndarray, false: np.ndarray) -> Ranking | None:
    """Place the photos marked `true` among those marked `false`; None if none is true.

    A false photo at the same distance goes first, so a tie never favours the right answer.
    """
    own = np.sort(distances[true])
    if not len(own):
        return None
    passed = np.searchsorted(own, distances[false], side="left")  # true photos before each false
    places = np.arange(1, len(own) + 1)
    ranks = places + np.bincount(passed, minlength=len(own) + 1)[:-1].cumsum()
    return Ranking(int(ranks[0]), float(np.mean(places / ranks)), len(own) / int(ranks[-1]))


def rank_k(rankings: Sequence[Ranking], k: int) -> float:
    return float(np.mean([ranking.first <= k for ranking in rankings]))
