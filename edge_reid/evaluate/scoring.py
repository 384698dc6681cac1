"""Run a trial, and sum it up."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from edge_reid import images
from edge_reid.data.reading import Unreadable, each_readable, stop
from edge_reid.data.samples import Sample
from edge_reid.errors import DatasetError
from edge_reid.evaluate.metrics import Ranking, rank, rank_k
from edge_reid.evaluate.protocol import Masks, Trial
from edge_reid.evaluate.scratch import ScratchGallery
from edge_reid.features.photo import Photo
from edge_reid.model.encoder import Encoder
from edge_reid.model.threshold import Threshold
from edge_reid.search.matcher import Decision

LABELS = {"rank1": "Rank-1", "rank5": "Rank-5", "rank10": "Rank-10", "map": "mAP", "minp": "mINP"}
NO_MATCHES = (
    "no query has a photo of its object in the gallery: an identity needs two photos, "
    "more than --shots, and from two cameras where cameras are given"
)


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
    copies: int  # queries whose very pixels are in the gallery, in another file

    def labelled(self) -> list[tuple[str, str, float]]:
        """The key, label and value of each figure that was measured."""
        figures = ((key, value) for key, value in asdict(self).items() if value is not None)
        return [(key, LABELS.get(key, key.replace("_", " ")), value) for key, value in figures]


@dataclass(frozen=True)
class Outcome:
    """What became of one query."""

    query: Sample
    named: bool
    best: Sample | None  # the first candidate's photo
    score: float  # the first candidate's
    ranking: Ranking | None = None  # None for a stranger, as is `own`
    own: Sample | None = None  # the first ranked photo of its object
    refused: bool = False  # whether enrolment refused every photo of its object
    copied: bool = False

    @property
    def leads(self) -> bool:
        return self.best is not None and self.best.identity == self.query.identity

    @property
    def misnamed(self) -> bool:
        return self.named and not self.leads


@dataclass(frozen=True)
class Examination:
    scores: Scores
    outcomes: Sequence[Outcome]
    threshold: float  # for a gallery of this size


def examine(
    encoder: Encoder, threshold: Threshold, trial: Trial, unreadable: Unreadable = stop
) -> Examination:
    with ScratchGallery(encoder, threshold) as gallery:
        gallery.fill(trial.gallery, screen=True, unreadable=unreadable)
        examiner = Examiner(gallery, trial.withheld)
        asked = each_readable(
            lambda query: examiner.ask(query, Photo(query.path)),
            trial.queries,
            "matching",
            unreadable,
        )
        outcomes = [outcome for _, found in asked for outcome in found]
    scores = _summary(outcomes, gallery.accepted)
    return Examination(scores, outcomes, threshold.at(scores.gallery - scores.refused))


def score(
    encoder: Encoder, threshold: Threshold, trial: Trial, unreadable: Unreadable = stop
) -> Scores:
    return examine(encoder, threshold, trial, unreadable).scores


class Examiner:
    def __init__(self, gallery: ScratchGallery, withheld: frozenset[str]) -> None:
        self.gallery, self.matcher, self.withheld = gallery, gallery.matcher, withheld
        self.masks = Masks(gallery.samples).of
        self.originals = np.array(gallery.originals, int)
        self.kept = np.array([sample.identity not in withheld for sample in gallery.samples], bool)

    def is_copy(self, photo: Photo, ignored: np.ndarray) -> bool:
        original = self.gallery.first_row.get(images.digest(photo.pixels), -1)
        return bool((~ignored & (self.originals == original)).any())

    def ask(self, sample: Sample, photo: Photo) -> list[Outcome]:
        matcher, accepted = self.matcher, self.gallery.accepted
        own, ignored = self.masks(sample)
        outcomes, true = [], own & ~ignored
        # A query whose own photos are all ignored is neither known nor a stranger.
        if true.any() or not own.any():
            found = matcher.match(photo, among=accepted & ~ignored, pad=False)
            outcome = self._outcome(sample, found)
            if true.any():
                distances = self._distances(photo, found.shortlist, ~ignored)
                nearest = np.flatnonzero(true)[distances[true].argmin()]
                outcome = replace(
                    outcome,
                    ranking=rank(distances, true, ~own & ~ignored),
                    own=self.gallery.samples[nearest],
                    refused=not accepted[true].any(),
                    copied=self.is_copy(photo, ignored),
                )
            outcomes.append(outcome)
        if sample.identity in self.withheld:
            found = matcher.match(photo, among=accepted & self.kept, pad=False)
            outcomes.append(self._outcome(sample, found))
        return outcomes

    def _outcome(self, query: Sample, found: Decision) -> Outcome:
        for best in found.candidates:
            photo = self.gallery.samples[best.row]
            return Outcome(query, found.owner is not None, photo, best.score)
        return Outcome(query, False, None, 0.0)

    def _distances(self, photo: Photo, shortlist: Sequence[int], among: np.ndarray) -> np.ndarray:
        return led_by(shortlist, self.matcher.distances(photo, among), self.originals)


def led_by(shortlist: Sequence[int], distances: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """By row: the shortlist in its order, then the rest by their global `distances`."""
    places = np.zeros(len(distances))
    for place, row in enumerate(reversed(shortlist), 1):
        places[originals[row]] = -place
    places = places[originals]  # copies of one photo tie, whichever the search met
    return np.where(places < 0, places, distances)


def _summary(outcomes: Sequence[Outcome], accepted: np.ndarray) -> Scores:
    rankings = [outcome.ranking for outcome in outcomes if outcome.ranking is not None]
    if not rankings:
        raise DatasetError(NO_MATCHES)
    strangers = [outcome.named for outcome in outcomes if outcome.ranking is None]
    return Scores(
        rank1=rank_k(rankings, 1),
        rank5=rank_k(rankings, 5),
        rank10=rank_k(rankings, 10),
        map=float(np.mean([ranking.average_precision for ranking in rankings])),
        minp=float(np.mean([ranking.inverse_penalty for ranking in rankings])),
        identified=sum(o.named and o.leads for o in outcomes) / len(rankings),
        false_match=sum(outcome.misnamed for outcome in outcomes) / len(outcomes),
        stranger_false_match=float(np.mean(strangers)) if strangers else None,
        queries=len(rankings),
        strangers=len(strangers),
        gallery=len(accepted),
        refused=int((~accepted).sum()),
        copies=sum(outcome.copied for outcome in outcomes),
    )
