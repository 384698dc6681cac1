"""A connection to the server, and the order that it puts changes in.

Writers take turns at one row, which numbers their changes. So numbers commit in order, and a
reader that has seen one has seen all before it, which a sequence would not promise.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.adapt import Loader

from edge_reid.fleet.address import Address
from edge_reid.fleet.parcels import Choice, SyncError
from edge_reid.fleet.schema import SCHEMA, VERSION
from edge_reid.gallery.ledger import Change, new_id

CHANNEL = "edge_reid"
PUBLISHING_LOCK = int.from_bytes(b"eRID", "big")
# A device that vanishes during its turn must not hold up the others for long.
SESSION = """SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '60s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 30000; SET jit = off;
    SET default_transaction_isolation = 'read committed'"""


class RewoundError(SyncError):
    """The server has lost a change that the gallery knows it had."""


@dataclass(frozen=True)
class Status:
    fleet: str  # a random id, which its galleries give to a server that replaces it
    head: int  # the number of its last change
    writable: bool
    settings: dict[str, Choice]


class _IdLoader(Loader):
    format = psycopg.pq.Format.BINARY

    def load(self, data: Any) -> bytes:
        return bytes(data)


def as_uuid(identifier: bytes | None) -> uuid.UUID | None:
    return None if identifier is None else uuid.UUID(bytes=identifier)


def as_uuids(identifiers: Iterable[bytes]) -> list[uuid.UUID | None]:
    return list(map(as_uuid, identifiers))


@contextmanager
def connected(address: Address) -> Iterator["Server"]:
    """Inside, every PostgreSQL error becomes a SyncError."""
    try:
        connection = psycopg.connect(address.conninfo, autocommit=True, client_encoding="utf8")
        try:
            yield Server(connection, address)
        finally:
            connection.close()
    except psycopg.Error as error:
        reason = error.diag.message_primary or " ".join(str(error).split("\n")[0].split())
        raise SyncError(f"cannot sync with the server: {reason}") from None


class Server:
    def __init__(self, connection: psycopg.Connection[Any], address: Address) -> None:
        self.connection, self.address = connection, address
        connection.adapters.register_loader("uuid", _IdLoader)
        connection.execute(SESSION)

    def rows(self, sql: str, *values: Any) -> Sequence[Any]:
        cursor = self.connection.execute(sql, values, binary=True)
        return cursor.fetchall() if cursor.description else ()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def status(self) -> Status | None:
        """None if no gallery has been published."""
        if not self.value("SELECT to_regclass('edge_reid.fleet') IS NOT NULL"):
            return None
        version = self.value("SELECT version FROM edge_reid.fleet")
        if version is None:
            raise SyncError("the server's tables are empty: is a backup being restored?")
        if version > VERSION:
            raise SyncError(
                f"the server has schema version {version}, and this edge-reid knows up to "
                f"{VERSION}: upgrade edge-reid"
            )
        ((fleet, head, writable),) = self.rows(
            """SELECT id, head, has_table_privilege('edge_reid.fleet', 'UPDATE')
                AND current_setting('transaction_read_only') = 'off' FROM edge_reid.fleet"""
        )
        settings = self.rows("SELECT name, revision, value FROM edge_reid.settings")
        return Status(fleet.hex(), head, writable, {row[0]: row[1:] for row in settings})

    def create(self, fleet: str) -> Status:
        with self.connection.transaction():
            self.rows("SELECT pg_advisory_xact_lock(%s)", PUBLISHING_LOCK)
            # A query sees what was committed during the wait, and to_regclass's cache may not.
            sql = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('edge_reid', 'fleet')"
            if not self.value(sql):  # else another device was quicker
                self.connection.execute(SCHEMA)
                sql = "INSERT INTO edge_reid.fleet VALUES (%s, %s, 0)"
                self.rows(sql, VERSION, uuid.UUID(fleet))
        status = self.status()
        assert status is not None
        return status

    def verify(self, anchor: Change) -> None:
        """Ids are random, so a server that has this change has all that came before it."""
        if anchor.number and self._change(anchor.number) != anchor:
            raise RewoundError("the server has lost changes")

    @contextmanager
    def writing(self, anchor: Change, announce: bool = True) -> Iterator[Change]:
        """One new change, which is committed on leaving."""
        with self.connection.transaction():
            number = self.value("UPDATE edge_reid.fleet SET head = head + 1 RETURNING head")
            self.verify(anchor)
            change = Change(number, new_id())
            self.rows("INSERT INTO edge_reid.changes VALUES (%s, %s)", number, as_uuid(change.id))
            yield change
            if announce:
                self.rows(f"NOTIFY {CHANNEL}")

    @contextmanager
    def reading(self, anchor: Change) -> Iterator[Change]:
        """Reads inside see the server as it was after the change that this gives."""
        with self.connection.transaction():
            self.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            # Before the snapshot is taken, to which a shelf rewritten later would look empty.
            self.rows("LOCK TABLE ONLY edge_reid.pictures IN ACCESS SHARE MODE")
            self.verify(anchor)
            yield self._change(self.value("SELECT head FROM edge_reid.fleet"))

    def listen(self) -> bool:
        """Ask to be told of changes. A standby server cannot do that."""
        with suppress(psycopg.errors.ReadOnlySqlTransaction):
            self.rows(f"LISTEN {CHANNEL}")
            return True
        return False

    def has_news(self, seconds: float) -> bool:
        """Wait at most so long to be told of a change."""
        return bool(list(self.connection.notifies(timeout=seconds, stop_after=1)))

    def _change(self, number: int) -> Change:
        sql = "SELECT id FROM edge_reid.changes WHERE number = %s"
        return Change(number, self.value(sql, number) or b"")
