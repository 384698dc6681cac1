"""One query's search with the `local` member: vote, check the geometry, verify, stop early."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from edge_reid import images
from edge_reid.features.photo import Photo
from edge_reid.features.points import patch_frame
from edge_reid.model.codes import Codes
from edge_reid.model.encoder import Encoder
from edge_reid.model.members import JUDGE
from edge_reid.search.geometry import agreeing_points, in_pixels
from edge_reid.search.index import PointIndex
from edge_reid.search.verify import compare
from edge_reid.search.voting import Poll, poll


class Enrolled(Protocol):
    """Where the enrolled photos' bulky parts are kept."""

    def codes(self, row: int) -> Codes: ...

    def stored_copy(self, row: int) -> bytes: ...


@dataclass(frozen=True)
class Look:
    """One pass over the index."""

    points: int  # how many of the query's strongest
    probes: int  # lists read for each
    reach: float  # pixels between a point and its partner, once roll and scale are undone
    shortlist: int  # photos whose geometry is checked
    least_votes: float  # that they must have
    roll: float = 0.0  # degrees
    width: float = 1.0  # of the object in the query, against the enrolled photo
    height: float = 1.0

    @property
    def is_upright(self) -> bool:
        return (self.roll, self.width, self.height) == (0, 1, 1)

    @cached_property
    def frame(self) -> np.ndarray:
        return patch_frame(math.radians(self.roll), self.width, self.height)

    @cached_property
    def undo(self) -> np.ndarray:
        return np.linalg.inv(self.frame)

    def differs_from(self, *others: "Look") -> bool:
        return all(np.abs(self.frame - other.frame).max() > NEW_POSE for other in others)


GLANCE = Look(points=48, probes=8, reach=50, shortlist=1, least_votes=1.5)  # settles most queries
STUDY = Look(points=304, probes=12, reach=85, shortlist=4, least_votes=0)
# On grains few codes recur, and they stand out only if the photos are cropped alike.
SQUINT = replace(STUDY, probes=64, reach=28, shortlist=10)
# A wrong photo seldom has this strength without a shared mark, which crowds the index's lists and
# blinds the global members.
MARKED = 3.0
# The net bridges 8° and 12% of scale; these looks cover the rest of the envelope.
_ASIDE = Look(points=144, probes=10, reach=85, shortlist=2, least_votes=0.5)
CORNERS = [(roll, scale, scale) for roll in (-9.0, 9.0) for scale in (0.78, 1.26)]
# Once a shared mark has told the roll, those looks are better spent on how the crop is stretched.
STRETCHES = ((0.76, 0.76), (1.25, 1.25), (0.8, 1.1), (1.15, 0.8))
# From so many photos on, the index's key is long, and a code's partner is often in a list unread.
LARGE_GALLERY = 20_000
DEEP, _ASIDE_DEEP = replace(STUDY, probes=64), replace(_ASIDE, points=224, probes=16, shortlist=4)
TURNS = tuple(
    replace(_ASIDE, roll=roll, width=scale, height=scale)
    for scale in (1.0, 0.85, 1.17)
    for roll in sorted(range(-165, 181, 15), key=lambda roll: (roll % 90 > 0, abs(roll)))
    if roll
)
HINTED = replace(STUDY, points=224, shortlist=3, least_votes=0.5)
HINT, NEW_POSE = 2.0, 0.1  # the strength that makes a pose worth a look, and how new it must be
# The photos that fit best are those posed most like the query, so they understate its pose.
OVERSHOOT_ROLL, OVERSHOOT_SCALE = 1.25, 1.7
GLOBAL_REACH = 22  # the global members find only photos that are cropped alike

CONVINCING = 6.0  # strength at which a photo is verified at once, in the hope of stopping
CONVINCING_RISE, RISES_FROM = 2.0, 5000  # for each tenfold of so many photos, as luck on marks does
FAINT = 1.5  # strength below which it is never verified
STANDS_OUT = 1.3  # times the third strongest: such a photo is verified when every look has failed
RIVAL_VOTES = 0.2  # share of the leader's votes or strength from which a photo may be its twin
STRONG_VOTES = 2.5  # more than chance gives a photo
MORE_IF_STRONG, PHOTOS_AN_IDENTITY = 3, 2
MOST_VERIFIED = 12  # bounds the time of a query that resembles everything


