"""How far a gallery has synced. It is kept in the gallery, so a copy or a backup knows its own.

No device has an id, and the server keeps nothing about any, so a copy has nothing to clash with.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from edge_reid.errors import GalleryError
from edge_reid.fleet.parcels import Choice
from edge_reid.gallery import conflicts
from edge_reid.gallery.database import Database
from edge_reid.gallery.ledger import Change, Ledger

VERSION = 1


class OvertakenError(Exception):
    """Another process has synced or rebuilt this gallery meanwhile. Looking again is the cure."""


@dataclass(frozen=True)
class State:
    version: int = VERSION
    fleet: str | None = None  # None before the first sync
    server: str | None = None  # its address, without secrets
    anchor: tuple[int, str] = (0, "")  # the latest of the server's changes that we rely on
    pulled: int = 0  # the server's changes up to this one are applied here
    complete: bool = False  # whether it has ever held all that the server had
    # Places among the gallery's changes:
    pushed: int = 0  # those up to here are on the server
    resend: int = 0  # up to here, even received ones are pushed, since the server lost some
    screened: int = 0  # enrolments up to here have been searched for twins
    tidied: int = 0  # removals and merges up to here have reached the index and the sightings
    sighted: int = 0  # the revision of the last sighting sent
    # The latest choices that we know of:
    rotation: Choice = (0, "")
    model: Choice = (0, "")  # a family
    # The gallery's own model:
    number: int = 0  # at the last look
    family: str = ""
    space: str = ""
    heading: str = ""  # the family of the last rebuild that a sync began
    offered: bool = False  # whether the server has its file


class Bookmark:
    """The state, changed only if no other process has changed it since it was read."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.state = self.stored()

    @property
    def anchor(self) -> Change:
        return Change(self.state.anchor[0], bytes.fromhex(self.state.anchor[1]))

    def stored(self) -> State:
        if not self.database.has_table("sync"):
            return State()
        try:
            fields = json.loads(self.database.value("SELECT state FROM sync"))
            if fields["version"] > VERSION:
                raise GalleryError(f"a later edge-reid syncs {self.database.path}: upgrade")
            fields.update({key: tuple(v) for key, v in fields.items() if type(v) is list})
            return State(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise GalleryError(f"{self.database.path} is damaged in its sync table") from error

    def start_over(self, **fields: Any) -> None:
        """Offer everything, and look through everything. Only what a side lacks is copied."""
        last = Ledger(self.database).last_change().number
        beginning = {"pulled": 0, "pushed": 0, "resend": last, "sighted": 0, "offered": False}
        self.move(Change(0, b""), **beginning, **fields)

    def move(self, anchor: Change | None = None, **fields: Any) -> None:
        with self.moving(anchor, **fields):
            pass

    @contextmanager
    def moving(self, anchor: Change | None = None, **fields: Any) -> Iterator[None]:
        """A transaction on the gallery, which changes these fields too."""
        if anchor is not None:
            fields["anchor"] = (anchor.number, anchor.id.hex())
        moved = replace(self.state, **fields)
        with self.database.transaction():
            if self.stored() != self.state:
                raise OvertakenError
            self.database.rows(conflicts.TABLE)
            self.database.rows("CREATE TABLE IF NOT EXISTS sync (state TEXT NOT NULL)")
            sql = "INSERT OR REPLACE INTO sync (rowid, state) VALUES (1, ?)"
            self.database.rows(sql, json.dumps(asdict(moved)))
            yield
        self.state = moved
