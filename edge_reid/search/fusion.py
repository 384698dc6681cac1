"""Search by the global members' codes, under any fusion."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import VOTE, WEIGHTED
from edge_reid.search.hamming import CodeTable
from edge_reid.search.sieve import SIFTED_BITS, Sieve


def likeness(distances: np.ndarray, bits: int) -> np.ndarray:
    """The global members' score: 1 for equal codes, and about 0 for unrelated ones."""
    return np.maximum(1 - 2 * distances / bits, 0)


def fuse(fusion: str, distances: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """Each member's distances to n photos, [members, n] -> [n], in which lower is nearer.

    Distances are those that add up when codes are joined: Hamming, or squared Euclidean.
    """
    total = np.asarray(weights, np.float64) @ distances
    if fusion != VOTE:
        return total
    ranks = np.sort([_ranks(member) for member in distances], axis=0)
    twice_median = ranks[(len(ranks) - 1) // 2] + ranks[len(ranks) // 2]
    return twice_median + total / (total.max(initial=0) + 1)  # the distance breaks ties


def _ranks(distances: np.ndarray) -> np.ndarray:
    """For each photo, how many are at least as near."""
    if distances.dtype.kind == "f":
        return np.searchsorted(np.sort(distances), distances, side="right")
    return np.bincount(distances).cumsum()[distances]


class FusedTable:
    """The enrolled codes: in one table, or in one for each member where the fusion needs that."""

    def __init__(self, encoder: Encoder) -> None:
        self.fusion, self.bits = encoder.fusion, encoder.bits
        parts = [(encoder.bits, 1.0)]
        if self.fusion in (*WEIGHTED, VOTE):
            parts = [(member.bits, member.weight) for member in encoder.global_members]
        # So scaled, a weighted distance has the range of a plain one.
        scale = self.bits / sum(bits * weight for bits, weight in parts)
        self.weights = [weight * scale for _, weight in parts]
        # A cnn's heads all describe the whole object, so a few of their bits find a shortlist.
        sifted = len(parts) == 1 and self.bits >= SIFTED_BITS and encoder.has_heads
        kind = Sieve if sifted else CodeTable
        ends = accumulate((bits // 64 for bits, _ in parts), initial=0)
        self._parts = [(slice(a, b), kind(b - a)) for a, b in pairwise(ends)]

    def append(self, codes: np.ndarray) -> None:
        if codes.shape[1:] != (self.bits // 64,):
            raise ValueError(f"codes must be [n, {self.bits // 64}], not {list(codes.shape)}")
        for words, table in self._parts:
            table.append(codes[:, words])

    def hide(self, rows: np.ndarray) -> None:
        for _, table in self._parts:
            table.hide(rows)

    def codes(self) -> np.ndarray:
        parts = [table.codes() for _, table in self._parts]
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def distances(self, code: np.ndarray) -> np.ndarray:
        """The weighted Hamming distance to every row, from which its score comes."""
        return np.dot(self.weights, self.apart(code))

    def order(self, code: np.ndarray, among: np.ndarray) -> np.ndarray:
        """By row, lower is nearer, as if only those marked in `among` were enrolled."""
        order = np.full(len(among), np.inf)
        order[among] = fuse(self.fusion, self.apart(code)[:, among], self.weights)
        return order

    def nearest(
        self, code: np.ndarray, k: int, among: np.ndarray, fusion: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nearest k rows or fewer under `fusion`, and their scores, which never rise.

        Rows that `among` does not mark may be among them.
        """
        if len(self._parts) == 1:
            (distances,), (rows,) = self._parts[0][1].nearest(code[None], k)
            return rows, likeness(distances, self.bits)
        apart, rows = self.apart(code), np.arange(len(among))
        if not among.all():  # a rank depends on who else is there
            apart, rows = apart.compress(among, axis=1), rows[among]
        order = fuse(fusion, apart, self.weights)
        best = np.argpartition(order, k)[:k] if k < len(order) else np.arange(len(order))
        best = best[np.lexsort((best, order[best]))]
        scores = likeness(np.dot(self.weights, apart[:, best]), self.bits)
        return rows[best], np.minimum.accumulate(scores)

    def apart(self, code: np.ndarray) -> np.ndarray:
        """The distances to every row in each table."""
        return np.stack([table.distances(code[words]) for words, table in self._parts])