@dataclass(frozen=True)
class Evidence:
    """What is known for and against one enrolled photo. Points are at the working size."""

    row: int
    strength: float  # the agreeing points, each weighted by its rarity
    pose: np.ndarray  # 3×3, from the query to the enrolled photo
    here: np.ndarray  # float32[n, 2]: the agreeing points in the query
    there: np.ndarray  # and in the enrolled photo
    score: float | None = None  # None until verified
    odds: np.ndarray | None = None  # the judge's, per cell of the query's canvas


@dataclass(frozen=True)
class _View:
    """The query's codes under one look."""

    look: Look
    offsets: np.ndarray  # of the points from the photo's middle, with the look's pose undone
    poll: Poll


class SurfaceSearch:
    def __init__(
        self,
        photo: Photo,
        encoder: Encoder,
        index: PointIndex,
        enrolled: Enrolled,
        owners: np.ndarray,
        alive: np.ndarray,
        threshold: float,
    ) -> None:
        self.photo, self.encoder, self.index, self.enrolled = photo, encoder, index, enrolled
        self.owners, self.alive, self.threshold = owners, alive, threshold
        self.evidence: dict[int, Evidence] = {}
        self.codes: dict[int, Codes] = {}  # looks often propose the same photos
        self.votes: dict[int, float] = {}
        self.found: set[int] = set()  # the identities that have passed
        self.leaders: list[tuple[int, float]] = []
        self.verified, self.verifying = 0, 0.0  # photos, and the seconds that they took

    def run(self, any_rotation: bool, global_neighbours: Callable[[], Iterable[int]]) -> None:
        """Look until an identity passes, or nothing is left to try."""
        if not len(self.photo.points):
            return
        convincing = CONVINCING + CONVINCING_RISE * math.log10(max(len(self.alive) / RISES_FROM, 1))
        for look in self._looks(any_rotation):
            view = self._vote(look)
            self._check_leaders(view)
            self._verify(convincing, MOST_VERIFIED)
            if look is STUDY and not self.found and not self._meets_mark():
                for row in global_neighbours():
                    self._check(view, row, GLOBAL_REACH)
                self._verify(convincing, MOST_VERIFIED)
            if self.found:
                break
        else:
            strengths = sorted(item.strength for item in self.evidence.values())
            usual = strengths[-3] if len(strengths) > 2 else 0
            self._verify(max(FAINT, STANDS_OUT * usual), most=1)
        if self.found:  # a twin must get its hearing, however weak its points
            self._verify(FAINT, MOST_VERIFIED, share_of_best=RIVAL_VOTES)

    def _looks(self, any_rotation: bool) -> Iterator[Look]:
        yield from (GLANCE, STUDY)
        if not self._meets_mark():
            yield SQUINT
        hint = self._hint()
        if hint is not None and hint.differs_from(STUDY):
            yield hint
        large = len(self.alive) >= LARGE_GALLERY
        if large:
            yield DEEP
        aside = _ASIDE_DEEP if large else _ASIDE
        poses = CORNERS if hint is None else [(hint.roll, *stretch) for stretch in STRETCHES]
        yield from (replace(aside, roll=r, width=w, height=h) for r, w, h in poses)
        later = self._hint()
        if later is not None and later.differs_from(STUDY, hint or STUDY):
            yield later
        yield from TURNS if any_rotation else ()

    def _meets_mark(self) -> bool:
        return any(item.strength >= MARKED for item in self.evidence.values())

    def _hint(self) -> Look | None:
        """A look at the pose that the best photos so far suggest.

        Even the wrong photos tell the pose, when they share a mark with the query.
        """
        best = sorted(self.evidence.values(), key=lambda item: -item.strength)[:3]
        poses = [
            item.pose[:2, :2] for item in best if item.strength > max(HINT, 0.7 * best[0].strength)
        ]
        if not poses:
            return None
        (a, b), (c, d) = np.linalg.inv(sum(poses) / len(poses)).tolist()
        roll = OVERSHOOT_ROLL * math.degrees(math.atan2(c - b, a + d))
        width, height = math.hypot(a, c) ** OVERSHOOT_SCALE, math.hypot(b, d) ** OVERSHOOT_SCALE
        return replace(HINTED, roll=roll, width=width, height=height)

    def ranked(self) -> list[tuple[int, float]]:
        """Every photo examined, with its score, best first; an unverified one scores 0."""
        items = sorted(
            self.evidence.values(), key=lambda item: (-(item.score or 0), -item.strength)
        )
        return [(item.row, item.score or 0.0) for item in items]

    def also_ran(self) -> list[int]:
        """The photos with most votes in the last look, examined or not."""
        return [row for row, _ in self.leaders]

    def shortlist(self) -> tuple[int, ...]:
        """The photos with real evidence for them, best first."""
        scored = [row for row, score in self.ranked() if score > 0]
        voted = sorted(self.votes, key=lambda row: -self.votes[row])
        return tuple(dict.fromkeys(scored + voted))

    def _vote(self, look: Look) -> _View:
        frame = None if look.is_upright else look.frame
        outputs = self.encoder.local_outputs(self.photo, look.points, frame)
        offsets = self.photo.offsets[: look.points] @ look.undo.T
        result = poll(
            self.index, outputs, offsets, look.reach, look.probes, self.alive, self.owners
        )
        self.leaders = result.leaders
        for row, votes in result.leaders:
            if votes < STRONG_VOTES:
                break
            self.votes[row] = max(votes, self.votes.get(row, 0.0))
        return _View(look, offsets, result)

    def _check_leaders(self, view: _View) -> None:
        """Check the best-voted photos, but not many of one identity, nor any far behind."""
        look, owners = view.look, list[int]()
        for row, votes in view.poll.leaders:
            strong = votes >= STRONG_VOTES
            if votes < max(look.least_votes, RIVAL_VOTES * view.poll.leaders[0][1]):
                break
            if len(owners) >= look.shortlist + (MORE_IF_STRONG if strong else 0):
                break
            owner = int(self.owners[row])
            if owners.count(owner) < (1 if look is GLANCE else PHOTOS_AN_IDENTITY):
                owners.append(owner)
                self._check(view, row, look.reach)

    def _check(self, view: _View, row: int, reach: float) -> None:
        if (codes := self.codes.get(row)) is None:
            codes = self.codes[row] = self.enrolled.codes(row)
        strength, pose, pairs = agreeing_points(
            view.poll.packed,
            view.offsets,
            view.poll.chance,
            codes.local,
            codes.offsets,
            float(reach),
        )
        if strength < FAINT:
            return
        known = self.evidence.get(row)
        # A photo that failed is tried again only on a much better pose.
        if known is None or strength > known.strength * (1 if known.score is None else 1.4):
            placed = in_pixels(
                pose, pairs, view.look.undo, self.photo.points, self.photo.log.shape, codes.offsets,
                codes.shape,
            )  # fmt: skip
            self.evidence[row] = Evidence(row, strength, *placed)

    def _verify(self, least: float, most: int, share_of_best: float = 0.0) -> None:
        ranked = sorted(self.evidence.values(), key=lambda item: -item.strength)
        least = max(least, share_of_best * ranked[0].strength if ranked else 0)
        most = min(self.verified + most, MOST_VERIFIED)
        for item in ranked:
            owner = int(self.owners[item.row])
            if item.strength < least or self.verified >= most or len(self.found) > 1:
                break
            if item.score is not None or owner in self.found:
                continue
            start = time.perf_counter()
            grey = images.decode_grey(self.enrolled.stored_copy(item.row))
            score, odds = compare(self.photo, grey, item.pose, self.encoder.nets[JUDGE])
            self.evidence[item.row] = replace(item, score=score, odds=odds)
            self.verified += 1
            self.verifying += time.perf_counter() - start
            if score >= self.threshold:
                self.found.add(owner)
                least = max(least, RIVAL_VOTES * item.strength)
