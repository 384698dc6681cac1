"""One round of sync: send the gallery's changes, then fetch the fleet's.

Every step may be repeated, so a round that is cut anywhere is simply run again.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from edge_reid.fleet import local, record, twins
from edge_reid.fleet.choices import Choices
from edge_reid.fleet.parcels import Parcel, SyncError
from edge_reid.fleet.server import RewoundError, Server, Status, as_uuid
from edge_reid.fleet.state import Bookmark, OvertakenError
from edge_reid.gallery import sightings
from edge_reid.gallery.gallery import Gallery
from edge_reid.gallery.ledger import Change, new_id
from edge_reid.gallery.store import Store

SIGHTINGS_CURSOR = "sync"


@dataclass
class Tally:
    sent: int = 0  # photos
    received: int = 0
    removed: int = 0  # identities, here
    sightings: int = 0  # sent
    lost: list[str] = field(default_factory=list)  # names whose changes a removal beat


class Replica:
    """A gallery as one of the fleet's copies. It has its own connection, so matching goes on."""

    def __init__(
        self, gallery: Gallery, tell: Callable[[str], None], join: bool = False, asked: bool = True
    ) -> None:
        """`asked` is false where syncing comes along with another job, perhaps unawares."""
        self.gallery, self.tell, self.join, self.asked = gallery, tell, join, asked
        self.store = Store(gallery.location)
        self.mark = Bookmark(self.store.database)
        self.choices = Choices(self.store, self.mark, tell)
        self.tally = Tally()
        self.writable = True  # whether the role could write in the last round
        self._sightings: sightings.Sightings | None = None

    def close(self) -> None:
        self.choices.abandon()
        if self._sightings is not None:
            self._sightings.close()
        self.store.close()

    def stamp(self) -> tuple[Change, int]:
        """Differs once there may be more to send."""
        seen = self._seen()
        return self.store.ledger.last_change(), seen.revision if seen else 0

    def round(self, server: Server) -> Iterator[None]:
        """Pauses after each batch. While `choices.rebuilding`, more rounds are due."""
        while True:
            self.mark.state = self.mark.stored()
            with suppress(OvertakenError):
                try:
                    yield from self._round(server)
                    return
                except RewoundError:
                    self.mark.start_over()
                    self.tell("The server has lost changes: sending what it lacks.")

    def _round(self, server: Server) -> Iterator[None]:
        self._tidy()  # what a crash left undone
        self.choices.notice()
        status = self._enter(server)
        self.writable = status.writable
        self.choices.agree(server, status)
        yield from self._push(server)
        if max(status.head, self.mark.anchor.number) > self.mark.state.pulled:
            yield from self._pull(server)
        if not self.mark.state.complete:
            self.mark.move(complete=True)
        if self.writable:
            yield from twins.screen(self.gallery, self.store, self.mark, self.mark.state.pushed)
            yield from self._push(server)
            self._tidy()
            yield from self._push_sightings(server)
        self.choices.follow_model(server)

    def _enter(self, server: Server) -> Status:
        state = self.mark.state
        status = server.status() or server.create(state.fleet or new_id().hex())
        if status.fleet != state.fleet:
            vacant = not server.value("SELECT 1 FROM edge_reid.photos LIMIT 1")
            first = self.store.database.value("SELECT id FROM photos ORDER BY number LIMIT 1")
            filled, sql = first is not None, "SELECT 1 FROM edge_reid.photos WHERE id = %s"
            foreign = filled and not vacant and not server.value(sql, as_uuid(first))
            other_model = status.settings.get("model", state.model)[1] != state.family
            if (state.fleet or (foreign and other_model)) and not self.join:
                why = "has synced with another fleet" if state.fleet else "has another model"
                raise SyncError(
                    f"{self.gallery.path} {why} than this server's. If the URL is right, "
                    "`edge-reid sync --join` pools the two for good, under the server's model"
                )
            if foreign and not self.asked:
                raise SyncError(
                    f"{self.gallery.path} has photos of its own, and has never synced with this "
                    "server. If the URL is right, `edge-reid sync` pools the two for good"
                )
            # The fleet's choices win, unless only empty galleries have made them.
            leads = status.writable and (not status.settings or (vacant and filled))
            latest = max((revision for revision, _ in status.settings.values()), default=0)
            revision = latest + 1 if leads else 0
            model, rotation = (revision, state.family), (revision, state.rotation[1])
            self.mark.start_over(fleet=status.fleet, model=model, rotation=rotation)
        server.verify(self.mark.anchor)
        if (address := server.address.without_secrets) != state.server:
            self.mark.move(server=address)
        return status

    # Changes

    def _push(self, server: Server) -> Iterator[None]:
        while (parcel := self._next_parcel()) and self.writable:
            picture_of = partial(local.picture, self.store, self.mark.state)
            with server.writing(self.mark.anchor) as change:
                receipt = record.store(server, change.number, parcel, picture_of)
            self.tally.sent += receipt.stored
            for name in sorted(receipt.refused):
                self._lost(name, "was removed at another gate, which undoes its changes here")
            unseen = local.never_held(self.store, [photo for _, photo in receipt.erased])
            for name in sorted({name for name, photo in receipt.erased if photo in unseen}):
                self._lost(name, "is removed, and with it photos that another gate had added")
            self.mark.move(change, pushed=parcel.last)
            yield

    def _next_parcel(self) -> Parcel:
        while True:
            parcel = local.next_parcel(self.store, self.mark.state)
            if parcel or parcel.last == self.mark.state.pushed:
                return parcel
            self.mark.move(pushed=parcel.last)

    def _lost(self, name: str, why: str) -> None:
        if name not in self.tally.lost:
            self.tally.lost.append(name)
            self.tell(f"{name!r} {why}. Enrolling it again makes a new identity.")

    def _pull(self, server: Server) -> Iterator[None]:
        while True:
            with server.reading(self.mark.anchor) as head:
                parcel = record.changes_after(server, self.mark.state.pulled, head.number)
                pictures = record.pictures(server, local.lacking(self.store, parcel.photos))
            if parcel:  # else only sightings came, which are not worth a write to an SD card
                pictures = self.choices.comparable(pictures)
                with self.mark.moving(head, pulled=parcel.last):
                    if self.store.settings()[0] != self.mark.state.number:
                        raise OvertakenError
                    added, removed = local.apply(self.store, parcel, pictures)
                self.tally.received += added
                self.tally.removed += len(removed)
            if parcel.last == head.number:
                self._tidy()
                return
            yield

    def _tidy(self) -> None:
        last = self.store.ledger.last_change().number
        if last > self.mark.state.tidied:
            sql = """SELECT subject FROM changes
                WHERE number > ? AND (kind LIKE '%remove' OR kind LIKE '%merge')"""
            if rows := self.store.database.rows(sql, self.mark.state.tidied):
                self.store.database.empty_log(erasing=True)
                self.gallery.tidy(subject for (subject,) in rows)
            self.mark.move(tidied=last)

    # Sightings

    def _seen(self) -> sightings.Sightings | None:
        self._sightings = self._sightings or sightings.existing(self.gallery.location)
        return self._sightings

    def _push_sightings(self, server: Server) -> Iterator[None]:
        if (seen := self._seen()) is None:
            return
        # Either file may be a copy or a backup, so each remembers, and the earlier counts.
        while batch := seen.after(min(self.mark.state.sighted, seen.cursor(SIGHTINGS_CURSOR) or 0)):
            with server.writing(self.mark.anchor, announce=False) as change:
                record.store_sightings(server, change.number, batch)
            self.mark.move(change, sighted=batch[-1].revision)
            seen.set_cursor(SIGHTINGS_CURSOR, batch[-1].revision)
            self.tally.sightings += len(batch)
            yield
