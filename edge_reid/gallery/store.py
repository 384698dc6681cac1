"""What a gallery holds, as plain records. It needs no model, so housekeeping starts at once."""

import os
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from edge_reid.errors import GalleryError, UsageError
from edge_reid.files import staged
from edge_reid.gallery.database import SCHEMA, Database, log_of
from edge_reid.gallery.labels import Label
from edge_reid.gallery.ledger import Ledger, new_id
from edge_reid.names import checked_name

Reference = str | bytes  # an identity's name, handle or id

PAGE = 512  # rows read at a time, which bounds memory
HANDLE_BYTES = 4  # of an identity's id, which tell it from others of its name


class GoneError(GalleryError):
    """A record is missing: damage, unless another process has just removed it."""


def handle(name: str, identity: bytes) -> str:
    """How users pick one of the identities that gates gave the same name while apart."""
    return f"{name}#{identity[:HANDLE_BYTES].hex()}"


class Store:
    def __init__(
        self, path: str | os.PathLike[str], first_model: Callable[[], bytes] | None = None
    ) -> None:
        """Open a gallery. With `first_model`, one that does not exist is made."""
        self.path = Path(path)
        self.database = database = Database(self.path, create=first_model is not None)
        self.ledger = Ledger(database)
        try:
            if first_model is not None and database.is_blank:
                self._create(first_model())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.database.close()

    def _create(self, model: bytes) -> None:
        with self.database.transaction():
            if self.database.is_blank:  # else another process was quicker
                for statement in SCHEMA:
                    self.database.rows(statement)
                self.database.rows("INSERT INTO settings VALUES (?, 0)", self.add_model(model))
                self.ledger.log("create")

    # Reading

    def counts(self) -> tuple[int, int]:
        """Identities and photos."""
        sql = "SELECT (SELECT count(*) FROM identities), (SELECT count(*) FROM photos)"
        identities, photos = self.database.rows(sql)[0]
        return identities, photos

    def identities(self) -> list[tuple[str, int]]:
        """Each name, in order, with its number of photos."""
        return list(
            self.database.rows(
                """SELECT name, (SELECT count(*) FROM photos WHERE identity = identities.number)
                FROM identities ORDER BY name"""
            )
        )

    def settings(self) -> tuple[int, bool]:
        """The number of the model in use, and whether objects may lie at any rotation."""
        for model, any_rotation in self.database.rows("SELECT model, any_rotation FROM settings"):
            return model, bool(any_rotation)
        raise GalleryError(f"{self.path} is damaged: its settings are missing")

    def model_file(self, model: int) -> bytes:
        """Empty if there is no such model."""
        sql = "SELECT CAST(file AS BLOB) FROM models WHERE number = ?"
        return self.database.value(sql, model) or b""

    def called(self, name: str) -> list[tuple[int, bytes]]:
        """The number and id of each identity with this name, or else this handle."""
        sql = "SELECT number, id FROM identities WHERE name = ? ORDER BY id"
        if (found := self.database.rows(sql, name)) or "#" not in name:
            return list(found)
        stem = name.rpartition("#")[0]
        return [row for row in self.database.rows(sql, stem) if handle(stem, row[1]) == name]

    def address(self, name: str, identity: bytes) -> str:
        """What users call this identity: its name, or its handle if another has that name too."""
        return handle(name, identity) if len(self.called(name)) > 1 else name

    def owners(self) -> Sequence[tuple[int, int]]:
        """The number and identity of every photo, read without touching the pictures."""
        return self.database.rows("SELECT number, identity FROM photos ORDER BY identity")

    def identity_numbers(self) -> list[int]:
        return [number for (number,) in self.database.rows("SELECT number FROM identities")]

    def name(self, identity: int) -> str:
        return self.names([identity])[0]

    def names(self, identities: Sequence[int]) -> list[str]:
        slots = ",".join("?" * len(identities))
        sql = f"SELECT number, name FROM identities WHERE number IN ({slots})"
        found = dict(self.database.rows(sql, *identities))
        if not all(identity in found for identity in identities):
            raise GoneError(f"{self.path} is damaged: a photo or its identity is missing")
        return [str(found[identity]) for identity in identities]

    def identities_with(self, digest: bytes) -> set[int]:
        """The identities under which this very photo is enrolled."""
        sql = "SELECT identity FROM photos WHERE digest = ?"
        return {identity for (identity,) in self.database.rows(sql, digest)}

    def codes(self, photo: int, model: int) -> bytes:
        sql = "SELECT crc, codes FROM codes WHERE photo = ? AND model = ?"
        return self._intact("codes", sql, photo, model)

    def jpeg(self, photo: int) -> bytes:
        sql = "SELECT crc, jpeg FROM photos WHERE number = ?"
        return self._intact("picture", sql, photo)

    def photos_after(self, photo: int) -> Iterator[tuple[int, int]]:
        """The number and identity of each later photo, in order."""
        sql = "SELECT number, identity FROM photos WHERE number > ? ORDER BY number LIMIT ?"
        while rows := self.database.rows(sql, photo, PAGE):
            yield from rows
            photo = rows[-1][0]

    def pending_model(self, file: bytes) -> int | None:
        """The number of this model, if a rebuild has begun with it."""
        sql = "SELECT number FROM models WHERE file = ? AND number != (SELECT model FROM settings)"
        return self.database.value(sql, file)

    def photos_without_codes(self, model: int) -> list[int]:
        sql = """SELECT number FROM photos
            WHERE NOT EXISTS (SELECT 1 FROM codes WHERE photo = photos.number AND model = ?)"""
        return [number for (number,) in self.database.rows(sql, model)]

    def _intact(self, what: str, sql: str, photo: int, *values: int) -> bytes:
        """The blob that `sql` selects after its checksum."""
        rows = self.database.rows(sql, photo, *values)
        for crc, blob in rows:
            if isinstance(blob, bytes) and zlib.crc32(blob) == crc:
                return blob
        name = self.name(self.database.value("SELECT identity FROM photos WHERE number = ?", photo))
        cure = "run `edge-reid gallery rebuild`"
        if what != "codes" and self.database.has_table("sync"):
            cure = "sync into a new gallery file, since removing it would erase it at every gate"
        elif what != "codes":
            cure = "remove it and enrol again"
        kind = GalleryError if rows else GoneError
        raise kind(f"{self.path} is damaged in the {what} of {name!r}: {cure}")

    # Steps of a caller's transaction

    def add_identity(self, name: str, identity_id: bytes | None = None) -> int:
        sql = "INSERT INTO identities (id, name) VALUES (?, ?)"
        return self.database.insert(sql, identity_id or new_id(), name)

    def drop_if_empty(self, identities: Iterable[int]) -> None:
        """For new ones whose photos were all refused."""
        sql = """DELETE FROM identities WHERE number = ?
            AND NOT EXISTS (SELECT 1 FROM photos WHERE identity = identities.number)"""
        for identity in identities:
            self.database.rows(sql, identity)

    def add_photo(
        self, identity: int, digest: bytes, jpeg: bytes, received_id: bytes | None = None
    ) -> int:
        sql = "INSERT INTO photos (id, identity, digest, crc, jpeg) VALUES (?, ?, ?, ?, ?)"
        self.ledger.log("enroll", photo_id := received_id or new_id(), received_id is not None)
        return self.database.insert(sql, photo_id, identity, digest, zlib.crc32(jpeg), jpeg)

    def add_codes(self, photo: int, model: int, codes: bytes) -> None:
        """Does nothing if the photo has been removed meanwhile."""
        sql = "INSERT OR REPLACE INTO codes SELECT number, ?, ?, ? FROM photos WHERE number = ?"
        self.database.rows(sql, model, zlib.crc32(codes), codes, photo)

    def add_model(self, file: bytes) -> int:
        return self.database.insert("INSERT INTO models (file) VALUES (?)", file)

    def switch_model(self, model: int) -> None:
        self.database.rows("UPDATE settings SET model = ?", model)
        self.database.rows("DELETE FROM models WHERE number != ?", model)
        self.ledger.log("model")

    def switch_rotation(self, any_rotation: bool) -> None:
        if self.settings()[1] != any_rotation:
            self.database.rows("UPDATE settings SET any_rotation = ?", any_rotation)
            self.ledger.log("settings")

    # Whole changes, on disk when they return

    def remove(self, names: Iterable[Reference]) -> list[bytes]:
        """Erase these identities and their photos: all of them, or none if one is unknown."""
        with self.database.transaction(erasing=True):
            identities = sorted({self.existing(name)[1] for name in names})
            self.ledger.apply([Label(identity) for identity in identities])
        return identities

    def rename(self, old: Reference, new: str) -> None:
        new = checked_name(new)
        with self.database.transaction():
            identity = self.existing(old)[1]
            if any(other != identity for _, other in self.called(new)):
                raise GalleryError(f"the name {new!r} is taken in {self.path}")
            revision = self.ledger.labels([identity])[identity].revision
            self.ledger.apply([Label(identity, new, revision + 1)])

    def merge(self, name: Reference, into: Reference) -> tuple[bytes, bytes]:
        """Make two identities one, which is called as `into` is. Returns the ids that they had."""
        with self.database.transaction():
            pair = self.pair(name, into)
            self.ledger.merge(*pair)
        return pair

    def set_any_rotation(self, wanted: bool) -> None:
        with self.database.transaction():
            self.switch_rotation(wanted)

    def backup(self, destination: Path, overwrite: bool = False) -> None:
        """Copy the gallery as it stands, even while others use it."""
        if destination.exists() and destination.samefile(self.path):
            raise UsageError(f"{destination} is the gallery itself")
        if destination.is_dir() or (destination.exists() and not overwrite):
            raise GalleryError(
                f"{destination} exists: name a new file, or replace one with --force"
            )
        if log_of(destination).exists():  # SQLite would apply that log to the copy, and wreck it
            raise GalleryError(
                f"{destination} is in use, or was when its program stopped: name a new file"
            )
        with staged(destination) as draft:
            draft.touch(self.database.location.stat().st_mode | stat.S_IWUSR)  # no less private
            self.database.copy_to(draft)

    def pair(self, name: Reference, other: Reference) -> tuple[bytes, bytes]:
        """The ids of two identities, which must differ."""
        first, second = self.existing(name)[1], self.existing(other)[1]
        if first == second:
            raise UsageError(f"{name!r} and {other!r} are one identity already")
        return first, second

    def existing(self, name: Reference) -> tuple[int, bytes]:
        """The number and id of the one identity that is meant."""
        if isinstance(name, bytes):
            if (number := self.ledger.number_of(name)) is None:
                raise GalleryError(f"there is no identity {name.hex()} in {self.path}")
            return number, name
        found = self.called(name := checked_name(name))
        if not found:
            raise GalleryError(f"there is no identity {name!r} in {self.path}")
        if len(found) > 1:
            choices = " or ".join(repr(handle(name, identity)) for _, identity in found)
            raise GalleryError(f"{len(found)} identities are called {name!r}: say {choices}")
        return found[0]
