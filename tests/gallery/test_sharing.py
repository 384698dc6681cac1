import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_reid import EnrollmentRefusedError, Gallery, GalleryError
from edge_reid.gallery.store import Store


def test_two_galleries_on_one_file_see_each_others_changes(gallery, blocks, photo):
    assert gallery.match(photo(4, 1)).identity is None
    with Gallery(blocks) as other:
        other.enroll("new", photo(4))
        with pytest.raises(EnrollmentRefusedError):
            gallery.enroll("again", photo(4, 2))
        other.rename("new", "renamed")
        assert gallery.match(photo(4, 1)).identity == "renamed"
        other.remove("renamed")
        other.enroll("successor", photo(5))
        assert [gallery.match(photo(n, 1)).identity for n in (4, 5)] == [None, "successor"]


def test_threads_match_while_others_enrol_and_remove(gallery, photo):
    def work(block):
        name = f"block-{block}"
        for _ in range(3):
            gallery.enroll(name, photo(block))
            assert gallery.match(photo(block, 1)).identity == name
            gallery.remove(name)
            assert gallery.match(photo(block % 4, 1)).identity == f"block-{block % 4}"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4, 8)))
    assert len(gallery.identities()) == 4
    assert gallery.check() == []


def test_a_match_does_not_wait_while_a_photo_is_written(gallery, photo, monkeypatch):
    answers = []

    def add_and_match(store, *fields, add=Store.add_codes):
        add(store, *fields)
        asked = [pool.submit(gallery.match, photo(block, 1)) for block in (0, 4)]
        answers.extend(each.result(timeout=120).identity for each in asked)

    monkeypatch.setattr(Store, "add_codes", add_and_match)
    with ThreadPoolExecutor(1) as pool:
        gallery.enroll("new", photo(4))
    assert answers == ["block-0", None]
    assert gallery.match(photo(4, 1)).identity == "new"


def test_a_race_to_make_a_gallery_and_name_one_object_has_one_winner(tmp_path, photo):
    def enrol(view):
        with Gallery(tmp_path / "new.db") as gallery:
            (result,) = gallery.enroll_many([(f"name-{view}", photo(0, view))])
        return result.added

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(enrol, range(3))) == 1


def test_a_killed_process_keeps_all_that_it_acknowledged(gallery, blocks, photo):
    # Small commits, so that the kill lands among them.
    program = (
        "from edge_reid.gallery import gallery; gallery.ENROLL_BATCH = 1;"
        "from edge_reid.cli import main; main()"
    )
    photos = [photo(block, view) for block in range(4, 12) for view in (0, 2)]
    command = [sys.executable, "-c", program, "enroll", blocks, *photos, "--id-from=folder"]
    assert gallery.match(photo(4, 1)).identity is None
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.kill()
        lines += process.stdout.readlines()
    assert gallery.match(photo(4, 1)).identity == "0000004"
    gallery.close()
    with Gallery(blocks) as reopened:
        assert reopened.check() == []
        for record in map(json.loads, lines):
            assert not reopened.enroll(record["identity"], record["image"])


def test_a_backup_made_during_enrolment_is_whole(gallery, blocks, photo, answers):
    copies = [blocks.with_name(f"copy-{n}.db") for n in range(4)]
    with Gallery(blocks) as other, ThreadPoolExecutor(1) as pool:
        for block, copy in enumerate(copies, 4):
            enrolling = pool.submit(other.enroll, f"block-{block}", photo(block))
            gallery.backup(copy)
            assert enrolling.result()
    assert answers(copies[-1], 0, 6) == ["block-0", "block-6"]
    for copy in copies:
        with Gallery(copy) as opened:
            assert opened.check() == []


def test_a_backup_never_replaces_a_gallery_that_is_in_use(gallery, blocks):
    with Gallery(live := blocks.with_name("live.db")), pytest.raises(GalleryError, match="in use"):
        gallery.backup(live, overwrite=True)


def test_a_backup_is_as_private_as_its_gallery(gallery, blocks):
    blocks.chmod(0o600)
    gallery.backup(copy := blocks.with_name("copy.db"))
    assert copy.stat().st_mode == blocks.stat().st_mode


def test_a_reader_that_may_not_write_the_folder_sees_later_changes(blocks, photo, monkeypatch):
    def read_only(job):
        with monkeypatch.context() as patch:
            patch.setattr("os.access", lambda *_: False)
            return job()

    with read_only(lambda: Gallery(blocks, create=False)) as reader:
        assert read_only(lambda: reader.match(photo(5, 1))).identity is None
        with Gallery(blocks) as writer:
            writer.enroll("late", photo(5))
        assert read_only(lambda: reader.match(photo(5, 1))).identity == "late"
