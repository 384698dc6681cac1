"""The gallery's SQLite file: its schema, and how it is opened and committed to."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from edge_reid.errors import GalleryError

APPLICATION_ID = int.from_bytes(b"eRID", "big")
VERSION = 1
PATIENCE = 60  # seconds to wait for another writer
PAGE_BYTES = 4096  # the file is always a whole number of these

# A `number` is a short key within this file; an `id` is random, and the same in every copy.
SCHEMA = (
    "CREATE TABLE models (number INTEGER PRIMARY KEY AUTOINCREMENT, file BLOB NOT NULL)",
    """CREATE TABLE settings (
        model INTEGER NOT NULL REFERENCES models,
        any_rotation INTEGER NOT NULL)""",
    """CREATE TABLE identities (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id BLOB NOT NULL UNIQUE,
        name TEXT NOT NULL)""",
    """CREATE TABLE photos (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id BLOB NOT NULL UNIQUE,
        identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
        digest BLOB NOT NULL,
        crc INTEGER NOT NULL,
        jpeg BLOB NOT NULL)""",
    """CREATE TABLE codes (
        photo INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
        model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
        crc INTEGER NOT NULL,
        codes BLOB NOT NULL,
        UNIQUE (photo, model))""",
    """CREATE TABLE changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id BLOB NOT NULL,
        time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
        kind TEXT NOT NULL,
        subject BLOB)""",
    "CREATE INDEX identities_by_name ON identities (name)",
    "CREATE INDEX photos_by_identity ON photos (identity)",
    "CREATE INDEX photos_by_digest ON photos (digest)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


class Database:
    """One connection, which threads take turns at. Every SQLite error becomes a GalleryError."""

    def __init__(self, path: Path, create: bool) -> None:
        self.path = path  # as the user wrote it, for messages
        self.location = Path(os.path.realpath(path))  # whatever the link or the working folder
        self._turn = threading.RLock()
        if path.is_dir():
            raise GalleryError(f"{path} is a folder, and a gallery is a file such as blocks.db")
        if not create and not path.exists():
            raise GalleryError(f"there is no gallery {path}: `edge-reid enroll` makes one")
        if _is_cut_short(self.location):
            raise GalleryError(f"{path} is cut short, or is not an edge-reid gallery")
        if create and not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        self._connect(create)
        try:
            self._check_format(create)
            # Bytes of removed photos are overwritten, and a commit waits for the disk.
            for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL"):
                self.rows(f"PRAGMA {pragma}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def rows(self, sql: str, *values: Any) -> Sequence[Any]:
        with self._turn, self._translated():
            idle = self._sealed and not self._connection.in_transaction
            if idle and self._sealed != _seal(self.location):  # another user has written to it
                self._connection.close()
                self._connect(create=False)
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def insert(self, sql: str, *values: Any) -> int:
        """Within a transaction, add a row and return its number."""
        self.rows(sql, *values)
        return int(self.value("SELECT last_insert_rowid()"))

    @property
    def is_blank(self) -> bool:
        return not self.value("SELECT count(*) FROM sqlite_master")

    def has_table(self, name: str) -> bool:
        return bool(self.value("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads inside see one state of the file, whatever other processes commit."""
        with self._turn:
            self.rows("SAVEPOINT snapshot")
            try:
                yield
            finally:
                if self._connection.in_transaction:
                    self.rows("RELEASE snapshot")

    @contextmanager
    def transaction(self, erasing: bool = False) -> Iterator[None]:
        """Changes inside are on disk when it ends, or none of them happened."""
        with self._turn:
            self.rows("BEGIN IMMEDIATE")
            try:
                yield
                self.rows("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.rows("ROLLBACK")
            self.empty_log(erasing)

    def empty_log(self, erasing: bool) -> None:
        """Into the main file, so that a plain copy of that file is complete.

        A reader in the way is waited for only if erased bytes would stay until it leaves.
        """
        with self._turn:
            if not erasing:
                self.rows("PRAGMA busy_timeout = 0")
            with suppress(GalleryError):  # a full disk loses nothing committed
                self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
            self.rows(f"PRAGMA busy_timeout = {PATIENCE * 1000}")

    def copy_to(self, path: Path) -> None:
        with self._turn, self._translated(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def _connect(self, create: bool) -> None:
        self._sealed = _seal(self.location)
        mode = "ro&immutable=1" if self._sealed else "rwc" if create else "rw"
        with self._translated():
            self._connection = sqlite3.connect(
                f"{self.location.as_uri()}?mode={mode}", timeout=PATIENCE, isolation_level=None,
                check_same_thread=False, uri=True,
            )  # fmt: skip

    def _check_format(self, create: bool) -> None:
        with self.snapshot():
            blank = self.is_blank
            kind, version = self.value("PRAGMA application_id"), self.value("PRAGMA user_version")
        if blank and create and not kind:
            self.rows(f"PRAGMA page_size = {PAGE_BYTES}")
            self._use_write_ahead_log()
        elif kind != APPLICATION_ID:
            raise GalleryError(f"{self.path} is not an edge-reid gallery")
        elif version > VERSION:
            raise GalleryError(
                f"{self.path} has format version {version}, and this edge-reid reads up to "
                f"{VERSION}: upgrade edge-reid"
            )

    def _use_write_ahead_log(self) -> None:
        """So that matching goes on while another process enrols."""
        for _ in range(PATIENCE * 20):
            try:
                self.rows("PRAGMA journal_mode = WAL")
                return
            except GalleryError as error:
                # SQLite does not wait for this lock itself when two processes create one file.
                if "locked" not in str(error.__cause__):
                    raise
                time.sleep(0.05)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise GalleryError(f"cannot use the gallery {self.path}: {error}") from error
        except (sqlite3.Error, UnicodeDecodeError) as error:  # a message may quote damaged bytes
            raise GalleryError(f"{self.path} is damaged, or no gallery ({error})") from error


def log_of(path: Path) -> Path:
    """SQLite's write-ahead log, which exists while the file is open, and after a crash."""
    return path.with_name(f"{path.name}-wal")


def _is_cut_short(path: Path) -> bool:
    """SQLite would pad such a file with zeros. After a crash, the log holds what is missing."""
    return path.exists() and path.stat().st_size % PAGE_BYTES > 0 and not log_of(path).exists()


def _seal(path: Path) -> tuple[int, int] | None:
    """The file's time and size, if SQLite cannot make its side files and there are none.

    It then opens the file only as immutable, and would never notice a change.
    """
    if not path.exists() or os.access(path.parent, os.W_OK) or log_of(path).exists():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size
