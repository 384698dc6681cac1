"""Run a trial, and sum it up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_reid.data.samples import Sample
from edge_reid.errors import DatasetError, PhotoError
from edge_reid.evaluate.metrics import Ranking, rank, rank_k
from edge_reid.evaluate.protocol import Trial
from edge_reid.evaluate.scratch import ScratchGallery, Unreadable, stop
from edge_reid.features.photo import Photo
from edge_reid.model.encoder import Encoder
from edge_reid.model.threshold import Threshold
from edge_reid.parallel import in_order
from edge_reid.progress import progress

# The photo with which the query at this position of a trial asks.
Camera = Callable[[int, Sample], Photo]


@dataclass(frozen=True)
class Scores:
    """Rates run from 0 to 1."""

    rank1: float
    rank5: float
    rank10: float
    map: float
    minp: float
    identified: float  # of the queries of enrolled objects
    false_match: float  # of all queries, strangers' included
    stranger_false_match: float | None
    queries: int  # that have a true match
    strangers: int
    gallery: int  # photos
    refused: int  # of those, by the checks of `enroll`


@dataclass(frozen=True)
class _Outcome:
    ranking: Ranking | None  # None for a stranger
    named: bool
    right: bool


def score(
    encoder: Encoder,
    threshold: Threshold,
    trial: Trial,
    unreadable: Unreadable = stop,
    camera: Camera = lambda _, sample: Photo(sample.path),
) -> Scores:
    with ScratchGallery(encoder, threshold) as gallery:
        gallery.fill(trial.gallery, screen=True, unreadable=unreadable)
        examiner = _Examiner(gallery, trial.withheld)

        def asked(query: tuple[int, Sample]) -> list[_Outcome] | PhotoError:
            try:
                return examiner.ask(query[1], camera(*query))
            except PhotoError as error:
                return error

        outcomes: list[_Outcome] = []
        results = progress(
            in_order(asked, enumerate(trial.queries)), "matching", len(trial.queries)
        )
        for sample, result in zip(trial.queries, results, strict=True):
            if isinstance(result, PhotoError):
                unreadable(sample, result)
            else:
                outcomes += result
        return _summary(outcomes, gallery.accepted)


class _Examiner:
    def __init__(self, gallery: ScratchGallery, withheld: frozenset[str]) -> None:
        self.gallery, self.matcher, self.withheld = gallery, gallery.matcher, withheld
        self.paths = _numbered(sample.path for sample in gallery.samples)
        self.cameras = _numbered(sample.camera for sample in gallery.samples)
        self.originals = np.array(gallery.originals, int)
        self.kept = np.array([sample.identity not in withheld for sample in gallery.samples], bool)

    def ask(self, sample: Sample, photo: Photo) -> list[_Outcome]:
        matcher, accepted = self.matcher, self.gallery.accepted
        owner = self.gallery.owner_of.get(sample.identity, -1)
        own = matcher.owners == owner
        ignored = _equal(self.paths, sample.path)
        if sample.camera is not None:
            ignored |= own & _equal(self.cameras, sample.camera)
        outcomes = []
        # A query whose own photos are all ignored is neither known nor a stranger.
        if (own & ~ignored).any() or not own.any():
            found = matcher.match(photo, among=accepted & ~ignored, pad=False)
            ranking = rank(self._distances(photo, found.shortlist), own & ~ignored, ~own & ~ignored)
            outcomes.append(_Outcome(ranking, found.owner is not None, found.owner == owner))
        if sample.identity in self.withheld:
            found = matcher.match(photo, among=accepted & self.kept, pad=False)
            outcomes.append(_Outcome(None, found.owner is not None, right=False))
        return outcomes

    def _distances(self, photo: Photo, shortlist: Sequence[int]) -> np.ndarray:
        """By row: the shortlist in its order, then the rest by the global members."""
        distances = self.matcher.distances(photo).astype(np.int64)
        for place, row in enumerate(reversed(shortlist), 1):
            distances[self.originals[row]] = -place
        return distances[self.originals]  # copies of one photo tie, whichever the search met


def _numbered(values: Iterable[object]) -> tuple[dict[object, int], np.ndarray]:
    numbers: dict[object, int] = {}
    return numbers, np.array([numbers.setdefault(value, len(numbers)) for value in values], int)


def _equal(numbered: tuple[dict[object, int], np.ndarray], value: object) -> np.ndarray:
    return numbered[1] == numbered[0].get(value, -1)


def _summary(outcomes: Sequence[_Outcome], accepted: np.ndarray) -> Scores:
    rankings = [outcome.ranking for outcome in outcomes if outcome.ranking is not None]
    if not rankings:
        raise DatasetError(
            "no query has a photo of its object in the gallery: an identity needs two photos, "
            "more than --shots, and from two cameras where cameras are given"
        )
    strangers = [outcome.named for outcome in outcomes if outcome.ranking is None]
    return Scores(
        rank1=rank_k(rankings, 1),
        rank5=rank_k(rankings, 5),
        rank10=rank_k(rankings, 10),
        map=float(np.mean([ranking.average_precision for ranking in rankings])),
        minp=float(np.mean([ranking.inverse_penalty for ranking in rankings])),
        identified=sum(outcome.right for outcome in outcomes) / len(rankings),
        false_match=sum(o.named and not o.right for o in outcomes) / len(outcomes),
        stranger_false_match=float(np.mean(strangers)) if strangers else None,
        queries=len(rankings),
        strangers=len(strangers),
        gallery=len(accepted),
        refused=int((~accepted).sum()),
    )
