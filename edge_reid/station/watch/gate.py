"""What a pass showed: the frames' answers combined into one sighting."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_reid import images
from edge_reid.errors import EnrollmentRefusedError
from edge_reid.features.photo import Photo
from edge_reid.gallery.gallery import Gallery, Match
from edge_reid.gallery.sightings import (
    ENROLLED,
    NAMED,
    NEAR_MISS,
    UNKNOWN,
    UNREADABLE,
    Receipt,
    Sighting,
    Sightings,
)
from edge_reid.search.screening import is_findable
from edge_reid.station.watch.passes import FILLED, Pass
from edge_reid.station.watch.quality import SMEARED, smear

# Times the model's threshold.
SURE = 1.5  # a name from the best frame that needs no second opinion
NEAR = 0.5  # strangers rarely reach it, and poor photos of enrolled objects often do
GLOBAL_NEAR = 0.9  # the same without `local`, where strangers score not far below the threshold


@dataclass(frozen=True)
class Answer:
    status: str
    score: float = 0.0
    name: str | None = None
    view: int = 0  # the frame that decided
    id: bytes | None = None


def combine(matches: Sequence[Match], near: float) -> Answer:
    """Frames that name different objects name none.

    Each further frame is another chance for a stranger, so a name that the best frame did not
    give must lead in two.
    """
    view = max(range(len(matches)), key=lambda n: matches[n].score)
    name, score = matches[view].identity, matches[view].score
    names = {match.identity for match in matches} - {None}
    leads = sum(m.score >= near and m.candidates[0].identity == name for m in matches if m.score)
    if names == {name} and (matches[0].identity == name or leads > 1):
        return Answer(NAMED, score, name, view)
    return Answer(NEAR_MISS, score, view=view) if score >= near else Answer(UNKNOWN, score)


class GateGallery(Gallery):
    """Sightings go by an identity's random id, since two identities may share a name."""

    def identify(self, crop: np.ndarray) -> tuple[Match, bytes | None]:
        sql = "SELECT id FROM identities WHERE number = ?"
        value = self._store.database.value
        return self._match(
            crop, 1, None, lambda match, _, found, __: (match, value(sql, found.owner))
        )

    def id_of(self, name: str) -> bytes:
        return self._store.existing(name)[1]


class Gate:
    def __init__(
        self,
        name: str,
        gallery: GateGallery,
        sightings: Sightings,
        may_enroll: Callable[[], bool] | None,
    ) -> None:
        """With `may_enroll`, strangers are enrolled once it says that the gallery is whole."""
        self.name, self.gallery, self.sightings = name, gallery, sightings
        self._may_enroll = may_enroll
        # The first match loads the kernels, and no object should wait for that.
        self.knows(np.random.default_rng(0).integers(0, 256, (240, 400, 3), np.uint8))

    def knows(self, crop: np.ndarray) -> bool:
        return self.gallery.match(crop, top=1).identity is not None

    def report(self, found: Pass, receipt: Receipt | None = None) -> Sighting:
        """Decide what passed, and store that."""
        answer = self._answer(found)
        return self.sightings.add(
            self.name, answer.status, score=answer.score, identity=answer.id, name=answer.name,
            crop=images.stored_copy(found.crops[answer.view]) if found.crops else None,
            time=found.time, receipt=receipt,
        )  # fmt: skip

    def _answer(self, found: Pass) -> Answer:
        if not found.crops:
            return Answer(UNREADABLE)
        model, photos = self.gallery.read(lambda mirror: (mirror.model, mirror.matcher.photos))
        threshold = model.manifest.threshold
        near = (NEAR if model.encoder.has_local else GLOBAL_NEAR) * threshold.at(photos)
        seen = [self.gallery.identify(found.crops[0])]
        if seen[0][0].identity is None or seen[0][0].score < SURE * threshold.at(photos):
            seen += map(self.gallery.identify, found.crops[1:])
        answer = combine([match for match, _ in seen], near)
        if answer.status == NAMED:
            identity = seen[answer.view][1]  # None if it was removed this very moment
            return replace(answer, id=identity) if identity else Answer(UNKNOWN)
        if answer.status == NEAR_MISS:
            return answer
        photo = Photo(found.crops[0])
        if not is_findable(photo, model.encoder.encode(photo), model.encoder, threshold):
            return Answer(UNREADABLE, answer.score)
        if self._may_enroll is None:
            return answer
        # A poor view of an enrolled object also scores low, and must not become its twin.
        if found.filled < FILLED or smear(photo.grey) > SMEARED or not self._may_enroll():
            return Answer(NEAR_MISS, answer.score)
        name = f"auto-{found.time:%Y%m%d}-{secrets.token_hex(5)}"  # no two gates choose alike
        try:
            self.gallery.enroll(name, found.crops[0])
        except EnrollmentRefusedError:
            return Answer(NEAR_MISS, answer.score)
        return Answer(ENROLLED, answer.score, name, id=self.gallery.id_of(name))
