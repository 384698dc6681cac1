import sqlite3
from contextlib import closing

import pytest

from edge_reid import Gallery
from edge_reid.gallery import mirror


@pytest.fixture
def gallery(blocks):
    with Gallery(blocks) as opened:
        yield opened


@pytest.fixture
def sql(blocks):
    """Run a statement on the gallery file behind edge-reid's back, and give the first column."""

    def run(statement):
        with closing(sqlite3.connect(blocks, isolation_level=None)) as connection:
            return [row[0] for row in connection.execute(statement)]

    return run


@pytest.fixture
def index(blocks, monkeypatch):
    """The path of the gallery's index, which from now on is written for any new photo."""
    monkeypatch.setattr(mirror, "UNSAVED_PHOTOS", 1)
    with Gallery(blocks) as opened:
        assert opened.model
    path = blocks.with_name("blocks.db.index")
    assert path.exists()
    return path


@pytest.fixture
def answers(photo):
    """The names that a freshly opened gallery gives to later photos of these blocks."""

    def ask(path, *asked):
        with Gallery(path, create=False) as opened:
            return [opened.match(photo(block, 1)).identity for block in asked]

    return ask
