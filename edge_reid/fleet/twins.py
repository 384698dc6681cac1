"""The check that enrolment could not make: against photos that other gates had not yet sent.

Of two such photos, the gate that sends the later one holds both after its next pull. So each
gate checks only its own enrolments, and only against what it received after making them.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from edge_reid.features.photo import Photo
from edge_reid.fleet import local
from edge_reid.fleet.parcels import BATCH
from edge_reid.fleet.state import Bookmark
from edge_reid.gallery.gallery import Gallery
from edge_reid.gallery.ledger import RECEIVED
from edge_reid.gallery.mirror import Mirror
from edge_reid.gallery.store import GoneError, Store
from edge_reid.search.screening import conflict

PHOTOS = """SELECT changes.number, photos.number FROM changes JOIN photos ON photos.id = subject
    WHERE kind = ? AND changes.number > ? AND changes.number <= ? ORDER BY changes.number"""


def screen(gallery: Gallery, store: Store, mark: Bookmark, upto: int) -> Iterator[None]:
    """Note the twins of the enrolments up to this change. Twins with one name are merged."""
    database, last = store.database, store.ledger.last_change().number
    sql = f"SELECT 1 FROM changes WHERE number > ? AND kind = '{RECEIVED}enroll' LIMIT 1"
    if mark.state.screened < upto and not database.value(sql, mark.state.screened):
        mark.move(screened=upto)  # without listing what may be the whole gallery
    while mark.state.screened < upto:
        own = database.rows(PHOTOS, "enroll", mark.state.screened, upto)
        received = database.rows(PHOTOS, f"{RECEIVED}enroll", own[0][0], last) if own else ()
        ours, theirs = (np.array([photo for _, photo in rows]) for rows in (own, received))
        if not own or len(received) < len(own):  # each search takes as long as a match
            done, searches = upto, ((photo, ours[ours < photo]) for photo in theirs)
        else:
            done = own[:BATCH][-1][0]
            searches = ((photo, theirs[theirs > photo]) for photo in ours[:BATCH])
        pairs = []
        for photo, others in searches:
            pairs += _twins(gallery, store, int(photo), others)
            yield
        with mark.moving(screened=done):
            for pair in pairs:
                _settle(store, *pair)


def _twins(gallery: Gallery, store: Store, photo: int, others: np.ndarray) -> list[list[int]]:
    """Each pair is of photos, whose identities a merge may change before it is settled."""
    while len(others):
        try:
            jpeg = store.jpeg(photo)
        except GoneError:
            break
        try:
            return gallery.read(partial(_search, photo, Photo(jpeg), others))
        except GoneError:  # a candidate was removed under the search
            others = np.intersect1d(others, [number for number, _ in store.owners()])
    return []


def _search(number: int, photo: Photo, others: np.ndarray, mirror: Mirror) -> list[list[int]]:
    photos, matcher, pairs = np.array(mirror.photos), mirror.matcher, []
    among = np.isin(photos, others) & matcher.alive
    for owner in matcher.owners[(photos == number) & matcher.alive]:
        while found := conflict(matcher, photo, owner, False, mirror.any_rotation, among):
            theirs = (matcher.owners == found.owner) & matcher.alive
            pairs.append([number, int(photos[theirs][0])])
            among &= ~theirs
    return pairs


def _settle(store: Store, *photos: int) -> None:
    sql = """SELECT DISTINCT identities.id, name FROM photos JOIN identities
        ON identities.number = identity WHERE photos.number IN (?, ?) ORDER BY identities.id"""
    found = store.database.rows(sql, *photos)
    if len(found) == 2:
        (first, name), (second, other_name) = found
        if name == other_name:  # the people and the matcher agree
            store.ledger.merge(first, second)
        else:
            local.note_twins(store, first, second)
