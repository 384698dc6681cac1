"""A throwaway PostgreSQL server on loopback, for the benchmarks and the tests."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

UNPRIVILEGED = "nobody"  # PostgreSQL will not run as root


def programs() -> Path | None:
    """The folder of its programs, which Debian keeps off the PATH."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = shutil.which("initdb") or max(debian, key=lambda p: float(p.parts[-3]), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, folder: Path, durable: bool) -> None:
        self.folder, self.data, self.password = folder, folder / "data", secrets.token_hex(8)
        self.user = UNPRIVILEGED if os.geteuid() == 0 else None
        (folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
        self._run(
            "initdb", "--no-sync", "--username=owner", "--pwfile=password", "--encoding=UTF8",
            "--auth=scram-sha-256", "--locale=C",
        )  # fmt: skip
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\n"
                f"unix_socket_directories = ''\nfsync = {durable}\n"
            )

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "--timeout=300", "--log=log")

    def crash(self) -> None:
        """Stop with no checkpoint and no farewell to its clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database: str, user: str = "owner") -> str:
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement: str, database: str = "postgres") -> list[tuple]:
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self) -> str:
        self.sql(f"CREATE DATABASE {(name := f'fleet_{secrets.token_hex(4)}')}")
        return name

    def _run(self, program: str, *arguments: str) -> None:
        words = [f"{programs()}/{program}", f"--pgdata={self.data}", *arguments]
        done = subprocess.run(
            words, cwd=self.folder, user=self.user, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")


@contextmanager
def running(durable: bool = True) -> Iterator[Postgres]:
    """Unless `durable`, it does not wait for the disk, which only a power cut would show."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            with suppress(RuntimeError):  # it is stopped already
                server.crash()
