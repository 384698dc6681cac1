import shutil
from contextlib import closing, contextmanager

import pytest

from edge_reid import Gallery

pytest.importorskip("psycopg", reason="syncing needs the 'fleet' extra")

from benchmarks import chaos, postgres
from edge_reid.fleet.address import Address
from edge_reid.fleet.replica import Replica
from edge_reid.fleet.server import connected
from tests.needs import require


@pytest.fixture(scope="session")
def server():
    require(postgres.programs(), "PostgreSQL: apt install postgresql")
    with postgres.running(durable=False) as started:
        yield started


class Fleet:
    """A database of its own, and the galleries that sync with it."""

    def __init__(self, server, folder):
        self.server, self.folder, self.database = server, folder, server.new_database()
        self.url, self.told = server.url(self.database), []

    def sync(self, *paths, url=None):
        """Each in turn. Gives the result of the last."""
        return [chaos.sync(path, url or self.url, self.told.append) for path in paths][-1]

    def device(self, name):
        self.sync(path := self.folder / f"{name}.db")
        return path

    def sql(self, statement):
        return self.server.sql(statement, self.database)

    def settle(self, *paths):
        """Sync all, and give the names, a photo each, on which they and the server agree."""
        self.sync(*paths, *paths)
        record = chaos.recorded(self.server, self.database)
        assert [chaos.contents(path) for path in paths] == [record] * len(paths)
        return sorted(name for _, name, _ in record)

    @contextmanager
    def replica(self, path):
        with (
            Gallery(path) as gallery,
            closing(Replica(gallery, self.told.append)) as replica,
            connected(Address.parse(self.url)) as connection,
        ):
            yield replica, connection

    def back_up(self):
        self.drop(f"{self.database}_backup")
        self.server.sql(f"CREATE DATABASE {self.database}_backup TEMPLATE {self.database}")

    def restore(self, template=None):
        self.drop(self.database)
        template = template or f"{self.database}_backup"
        self.server.sql(f"CREATE DATABASE {self.database} TEMPLATE {template}")

    def drop(self, database):
        self.server.sql(f"DROP DATABASE IF EXISTS {database} (FORCE)")

    def role(self, rights):
        """The URL of a new role with these rights on the tables."""
        name = f"{self.database}_{len(rights)}"
        self.sql(
            f"""CREATE ROLE {name} LOGIN PASSWORD '{self.server.password}';
            GRANT USAGE ON SCHEMA edge_reid TO {name};
            GRANT {rights} ON ALL TABLES IN SCHEMA edge_reid TO {name}"""
        )
        return self.server.url(self.database, name)


@pytest.fixture
def fleet(server, tmp_path):
    yield (made := Fleet(server, tmp_path))
    made.drop(made.database)


@pytest.fixture
def gates(fleet, blocks):
    """Two galleries in sync, which hold block-0 to block-3."""
    fleet.sync(blocks)
    return blocks, shutil.copy(blocks, fleet.folder / "other.db")


@pytest.fixture
def enroll(photo):
    def enrol(path, name, block, view=0):
        with Gallery(path) as gallery:
            gallery.enroll(name, photo(block, view))

    return enrol


@pytest.fixture
def answer(photo):
    """The name that a gallery gives to a later photo of a block."""

    def ask(path, block):
        with Gallery(path, create=False) as gallery:
            return gallery.match(photo(block, 2)).identity

    return ask
