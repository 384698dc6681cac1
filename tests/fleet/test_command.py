import shutil
import subprocess
import sys
import time

import pytest

from edge_reid import Gallery
from edge_reid.cli.sync import syncing
from edge_reid.fleet.follow import in_background
from tests.station.serving import Client, started


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_server_is_remembered_and_its_password_is_not(cli, fleet, blocks, monkeypatch):
    monkeypatch.setenv("EDGE_REID_SYNC_URL", fleet.url)
    assert cli("sync", blocks).stdout.startswith("photos: 4 sent")
    assert cli("sync", "new.db", "--json").records[0]["received"] == 4
    monkeypatch.delenv("EDGE_REID_SYNC_URL")
    password = fleet.server.password
    assert not any(password.encode() in file.read_bytes() for file in fleet.folder.iterdir())
    assert "password" in cli("sync", blocks).stderr
    (passfile := fleet.folder / "pgpass").write_text(f"*:*:*:*:{password}\n")
    passfile.chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(passfile))
    assert cli("sync", blocks).status == 0


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:hunter2@{}/db", "postgresql://owner:a@hunter2@{}/db",
        "postgresql://owner:hunter2/a@{}/db", "postgresql://owner:hunter2%zz@{}/db",
        "postgresql://owner:hunter2?a@{}/db", "postgres:/owner:hunter2@{}/db",
        "postgresql://{}/db?password=hunter2&nonsense=1", "password=a hunter2",
    ],
)  # fmt: skip
def test_no_error_prints_a_password(cli, server, blocks, url):
    url = url.format(f"127.0.0.1:{server.port}")
    for arguments in ((blocks, url), (url,), (url, blocks)):
        done = cli("sync", *arguments)
        assert done.status
        assert "hunter2" not in done.stdout + done.stderr


def test_nothing_is_made_when_there_is_nothing_to_fetch(cli, fleet):
    done = cli("sync", "new.db", fleet.url)
    assert (done.status, list(fleet.folder.iterdir())) == (1, [])
    assert "its first sync publishes it" in done.stderr


def test_a_missing_extra_is_named(cli, blocks, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "'.[fleet]'" in cli("sync", blocks, "dbname=none").stderr


def test_a_later_schema_is_refused(cli, fleet, gates):
    fleet.sql("UPDATE edge_reid.fleet SET version = version + 1")
    assert "upgrade edge-reid" in cli("sync", gates[0], fleet.url).stderr


def test_a_gallery_enters_another_fleet_only_when_told_to(cli, fleet, gates, enroll):
    fleet.restore("template0")
    enroll(stranger := fleet.folder / "stranger.db", "stranger", 4)
    fleet.sync(stranger)
    assert "--join" in cli("sync", gates[0], fleet.url).stderr
    assert fleet.settle(stranger) == ["stranger"]
    assert cli("sync", gates[0], fleet.url, "--join").status == 0
    assert len(fleet.settle(stranger, gates[0])) == 5


def test_sites_that_began_as_copies_of_one_gallery_are_not_one_fleet(cli, fleet, blocks):
    other_site = shutil.copy(blocks, fleet.folder / "lyon.db")
    fleet.sync(blocks)
    fleet.restore("template0")
    fleet.sync(other_site)
    assert "--join" in cli("sync", blocks, fleet.url).stderr


def test_a_sync_in_the_background_pools_no_unrelated_gallery(fleet, gates, enroll):
    enroll(scratch := fleet.folder / "scratch.db", "trial", 4)
    with Gallery(scratch) as gallery, in_background(gallery, fleet.url, fleet.told.append) as done:
        eventually(lambda: fleet.told)
        assert ("has never synced" in fleet.told[0], done()) == (True, False)
    assert "trial" not in fleet.settle(gates[0])
    with Gallery(gates[1]) as gallery, in_background(gallery, fleet.url, print) as done:
        assert done()


def test_a_new_gate_enrols_no_stranger_before_its_first_sync(cli, fleet, gates, photo, tmp_path):
    Gallery(tmp_path / "new.db").close()
    shutil.copytree(photo(1).parent, tmp_path / "inbox")
    url = fleet.server.url("no_such_database")
    seen = cli("watch", "new.db", "inbox", "--once", "--auto-enroll", "--json", "--sync", url)
    assert [each["status"] for each in seen.records] == ["near-miss"] * 3


def test_a_read_only_role_follows_and_keeps_its_own_changes(cli, fleet, gates, enroll, answer):
    url, reader = fleet.role("SELECT"), fleet.folder / "reader.db"
    assert cli("sync", reader, url).status == 0
    enroll(reader, "local", 4)
    enroll(gates[0], "shared", 5)
    fleet.sync(gates[0])
    done = cli("sync", reader, url, "--json")
    assert (done.status, done.records[0]["unsent"], answer(reader, 5)) == (1, 1, "shared")
    assert fleet.sync(reader)["sent"] == 1


def test_a_conflict_is_printed_with_the_command_that_settles_it(cli, fleet, gates, enroll):
    enroll(gates[0], "north", 5)
    enroll(gates[1], "south", 5, view=1)
    fleet.sync(gates[0])
    advice = cli("sync", "other.db", fleet.url).stderr
    assert cli("gallery", "conflicts", "other.db").stdout == advice
    assert cli(*advice.split("edge-reid ")[1].split(), stdin="y\n").status == 0
    assert cli("gallery", "conflicts", "other.db").stdout == ""


def test_background_syncs_outlast_a_crash_of_the_server(fleet, gates, photo):
    with Gallery(gates[0]) as north, Gallery(gates[1]) as south:
        with syncing(north, fleet.url), syncing(south, fleet.url), syncing(south, fleet.url):
            north.enroll("before", photo(4))
            eventually(lambda: "before" in south.identities())
            fleet.server.crash()
            try:
                south.enroll("during", photo(5))
                south.remove("block-0")
            finally:
                fleet.server.start()
            eventually(lambda: "block-0" not in north.identities())
        assert north.match(photo(5, 1)).identity == "during"


def test_a_block_named_on_one_gates_page_is_sighted_at_another(fleet, gates, photo, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    words = [sys.executable, "-m", "edge_reid", "watch", gates[1], inbox, "--gate", "south"]
    sighted = "SELECT gate, status, name FROM edge_reid.sightings"
    with (
        started(gates[0], EDGE_REID_SYNC_URL=fleet.url) as (_, port, _),
        subprocess.Popen([*words, "--sync", fleet.url], stdout=subprocess.DEVNULL) as watcher,
        Gallery(gates[1]) as south,
    ):
        try:
            assert Client(port)("POST", "/api/enroll", photo(4), identity="new").status == 200
            eventually(lambda: "new" in south.identities())
            shutil.copy(photo(4, 1), inbox)
            eventually(lambda: fleet.sql(sighted))
        finally:
            watcher.terminate()
    assert (watcher.returncode, fleet.sql(sighted)) == (0, [("south", "named", "new")])


@pytest.mark.matrix
def test_follow_runs_until_it_is_terminated(fleet, gates, enroll):
    words = [sys.executable, "-m", "edge_reid", "sync", gates[1], fleet.url, "--follow"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as follower:
        try:
            enroll(gates[0], "late", 4)
            fleet.sync(gates[0])
            assert "1 received" in follower.stdout.readline()
        finally:
            follower.terminate()
    assert follower.returncode == 0
