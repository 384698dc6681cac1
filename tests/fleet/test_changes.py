import shutil
import subprocess
import threading
from contextlib import closing

import pytest

from benchmarks import postgres
from edge_reid import EnrollmentRefusedError, Gallery, GalleryError
from edge_reid.fleet import local, record
from edge_reid.fleet.parcels import SyncError
from edge_reid.gallery import conflicts, mirror
from edge_reid.gallery.sightings import Sightings
from edge_reid.gallery.store import Store
from edge_reid.parallel import in_order

BLOCKS = [f"block-{n}" for n in range(4)]


def standing(path):
    with closing(Store(path)) as store:
        return conflicts.standing(store)


def test_a_new_device_gets_the_gallery_and_then_only_changes(fleet, blocks, enroll, answer):
    assert fleet.sync(blocks)["sent"] == 4
    new = fleet.device("new")
    assert answer(new, 2) == "block-2"
    enroll(new, "late", 4)
    with Gallery(blocks) as gallery:
        gallery.rename("block-1", "renamed")
        gallery.any_rotation = True
    assert [fleet.sync(new)[key] for key in ("sent", "received")] == [1, 0]
    assert fleet.sync(blocks)["received"] == 1
    assert fleet.settle(blocks, new) == ["block-0", "block-2", "block-3", "late", "renamed"]
    assert answer(blocks, 4) == "late"
    with Gallery(new) as gallery:
        assert gallery.any_rotation
        assert gallery.check() == []
    before = new.read_bytes(), fleet.sql("SELECT head FROM edge_reid.fleet")
    fleet.sync(new)
    assert (new.read_bytes(), fleet.sql("SELECT head FROM edge_reid.fleet")) == before


@pytest.mark.parametrize("remover_first", [True, False])
def test_a_removal_beats_an_enrolment_and_says_so(fleet, gates, enroll, remover_first):
    remover, enroller = gates
    with Gallery(remover) as gallery:
        gallery.remove("block-1")
    enroll(enroller, "block-1", 1, view=1)
    assert fleet.sync(*(gates if remover_first else gates[::-1]))["lost"] == ["block-1"]
    assert "block-1" not in fleet.settle(*gates)
    enroll(enroller, "block-1", 1)
    assert fleet.settle(*gates) == BLOCKS


def test_a_removal_leaves_no_byte_of_the_photo_anywhere(fleet, gates, monkeypatch):
    monkeypatch.setattr(mirror, "UNSAVED_PHOTOS", 1)
    with closing(Store(gates[1])) as store, Sightings(gates[1]) as seen:
        removed, kept = (store.jpeg(number)[-64:] for number in (2, 3))
        seen.add("dock", "named", identity=store.existing("block-1")[1], crop=removed)
    with Gallery(gates[1]) as gallery:
        assert gallery.model
    fleet.sync(gates[1])
    index = (fleet.folder / "other.db.index").read_bytes()

    def holders(piece):
        fleet.sql("CHECKPOINT")
        ((oid,),) = fleet.sql("SELECT oid FROM pg_database WHERE datname = current_database()")
        files = [*fleet.folder.iterdir(), *(fleet.server.data / "base" / str(oid)).iterdir()]
        halves = piece[:32], piece[32:]  # a page may end inside one of them
        return [file for file in files if any(map(file.read_bytes().__contains__, halves))]

    assert len(holders(removed)) == 4
    with Gallery(gates[0]) as gallery:
        gallery.remove("block-1")
    fleet.sync(*gates, url=fleet.role("SELECT, INSERT, UPDATE, DELETE"))
    assert holders(removed) == []
    assert len(holders(kept)) == 3
    assert (fleet.folder / "other.db.index").read_bytes() != index
    assert fleet.sql("SELECT * FROM edge_reid.sightings") == []


def test_one_object_under_two_names_is_reported_and_merged(fleet, gates, enroll, photo):
    enroll(gates[0], "north", 5)
    enroll(gates[1], "south", 5, view=1)
    enroll(gates[1], "other", 6)
    assert {"north", "south"} < set(fleet.settle(*gates))
    twins = [conflicts.Conflict(conflicts.TWINS, ("north", "south"))]
    assert [standing(path) for path in gates] == [twins, twins]
    with Gallery(gates[0]) as first, Gallery(gates[1]) as second:
        assert second.model
        first.merge("south", "north")
        assert fleet.settle(*gates) == [*BLOCKS, "north", "north", "other"]
        assert second.match(photo(5, 2)).identity == "north"
    assert [standing(path) for path in gates] == [[], []]


def test_two_objects_under_one_name_stay_apart_and_are_reported(fleet, gates, enroll, answer):
    enroll(gates[0], "same", 5)
    enroll(gates[1], "same", 6)
    fleet.settle(*gates)
    (clash,) = standing(gates[0])
    assert (clash.kind, standing(gates[1])) == (conflicts.NAMESAKES, [clash])
    with pytest.raises(EnrollmentRefusedError, match=clash.identities[0]):
        enroll(gates[0], "same", 5, view=1)
    with Gallery(gates[0]) as gallery:
        assert gallery.identities()["same"] == 2
        with pytest.raises(GalleryError, match=clash.identities[1]):
            gallery.remove("same")
        gallery.rename(clash.identities[0], "parted")
    fleet.settle(*gates)
    assert {answer(gates[1], 5), answer(gates[1], 6)} == {"same", "parted"}
    assert standing(gates[1]) == []


def test_one_object_under_one_name_becomes_one_identity(fleet, gates, enroll, answer):
    enroll(gates[0], "same", 5)
    enroll(gates[1], "same", 5, view=1)
    fleet.settle(*gates)
    assert (standing(gates[0]), answer(gates[0], 5)) == ([], "same")


