import os
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from edge_reid.errors import GalleryError
from edge_reid.gallery.sightings import NAMED, NEAR_MISS, UNKNOWN, Sightings, path_of

A, B = b"a" * 16, b"b" * 16


@pytest.fixture
def log(tmp_path):
    with Sightings(tmp_path / "g.db") as opened:
        yield opened


def test_sightings_are_paged_and_filtered(log):
    start = datetime(2026, 3, 1, 9, tzinfo=timezone(timedelta(hours=1)))
    added = [
        log.add("north", NAMED, identity=who, name="x", crop=b"j", time=start + timedelta(hours=n))
        for n, who in enumerate([A, B, A, A])
    ]
    stranger = log.add("north", UNKNOWN)
    assert added[0].time == "2026-03-01T08:00:00.000Z"
    assert log.recent(2) == [stranger, added[3]]
    assert log.recent(before=added[3].number, identity=A) == [added[2], added[0]]
    assert log.recent(status=UNKNOWN) == [stranger]
    assert list(log.history(since=added[1].time, until=added[3].time)) == added[1:3]
    assert (log.crop(added[0].number), log.crop(stranger.number)) == (b"j", None)


def test_a_cursor_lasts_and_meets_an_assigned_sighting_again(log, tmp_path):
    doubtful, last = log.add("g", NEAR_MISS), log.add("g", UNKNOWN)
    assert log.cursor("erp") is None
    log.set_cursor("erp", last.revision)
    log.assign(doubtful.number, A, "block-1")
    with Sightings(tmp_path / "g.db") as reopened:
        (again,) = reopened.after(reopened.cursor("erp"))
    assert (again.id, again.name, again.status) == (doubtful.id, "block-1", NAMED)
    with pytest.raises(GalleryError, match="no sighting 9"):
        log.assign(9, A, "block-1")


def test_forgetting_leaves_no_byte_and_merging_keeps_the_history(log, tmp_path):
    log.add("g", NAMED, identity=A, name="secret-name", crop=b"secret-crop" * 999)
    kept = log.add("g", NAMED, identity=B, name="other")
    log.forget([A])
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())
    log.reassign([B], A)
    assert [(s.id, s.name) for s in log.recent(identity=A)] == [(kept.id, "other")]


def test_the_cap_takes_old_crops_first_and_old_sightings_last(log):
    log.limit(cap := 200_000)
    for _ in range(40):
        last = log.add("g", UNKNOWN, crop=os.urandom(20_000))
    assert len(log.recent()) == 40
    assert log.crop(last.number)
    assert not log.get(1).has_crop
    for _ in range(150):
        last = log.add("g" * 1000, UNKNOWN)
    assert log.get(1) is None
    assert log.get(last.number)
    assert log.path.stat().st_size < cap + 30_000


def test_the_file_is_as_private_as_its_gallery(tmp_path):
    (tmp_path / "g.db").touch(0o600)
    with Sightings(tmp_path / "g.db") as log:
        assert log.path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("pragma", "message"), [("user_version = 2", "upgrade"), ("application_id = 1", "not hold")]
)
def test_a_later_or_foreign_file_is_refused(log, tmp_path, pragma, message):
    with closing(sqlite3.connect(path_of(tmp_path / "g.db"))) as connection:
        connection.execute(f"PRAGMA {pragma}")
    with pytest.raises(GalleryError, match=message):
        Sightings(tmp_path / "g.db")
