"""Rank-1 of every subset, as `evaluate` ranks, from one encoding of each photo."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from edge_reid.data.reading import Unreadable, each_readable
from edge_reid.data.samples import Sample
from edge_reid.errors import DatasetError
from edge_reid.evaluate.protocol import Trial
from edge_reid.evaluate.scoring import NO_MATCHES, Examiner, led_by
from edge_reid.evaluate.scratch import ScratchGallery
from edge_reid.evaluate.seen import report_copies
from edge_reid.features.photo import Photo
from edge_reid.model.codes import pack_signs
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import VOTE
from edge_reid.model.members import Member
from edge_reid.search.fusion import FusedTable, fuse
from edge_reid.search.matcher import GLOBAL_NEIGHBOURS


def rank1_of(
    subsets: Sequence[Encoder],
    gallery: ScratchGallery,
    trial: Trial,
    unreadable: Unreadable,
    say: Callable[[str], None],
) -> list[float]:
    """`gallery` holds the trial's, with every member's code joined. No subset has a fusion net."""
    ranker = _Ranker(subsets, gallery)
    asked = each_readable(ranker.hits, trial.queries, "matching", unreadable)
    hits, queries = np.zeros(len(subsets)), 0
    for _, found in asked:
        if found is not None:
            hits, queries = hits + found, queries + 1
    if not queries:
        raise DatasetError(NO_MATCHES)
    report_copies(sorted(ranker.copies), say)
    return (hits / queries).tolist()


def _parts(member: Member) -> list[Member]:
    """Its code in pieces whose distances add up."""
    return [member.keeping([head]) for head in member.heads] or [member]


class _Ranker:
    def __init__(self, subsets: Sequence[Encoder], gallery: ScratchGallery) -> None:
        self.subsets, self.gallery, self.matcher = subsets, gallery, gallery.matcher
        self.examiner, self.encoder = Examiner(gallery, frozenset()), gallery.matcher.encoder
        self.copies: list[Path] = []
        parts = [part for member in self.encoder.global_members for part in _parts(member)]
        self.places = {(part.name, part.heads): at for at, part in enumerate(parts)}
        if self.matcher.table is not None:  # the vote keeps a table for each member
            self.table = FusedTable(Encoder(parts, {}, VOTE))
            self.table.append(self.matcher.table.codes())
        self.rows = {
            member: [self.places[part.name, part.heads] for part in _parts(member)]
            for subset in subsets
            for member in subset.global_members
        }

    def hits(self, sample: Sample) -> list[bool] | None:
        """By subset, whether a true match comes first. None if there is no true match."""
        photo, (own, ignored) = Photo(sample.path), self.examiner.masks(sample)
        true, false, among = own & ~ignored, ~own & ~ignored, self.gallery.accepted & ~ignored
        if not true.any():
            return None
        if self.examiner.is_copy(photo, ignored):
            self.copies.append(sample.path)
        if self.places:
            apart = self.table.apart(pack_signs(self.encoder.global_outputs(photo)))[:, ~ignored]

        @cache
        def order(fusion: str, members: tuple[Member, ...]) -> np.ndarray:
            found = np.where(ignored, np.inf, 0)
            if members:
                rows = np.stack([apart[self.rows[member]].sum(axis=0) for member in members])
                found[~ignored] = fuse(fusion, rows, [member.weight for member in members])
            return found

        @cache
        def search(proposed: tuple[int, ...]) -> tuple[Sequence[int], bool]:
            """The shortlist of `local`, and whether it asked the global members."""
            asked = []

            def neighbours(alive: np.ndarray, wanted: int) -> Sequence[int]:
                asked.append(wanted)
                return proposed

            found = self.matcher.match(photo, among=among, pad=False, neighbours=neighbours)
            return found.shortlist, bool(asked)

        def hit(subset: Encoder) -> bool:
            distances = order(subset.fusion, subset.global_members)
            if subset.has_local:
                shortlist, asked = search(())
                if asked and subset.global_members:
                    shortlist = search(self._proposed(distances, true & among, false & among))[0]
                distances = led_by(shortlist, distances, self.examiner.originals)
            return bool(distances[true].min() < distances[false].min(initial=np.inf))

        return list(map(hit, self.subsets))

    def _proposed(
        self, distances: np.ndarray, true: np.ndarray, false: np.ndarray
    ) -> tuple[int, ...]:
        """The true match, if it is among those that the global members would propose.

        Their wrong proposals are refuted, so subsets that differ only in those share one search.
        """
        if not true.any():
            return ()
        nearest = int(np.flatnonzero(true)[distances[true].argmin()])
        ahead = np.unique(self.matcher.owners[false & (distances < distances[nearest])])
        return (nearest,) if len(ahead) < GLOBAL_NEIGHBOURS else ()