def test_copies_and_backups_of_a_gallery_sync_rightly(fleet, blocks, enroll):
    unsynced = shutil.copy(blocks, fleet.folder / "unsynced.db")
    fleet.sync(blocks)
    enroll(blocks, "pending", 4)
    backup = shutil.copy(blocks, fleet.folder / "backup.db")
    with Gallery(blocks) as gallery:
        gallery.remove("block-0")
        gallery.rename("pending", "sent")
    fleet.sync(blocks)
    shutil.copy(backup, blocks)
    enroll(blocks, "restored", 5)
    enroll(backup, "cloned", 6)
    assert fleet.settle(blocks, backup, unsynced) == [*BLOCKS[1:], "cloned", "restored", "sent"]


@pytest.mark.parametrize("template", [None, "template0"], ids=["backup", "empty"])
def test_any_device_refills_a_restored_server(fleet, gates, enroll, template):
    author, witness = gates
    stale = shutil.copy(author, fleet.folder / "stale.db")
    fleet.back_up()
    enroll(author, "late", 4)
    with Gallery(author) as gallery:
        gallery.remove("block-0")
        gallery.rename("block-1", "a")
    with Sightings(witness) as seen:
        seen.add("dock", "unknown")
    fleet.sync(author, witness)
    fleet.restore(template)
    for block in (5, 6, 7):  # so that the server's numbers pass those that the witness knows
        enroll(stale, f"new-{block}", block)
        fleet.sync(stale)
    expected = ["a", "block-2", "block-3", "late", "new-5", "new-6", "new-7"]
    assert fleet.settle(witness, stale, fleet.device("fresh")) == expected
    assert fleet.sql("SELECT gate FROM edge_reid.sightings") == [("dock",)]


def test_a_slow_transaction_is_not_passed_over(fleet, gates, enroll):
    slow, quick = gates
    reader = fleet.device("reader")
    enroll(slow, "slow", 4)
    enroll(quick, "quick", 5)
    later = threading.Thread(target=fleet.sync, args=[quick])
    with fleet.replica(slow) as (replica, server), server.writing(replica.mark.anchor) as change:
        store, state = replica.store, replica.mark.state
        parcel = local.next_parcel(store, state)
        record.store(server, change.number, parcel, lambda id: local.picture(store, state, id))
        later.start()
        while later.is_alive() and not fleet.sql("SELECT 1 FROM pg_locks WHERE NOT granted"):
            later.join(0.05)
        fleet.sync(reader)
    later.join()
    assert fleet.sync(reader)["received"] == 2


def test_two_galleries_may_publish_at_once(fleet, blocks, enroll):
    enroll(other := fleet.folder / "other.db", "other", 4)
    list(in_order(fleet.sync, [blocks, other], threads=2))
    assert fleet.settle(blocks, other) == [*BLOCKS, "other"]


def test_a_first_sync_resumes_where_it_was_cut(fleet, blocks, monkeypatch):
    for module in (local, record):
        monkeypatch.setattr(module, "BATCH", 1)
    for path, way in ((blocks, "sent"), (fleet.folder / "new.db", "received")):
        with fleet.replica(path) as (replica, server):
            for _ in replica.round(server):
                if done := vars(replica.tally)[way]:
                    break
        assert (done, fleet.sync(path)[way]) == (1, 3)


def test_a_damaged_picture_on_the_server_is_not_taken_and_can_be_sent_again(fleet, blocks):
    fleet.sync(blocks)
    fleet.sql("UPDATE edge_reid.pictures SET jpeg = set_byte(jpeg, 999, get_byte(jpeg, 999) # 1)")
    with pytest.raises(SyncError, match="damaged on the server"):
        fleet.device("new")
    fleet.sql("DELETE FROM edge_reid.pictures; DELETE FROM edge_reid.changes")
    assert fleet.settle(blocks, fleet.folder / "new.db") == BLOCKS


def test_sightings_arrive_once_and_follow_assignments_and_merges(fleet, gates):
    with closing(Store(gates[0])) as store:
        ids = [store.existing(name)[1] for name in BLOCKS]
    with Sightings(gates[0]) as north, Sightings(gates[1]) as south:
        north.add("north", "named", identity=ids[0], name="block-0", score=0.9)
        doubt = south.add("south'; --", "near-miss", score=0.4)
        assert [fleet.sync(path)["sightings"] for path in (*gates, *gates)] == [1, 1, 0, 0]
        south.assign(doubt.number, ids[1], "block-1")
    with Gallery(gates[0]) as gallery:
        gallery.merge("block-0", "block-1")
    fleet.sync(*gates)
    assert fleet.sql(
        """SELECT gate, status, sightings.name, identities.name FROM edge_reid.sightings
        JOIN edge_reid.identities ON identities.id = identity ORDER BY gate"""
    ) == [("north", "named", "block-0", "block-1"), ("south'; --", "named", "block-1", "block-1")]


@pytest.mark.matrix
def test_a_dump_restores_to_a_server_that_works(fleet, gates, enroll):
    def run(program, *arguments):
        subprocess.run([postgres.programs() / program, *arguments], check=True)

    run("pg_dump", "--format=custom", "--file", dump := fleet.folder / "dump", fleet.url)
    enroll(gates[0], "late", 4)
    fleet.sync(gates[0])
    fleet.restore("template0")
    run("pg_restore", "--dbname", fleet.url, dump)
    with Gallery(gates[1]) as gallery:
        gallery.remove("block-0")
    assert fleet.settle(*gates, fleet.device("new")) == [*BLOCKS[1:], "late"]
