"""A gallery's history: its changes in order, and the renames, merges and removals that stand."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from edge_reid.gallery.database import Database
from edge_reid.gallery.labels import Label, Labels, join, mentioned, with_heirs

RECEIVED = "received "  # begins the kind of a change that another device made

# Made when first needed. An identity that is not listed has its first name.
TABLE = """CREATE TABLE IF NOT EXISTS labels (
    id BLOB PRIMARY KEY, revision INTEGER NOT NULL, heir BLOB, removed INTEGER NOT NULL
    ) WITHOUT ROWID"""


@dataclass(frozen=True)
class Change:
    number: int
    id: bytes


def new_id() -> bytes:
    return secrets.token_bytes(16)


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database

    def last_change(self) -> Change:
        rows = self.database.rows("SELECT number, id FROM changes ORDER BY number DESC LIMIT 1")
        return Change(*rows[0]) if rows else Change(0, b"")

    def kinds_since(self, change: Change) -> set[str] | None:
        """The kinds of the later changes; None if `change` is not in this file's history."""
        if self.change_id(change.number) != change.id:
            return None
        sql = "SELECT DISTINCT kind FROM changes WHERE number > ?"
        return {kind.removeprefix(RECEIVED) for (kind,) in self.database.rows(sql, change.number)}

    def change_id(self, number: int) -> bytes | None:
        return self.database.value("SELECT id FROM changes WHERE number = ?", number)

    def labels(self, identities: Iterable[bytes]) -> Labels:
        """Of these identities and their heirs, as far as this file knows them."""
        return with_heirs(identities, self._read)

    # Steps of a caller's transaction

    def log(self, kind: str, subject: bytes | None = None, received: bool = False) -> None:
        sql = "INSERT INTO changes (id, kind, subject) VALUES (?, ?, ?)"
        self.database.rows(sql, new_id(), RECEIVED * received + kind, subject)

    def apply(self, offered: Sequence[Label], received: bool = False) -> tuple[Labels, Labels]:
        """Join labels with those held, and give the labels before and after.

        A name alone makes no identity: that waits for a photo.
        """
        self.database.rows(TABLE)
        held = self.labels(mentioned(offered))
        joined = join(held, offered)
        for label in sorted(joined.values(), key=lambda label: not label.heir):  # merges first
            inherited = label.removed and self.number_of(label.id)  # from a merge just now
            if (inherited or label != held.get(label.id)) and (kind := self._carry_out(label)):
                self.keep(label)
                self.log(kind, label.id, received)
        return held, joined

    def merge(self, identity: bytes, into: bytes) -> None:
        """The new revision logs the heir too, so both ids are sent whatever becomes of them."""
        labels = self.labels([identity, into])
        revision = 1 + max(label.revision for label in labels.values())
        heir, merged = sorted(labels)
        self.apply([Label(merged, heir=heir), Label(heir, labels[into].name, revision)])

    def keep(self, label: Label) -> None:
        sql = "INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)"
        self.database.rows(sql, label.id, label.revision, label.heir, label.removed)

    def number_of(self, identity: bytes) -> int | None:
        return self.database.value("SELECT number FROM identities WHERE id = ?", identity)

    def _carry_out(self, label: Label) -> str | None:
        run, number = self.database.rows, self.number_of(label.id)
        if label.name is not None:
            run("UPDATE identities SET name = ? WHERE number = ?", label.name, number)
            return None if number is None else "rename"
        if label.heir:
            if (heir := self.number_of(label.heir)) is None:
                run("UPDATE identities SET id = ? WHERE number = ?", label.heir, number)
                return "merge"
            run("UPDATE photos SET identity = ? WHERE identity = ?", heir, number)
        run("DELETE FROM identities WHERE number = ?", number)
        return "merge" if label.heir else "remove"

    def _read(self, identities: list[bytes]) -> Iterator[Label]:
        listing = self.database.has_table("labels")
        for identity in identities:
            name = self.database.value("SELECT name FROM identities WHERE id = ?", identity)
            sql = "SELECT revision, heir, removed FROM labels WHERE id = ?"
            rows = self.database.rows(sql, identity) if listing else ()
            revision, heir, removed = rows[0] if rows else (0, None, False)
            if name is not None or heir or removed:
                yield Label(identity, name, revision, heir)
