"""Which object passed which gate, and when: an SQLite file beside the gallery.

It is a file of its own so that a copied gallery carries no other gate's events, and so that a
camera never waits for an enrolment.
"""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from edge_reid.errors import GalleryError, UsageError
from edge_reid.gallery.database import PAGE_BYTES, Database

APPLICATION_ID = int.from_bytes(b"eRIS", "big")
VERSION = 1
DEFAULT_MAX_BYTES = 1_000_000_000  # some 30,000 crops, and a small part of an SD card
CROP_SHARE = 0.5  # of the cap, which crops keep however many sightings there are
PAGE = 500  # rows read at a time

NAMED, UNKNOWN, NEAR_MISS, UNREADABLE, ENROLLED = STATUSES = (
    "named", "unknown", "near-miss", "unreadable", "enrolled",
)  # fmt: skip

SCHEMA = (
    """CREATE TABLE settings (
        max_bytes INTEGER NOT NULL, crop_bytes INTEGER NOT NULL, revision INTEGER NOT NULL)""",
    f"INSERT INTO settings VALUES ({DEFAULT_MAX_BYTES}, 0, 0)",
    """CREATE TABLE sightings (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        revision INTEGER NOT NULL UNIQUE,
        id BLOB NOT NULL UNIQUE,
        time TEXT NOT NULL,
        gate TEXT NOT NULL,
        status TEXT NOT NULL,
        identity BLOB,
        name TEXT,
        score REAL NOT NULL)""",
    """CREATE TABLE crops (
        sighting INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
        jpeg BLOB NOT NULL)""",
    "CREATE TABLE cursors (name TEXT PRIMARY KEY, revision INTEGER NOT NULL)",
    """CREATE TABLE receipts (
        folder BLOB, file BLOB, size INTEGER, modified INTEGER,
        PRIMARY KEY (folder, file, size, modified)) WITHOUT ROWID""",
    "CREATE INDEX sightings_by_identity ON sightings (identity)",
    "CREATE INDEX sightings_by_status ON sightings (status)",
    """CREATE TRIGGER crop_added AFTER INSERT ON crops
        BEGIN UPDATE settings SET crop_bytes = crop_bytes + length(new.jpeg); END""",
    """CREATE TRIGGER crop_erased AFTER DELETE ON crops
        BEGIN UPDATE settings SET crop_bytes = crop_bytes - length(old.jpeg); END""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
SELECT = """SELECT number, revision, id, time, gate, status, identity, name, score,
    EXISTS (SELECT 1 FROM crops WHERE sighting = number) FROM sightings"""


@dataclass(frozen=True)
class Sighting:
    number: int  # rises in this file, and is never used again
    revision: int  # rises too, and is renewed when a person assigns an identity
    id: bytes  # random
    time: str  # as `timestamp` writes it
    gate: str
    status: str  # one of STATUSES
    identity: bytes | None  # the identity's random id, which outlasts a rename
    name: str | None  # its name at the time
    score: float
    has_crop: bool  # false once the size cap has taken it

    def record(self) -> dict[str, object]:
        """As `watch --json` prints it, and the webhook posts it."""
        return {
            "event": self.id.hex(), "time": self.time, "identity": self.name,
            "score": round(self.score, 4), "status": self.status, "gate": self.gate,
            "id": self.identity.hex() if self.identity else None,
        }  # fmt: skip


class Receipt(NamedTuple):
    """A photo in a watched folder that has had its sighting."""

    folder: bytes
    file: bytes
    size: int
    modified: int  # in nanoseconds


def check_status(status: str) -> None:
    if status not in STATUSES:
        raise UsageError(f"no status {status!r}: choose from {', '.join(STATUSES)}")


def timestamp(moment: datetime | None = None) -> str:
    """UTC to the millisecond, such as 2026-03-01T08:15:02.120Z, which sorts as text."""
    moment = (moment or datetime.now()).astimezone(timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def path_of(gallery: str | os.PathLike[str]) -> Path:
    return Path(f"{os.path.realpath(gallery)}.sightings")


class _File(Database):
    def _check_format(self, create: bool) -> None:
        if self.is_blank:
            self.rows(f"PRAGMA page_size = {PAGE_BYTES}")
            self._use_write_ahead_log()
            with self.transaction():
                for statement in SCHEMA if self.is_blank else ():  # else another was quicker
                    self.rows(statement)
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise GalleryError(f"{self.path} does not hold edge-reid's sightings")
        if self.value("PRAGMA user_version") > VERSION:
            raise GalleryError(f"{self.path} was made by a later edge-reid: upgrade edge-reid")


class Sightings:
    """Threads may share it, and processes the file. A change is on disk when its call returns."""

    def __init__(self, gallery: str | os.PathLike[str]) -> None:
        """Open the sightings of the gallery at this path, making the file if there is none."""
        self.path = path_of(gallery)
        if not self.path.exists() and Path(gallery).exists():  # crops are no less private
            self.path.touch(stat.S_IMODE(Path(gallery).stat().st_mode) | stat.S_IWUSR)
        self._file = _File(self.path, create=True)

    def __enter__(self) -> "Sightings":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    # Reading

    def get(self, number: int) -> Sighting | None:
        return next(iter(self._select("WHERE number = ?", number)), None)

    def crop(self, number: int) -> bytes | None:
        """The JPEG, unless the size cap has taken it."""
        return self._file.value("SELECT jpeg FROM crops WHERE sighting = ?", number)

    def recent(
        self,
        limit: int = 50,
        *,
        before: int | None = None,
        identity: bytes | None = None,
        status: str | None = None,
    ) -> list[Sighting]:
        """Newest first. For the next page, `before` is the last one's number."""
        tests = {"number < ?": before, "identity = ?": identity, "status = ?": status}
        return self._page(tests, "number DESC", limit)

    def history(
        self,
        *,
        identity: bytes | None = None,
        status: str | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> Iterator[Sighting]:
        """All of them, in the order stored, from the timestamp `since` to just before `until`."""
        tests = {"identity = ?": identity, "status = ?": status}
        times = {"time >= ?": since, "time < ?": until}
        number = 0
        while page := self._page({"number > ?": number, **tests, **times}, "number", PAGE):
            yield from page
            number = page[-1].number

    def after(self, revision: int, limit: int = PAGE) -> list[Sighting]:
        """What was added or assigned since, in order. An assigned one comes again, with its id."""
        return self._page({"revision > ?": revision}, "revision", limit)

    @property
    def revision(self) -> int:
        return int(self._file.value("SELECT revision FROM settings"))

    def cursor(self, name: str) -> int | None:
        """The last revision that this reader has dealt with; None if it is new."""
        return self._file.value("SELECT revision FROM cursors WHERE name = ?", name)

    def receipts(self, folder: bytes) -> set[Receipt]:
        rows = self._file.rows("SELECT * FROM receipts WHERE folder = ?", folder)
        return {Receipt(*row) for row in rows}

    # Changing

    def drop_receipts(self, receipts: Iterable[Receipt]) -> None:
        sql = "DELETE FROM receipts WHERE (folder, file, size, modified) = (?, ?, ?, ?)"
        with self._file.transaction():
            for receipt in receipts:
                self._file.rows(sql, *receipt)

    def set_cursor(self, name: str, revision: int) -> None:
        with self._file.transaction():
            self._file.rows("INSERT OR REPLACE INTO cursors VALUES (?, ?)", name, revision)

    def add(
        self,
        gate: str,
        status: str,
        *,
        score: float = 0.0,
        identity: bytes | None = None,
        name: str | None = None,
        crop: bytes | None = None,
        time: datetime | None = None,
        receipt: Receipt | None = None,
    ) -> Sighting:
        check_status(status)
        fields = (secrets.token_bytes(16), timestamp(time), gate, status, identity, name, score)
        with self._file.transaction():
            revision = self._revise()
            sql = "INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
            number = self._file.insert(sql, revision, *fields)
            if crop is not None:
                self._file.rows("INSERT INTO crops VALUES (?, ?)", number, crop)
            if receipt is not None:
                self._file.rows("INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?)", *receipt)
            self._keep_under_cap()
        return Sighting(number, revision, *fields, crop is not None)

    def assign(
        self, number: int, identity: bytes | None, name: str | None, status: str = NAMED
    ) -> Sighting:
        """Record a person's word on what a sighting shows."""
        sql = """UPDATE sightings SET revision = ?, identity = ?, name = ?, status = ?
            WHERE number = ?"""
        with self._file.transaction():
            self._file.rows(sql, self._revise(), identity, name, status, number)
            if (sighting := self.get(number)) is None:
                raise GalleryError(f"there is no sighting {number} in {self.path}")
        return sighting

    def forget(self, identities: Iterable[bytes]) -> None:
        """Erase these identities' sightings, crops and all."""
        with self._file.transaction(erasing=True):
            for identity in identities:
                self._file.rows("DELETE FROM sightings WHERE identity = ?", identity)

    def reassign(self, identities: Iterable[bytes], survivor: bytes) -> None:
        """After a merge. Each sighting keeps the name that it had at the time."""
        with self._file.transaction():
            for identity in identities:
                sql = "UPDATE sightings SET identity = ? WHERE identity = ?"
                self._file.rows(sql, survivor, identity)

    def limit(self, max_bytes: int) -> None:
        """Set the size cap, which is stored. It takes effect at the next `add`."""
        with self._file.transaction():
            self._file.rows("UPDATE settings SET max_bytes = ?", max_bytes)

    def _keep_under_cap(self) -> None:
        """The oldest crops go first, since a sighting without one takes a hundredth of the room."""
        file = self._file
        sql = """SELECT max_bytes, crop_bytes, (page_count - freelist_count) * page_size
            FROM settings, pragma_page_count, pragma_freelist_count, pragma_page_size"""
        for _ in range(PAGE):  # a lowered cap is reached in steps, so that no camera stalls
            cap, crops, used = file.rows(sql)[0]
            if used <= cap:
                return
            if crops > CROP_SHARE * cap:
                file.rows("DELETE FROM crops WHERE sighting = (SELECT min(sighting) FROM crops)")
            else:
                file.rows(
                    "DELETE FROM sightings WHERE number = (SELECT min(number) FROM sightings)"
                )

    def _revise(self) -> int:
        self._file.rows("UPDATE settings SET revision = revision + 1")
        return self.revision

    def _page(self, tests: Mapping[str, object], order: str, limit: int) -> list[Sighting]:
        given = {test: value for test, value in tests.items() if value is not None}
        where = " AND ".join(given) or "1"
        return self._select(f"WHERE {where} ORDER BY {order} LIMIT ?", *given.values(), limit)

    def _select(self, clauses: str, *values: object) -> list[Sighting]:
        rows = self._file.rows(f"{SELECT} {clauses}", *values)
        return [replace(Sighting(*row), has_crop=bool(row[-1])) for row in rows]


def existing(gallery: str | os.PathLike[str]) -> Sightings | None:
    """None until `watch` has made the file."""
    return Sightings(gallery) if path_of(gallery).exists() else None
