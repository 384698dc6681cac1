"""A matcher in memory that follows the gallery file, whoever changes that."""

from array import array

import numpy as np

from edge_reid.errors import GalleryError
from edge_reid.gallery import snapshot
from edge_reid.gallery.ledger import Change
from edge_reid.gallery.store import Store
from edge_reid.model.codes import Codes
from edge_reid.model.file import Model
from edge_reid.search.index import MAX_ROWS
from edge_reid.search.matcher import Matcher

# A new index file is due once catching up from the old one takes a noticeable time.
UNSAVED_PHOTOS, UNSAVED_SHARE = 200, 0.01


def current_model(store: Store) -> Model:
    with store.database.snapshot():
        return Model(store.model_file(store.settings()[0]), f"the model in {store.path}")


class Mirror:
    change: Change  # the last that it holds
    unsaved: int  # photos that the index file lacks
    holds_removed: bool  # whether the index file may hold codes that are to be erased

    def __init__(self, store: Store) -> None:
        self.store = store
        self._pending: dict[int, tuple[Codes, bytes]] = {}  # by row: what is not committed yet
        with store.database.snapshot():
            self.model_number, self.any_rotation = store.settings()
            self.model = current_model(store)
            if not self._restore():
                self._start_empty()
            self.catch_up()
        self.save_if_due()

    @property
    def is_full(self) -> bool:
        return self.matcher.rows == MAX_ROWS

    def codes(self, row: int) -> Codes:
        return self._pending[row][0] if row in self._pending else self._codes_of(self.photos[row])

    def stored_copy(self, row: int) -> bytes:
        return self._pending[row][1] if row in self._pending else self.store.jpeg(self.photos[row])

    def catch_up(self) -> bool:
        """Apply the changes since the last call. False if that takes a new mirror instead."""
        with self.store.database.snapshot():
            last = self.store.ledger.last_change()
            if last == self.change:
                return True
            kinds = self.store.ledger.kinds_since(self.change) if self.change.number else set()
            if kinds is None or "model" in kinds:
                return False
            if "merge" in kinds:
                self._follow_merges()
            if "remove" in kinds:
                gone = ~np.isin(self.matcher.owners, self.store.identity_numbers())
                self.matcher.remove(np.flatnonzero(gone))
                self.holds_removed = True
            for photo, identity in self.store.photos_after(self._last_photo):
                self._add(self._codes_of(photo), identity)
                self.settle(photo)
            self.change, self.any_rotation = last, self.store.settings()[1]
        return True

    def propose(self, codes: Codes, jpeg: bytes, identity: int) -> int:
        """Add a row that the store lacks as yet. Each is then settled, in order."""
        self._pending[row := self._add(codes, identity)] = codes, jpeg
        return row

    def settle(self, photo: int | None) -> None:
        """Give the next row its photo, or without one remove it."""
        if photo is None:
            self.matcher.remove(np.array([len(self.photos)]))
        self.photos.append(photo or self._last_photo)
        self.unsaved += photo is not None

    def committed(self, change: Change) -> None:
        """The store holds the settled rows, as of this change."""
        self.change, self._pending = change, {}

    def save_if_due(self) -> None:
        gallery = self.store.database.location
        stale = self.unsaved >= max(UNSAVED_PHOTOS, UNSAVED_SHARE * len(self.photos))
        due = stale or (self.holds_removed and snapshot.path_of(gallery).exists())
        self.holds_removed = False
        if due and self.catch_up():
            arrays = self.matcher.state() | {"photos": np.array(self.photos, np.int64)}
            snapshot.save(gallery, self.change, arrays)
            self.unsaved, self.holds_removed = 0, False
            if "remove" in (
                self.store.ledger.kinds_since(self.change) or ()
            ):  # while it was written
                snapshot.discard(gallery)

    @property
    def _last_photo(self) -> int:
        return self.photos[-1] if self.photos else 0

    def _add(self, codes: Codes, identity: int) -> int:
        if self.is_full:
            raise GalleryError(f"a gallery holds at most {MAX_ROWS:,} photos")
        return self.matcher.add(codes, identity)

    def _follow_merges(self) -> None:
        photos, owners = np.array(self.store.owners(), np.int64).reshape(-1, 2).T
        _, rows, found = np.intersect1d(np.array(self.photos), photos, return_indices=True)
        self.matcher.owners[rows] = owners[found]

    def _codes_of(self, photo: int) -> Codes:
        codes = Codes.from_bytes(self.store.codes(photo, self.model_number))
        if 64 * len(codes.joined) != self.model.encoder.bits:
            raise GalleryError(f"{self.store.path} is damaged: run `edge-reid gallery rebuild`")
        return codes

    def _start_empty(self) -> None:
        self.matcher = Matcher(self.model.encoder, self.model.manifest.threshold, self)
        self.photos = array("q")  # each row's photo; a refused row repeats the number before it
        self.change, self.unsaved = Change(0, b""), 0
        self.holds_removed = True  # an index file that could not be used may hold anything

    def _restore(self) -> bool:
        saved = snapshot.load(self.store.database.location)
        if saved is None:
            return False
        change, arrays = saved
        kinds = self.store.ledger.kinds_since(change)
        mostly_removed = len(arrays["alive"]) > 2 * arrays["alive"].sum() + UNSAVED_PHOTOS
        if kinds is None or "model" in kinds or mostly_removed:
            return False
        self._start_empty()
        try:
            self.matcher.restore(arrays)
        except ValueError:
            return False
        self.photos.frombytes(arrays["photos"].tobytes())
        self.change, self.holds_removed = change, False
        return len(self.photos) == self.matcher.rows
