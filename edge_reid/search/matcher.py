"""The one matcher behind `match`, `evaluate`, training and export: it ranks and decides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from edge_reid.features.photo import Photo
from edge_reid.model.codes import Codes, pack_signs
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import CONCAT, VOTE
from edge_reid.model.threshold import Threshold
from edge_reid.search.fusion import FusedTable
from edge_reid.search.index import BLOCK, PointIndex
from edge_reid.search.surfaces import Enrolled, Evidence, SurfaceSearch

DEFAULT_TOP = 5  # candidates
GLOBAL_NEIGHBOURS = 6  # proposed to the geometry check, for surfaces whose points recur poorly


@dataclass(frozen=True)
class Scored:
    owner: int  # the identity's number
    row: int  # of its best photo
    score: float


@dataclass(frozen=True)
class Decision:
    owner: int | None  # None for an unknown object
    candidates: tuple[Scored, ...]  # best first, one per identity
    evidence: Mapping[int, Evidence] = field(default_factory=dict)  # by row
    shortlist: tuple[int, ...] = ()  # rows that `local` found, best first
    verifying: float = 0.0  # the seconds that went into aligning and judging


class Matcher:
    """Enrolled photos are rows, numbered as they are added.

    Any number of threads may match at once; `add` and `remove` need the matcher to themselves.
    """

    def __init__(self, encoder: Encoder, threshold: Threshold, enrolled: Enrolled) -> None:
        self.encoder, self.threshold, self.enrolled = encoder, threshold, enrolled
        self.table = FusedTable(encoder) if encoder.bits else None
        self.index = PointIndex()
        self.rows = self.photos = 0  # with and without the removed ones
        self._owners, self._alive = np.zeros(0, np.int64), np.zeros(0, np.bool_)

    @property
    def owners(self) -> np.ndarray:
        return self._owners[: self.rows]

    @property
    def alive(self) -> np.ndarray:
        return self._alive[: self.rows]

    def add(self, codes: Codes, owner: int) -> int:
        row = self.rows
        if row == len(self._owners):
            spare = (0, row // 2 + 16)
            self._owners, self._alive = np.pad(self._owners, spare), np.pad(self._alive, spare)
        if self.table is not None:
            self.table.append(codes.joined[None])
        self._owners[row], self._alive[row] = owner, True
        self.rows, self.photos = row + 1, self.photos + 1
        if len(codes.offsets):
            self.index.add(row, codes.local, codes.offsets, self.alive)
        return row

    def remove(self, rows: np.ndarray) -> None:
        self._alive[rows] = False
        self.photos = int(self.alive.sum())
        if self.table is not None:
            self.table.hide(rows)

    def state(self) -> dict[str, np.ndarray]:
        """The arrays from which `restore` makes this matcher again, less removed photos."""
        self.index.repack(self.alive)
        joined = np.zeros((self.rows, 0), np.uint64) if self.table is None else self.table.codes()
        joined[~self.alive] = 0
        return {
            "owners": self.owners, "alive": self.alive, "joined": joined,
            "lists": self.index.lists, "entries": self.index.entries[: self.index.end + BLOCK],
        }  # fmt: skip

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Fill an empty matcher. Raises ValueError if the arrays do not fit together."""
        if not len(state["owners"]) == len(state["alive"]) == len(state["joined"]):
            raise ValueError("the arrays differ in length")
        self.index = PointIndex(state["lists"], state["entries"])
        self._owners, self._alive, self.rows = state["owners"], state["alive"], len(state["alive"])
        if self.table is not None:
            self.table.append(state["joined"])
        self.remove(np.flatnonzero(~self._alive))

    def match(
        self,
        photo: Photo,
        top: int = 1,
        threshold: float | None = None,
        any_rotation: bool = False,
        among: np.ndarray | None = None,
        pad: bool = True,
        neighbours: Callable[[np.ndarray, int], Sequence[int]] | None = None,
    ) -> Decision:
        """Decide who this is, as if only the rows marked in `among` were enrolled.

        With `pad`, identities that `local` found no likeness to fill the `top` candidates.
        `neighbours` stands in for the method of that name, to try other global members.
        """
        if not self.encoder.has_local:
            return self.match_code(self._code(photo), top, threshold, among)
        alive, default = self._visible(among)
        threshold = default if threshold is None else threshold
        wanted = max(top, 2)  # the runner-up can veto the best
        propose = neighbours or partial(self.neighbours, photo)

        # A lowered threshold must not end the search at the first poor fit.
        enough = max(threshold, default)
        search = SurfaceSearch(
            photo, self.encoder, self.index, self.enrolled, self.owners, alive, enough
        )
        search.run(any_rotation, lambda: propose(alive, GLOBAL_NEIGHBOURS))
        ranked = search.ranked()
        candidates = self._by_identity(ranked, wanted)
        owner = self._decide(candidates, threshold)
        if pad and len(candidates) < top:
            ranked += [(row, 0.0) for row in search.also_ran()]
            candidates = self._by_identity(ranked, top)
            if len(candidates) < top:
                ranked += [(row, 0.0) for row in propose(alive, top)]
                candidates = self._by_identity(ranked, top)
        shortlist = search.shortlist()
        return Decision(owner, candidates[:top], search.evidence, shortlist, search.verifying)

    def match_code(
        self,
        code: np.ndarray,
        top: int = 1,
        threshold: float | None = None,
        among: np.ndarray | None = None,
    ) -> Decision:
        """`match` by the global members alone, for a photo whose code is known."""
        alive, default = self._visible(among)
        threshold = default if threshold is None else threshold
        candidates = self._nearest(code, alive, max(top, 2), self.encoder.fusion)
        owner = self._decide(candidates, threshold)
        if owner is not None and self.encoder.fusion == VOTE:
            # The vote may rank far down a rival that scores as well.
            by_distance = self._decide(self._nearest(code, alive, 2, CONCAT), threshold)
            owner = owner if by_distance == owner else None
        return Decision(owner, candidates[:top])

    def distances(self, photo: Photo, among: np.ndarray) -> np.ndarray:
        """By row, how near the global members find those marked in `among`. None is negative."""
        if self.table is None:
            return np.zeros(self.rows)
        return self.table.order(self._code(photo), among)

    def neighbours(self, photo: Photo, alive: np.ndarray, wanted: int) -> list[int]:
        """The best row of each of the identities that the global members find nearest."""
        if self.table is None:
            return []
        nearest = self._nearest(self._code(photo), alive, wanted, self.encoder.fusion)
        return [found.row for found in nearest]

    def _code(self, photo: Photo) -> np.ndarray:
        return pack_signs(self.encoder.global_outputs(photo))

    def _visible(self, among: np.ndarray | None) -> tuple[np.ndarray, float]:
        """The rows to search, and the threshold for so many."""
        if among is None:
            return self.alive, self.threshold.at(self.photos)
        return (alive := among & self.alive), self.threshold.at(int(alive.sum()))

    def _nearest(
        self, code: np.ndarray, alive: np.ndarray, wanted: int, fusion: str
    ) -> tuple[Scored, ...]:
        assert self.table is not None
        k = 4 * wanted
        while True:
            rows, scores = self.table.nearest(code, k, alive, fusion)
            kept = alive[rows]
            ranked = zip(rows[kept].tolist(), scores[kept].tolist(), strict=True)
            candidates = self._by_identity(list(ranked), wanted)
            if len(candidates) == wanted or len(rows) < k:
                return candidates
            k *= 4

    def _by_identity(self, ranked: list[tuple[int, float]], most: int) -> tuple[Scored, ...]:
        best: dict[int, Scored] = {}
        for row, score in ranked:
            if len(best) == most:
                break
            if (owner := int(self._owners[row])) not in best:
                best[owner] = Scored(owner, row, score)
        return tuple(best.values())

    def _decide(self, candidates: tuple[Scored, ...], threshold: float) -> int | None:
        if not candidates or candidates[0].score < threshold:
            return None
        runner_up = candidates[1].score if len(candidates) > 1 else -1.0
        tied = runner_up >= self.threshold.rival * candidates[0].score
        return None if tied else candidates[0].owner
