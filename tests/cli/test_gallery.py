import sqlite3
from contextlib import closing

import pytest

from edge_reid import Gallery


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def foreign_database(path):
    path.unlink()
    run_sql(path, "CREATE TABLE orders (number)")


def edited(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


SPOILED = {
    "text": (edited(lambda _: b"\n"), "not an edge-reid gallery"),
    "noise": (edited(lambda data: data[::-1]), "no gallery"),
    "foreign": (foreign_database, "not an edge-reid gallery"),
    "newer": (lambda path: run_sql(path, "PRAGMA user_version = 99"), "upgrade edge-reid"),
    "cut by pages": (edited(lambda data: data[:-8192]), "damaged"),
    "cut within a page": (edited(lambda data: data[:-512]), "cut short"),
    "schema": (edited(lambda data: data.replace(b"CREATE TABLE", b"CREATE \xffABLE")), "damaged"),
}


@pytest.fixture
def readers(photo):
    """Every command that needs a gallery to exist, as a function of its path."""
    return lambda path: [
        ("match", path, photo(0)),
        *(("gallery", command, path) for command in ("info", "list", "check", "rebuild")),
        ("gallery", "remove", path, "block-0", "--yes"),
        ("gallery", "rename", path, "block-0", "other"),
        ("gallery", "backup", path, "copy.db"),
        ("gallery", "set", path, "--any-rotation"),
    ]


@pytest.mark.parametrize(("spoil", "reason"), SPOILED.values(), ids=SPOILED)
def test_every_command_refuses_a_bad_gallery_and_leaves_it_untouched(
    cli, blocks, photo, readers, spoil, reason
):
    spoil(blocks)
    before = blocks.read_bytes()
    for command in [*readers(blocks), ("enroll", blocks, photo(4), "--id", "new")]:
        result = cli(*command)
        assert (result.status, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
        assert reason in result.stderr
        assert (list(blocks.parent.iterdir()), blocks.read_bytes()) == ([blocks], before)


def test_a_gallery_with_a_damaged_model_is_not_enrolled_into(cli, blocks, photo):
    run_sql(blocks, "UPDATE models SET file = substr(file, 9)")
    before = blocks.read_bytes()
    assert cli("enroll", blocks, photo(4), "--id", "new", "--any-rotation").status == 1
    assert blocks.read_bytes() == before


def test_only_enroll_makes_a_gallery(cli, readers, tmp_path):
    for command in readers("typo.db"):
        result = cli(*command)
        assert result.status == 1
        assert "no gallery typo.db" in result.stderr
    assert not list(tmp_path.iterdir())


def test_info_and_list_count_identities_and_photos(cli, blocks, photo):
    cli("enroll", blocks, photo(0, 1), "--id", "block-0")
    (info,) = cli("gallery", "info", blocks, "--json").records
    assert (info["identities"], info["photos"]) == (4, 5)
    assert "identities   4\n" in cli("gallery", "info", blocks).stdout
    assert cli("gallery", "list", blocks, "--json").records[:2] == [
        {"identity": "block-0", "photos": 2},
        {"identity": "block-1", "photos": 1},
    ]


@pytest.mark.parametrize(("typed", "removed"), [("y\n", True), ("n\n", False), ("", False)])
def test_remove_asks_first(cli, blocks, typed, removed):
    result = cli("gallery", "remove", blocks, "block-0", stdin=typed)
    assert (result.status, result.stdout.strip()) == (0 if removed else 1, "")
    assert ("block-0" not in cli("gallery", "list", blocks).stdout) == removed


def test_remove_takes_all_the_names_or_none(cli, blocks):
    assert cli("gallery", "remove", blocks, "block-0", "typo", "--yes").status == 1
    assert cli("gallery", "remove", blocks, "block-1", "block-2", "--yes").status == 0
    assert cli("gallery", "list", blocks).stdout == "block-0\t1\nblock-3\t1\n"


@pytest.mark.parametrize(("typed", "photos"), [("y\n", 2), ("n\n", 1), ("", 1)])
def test_merge_asks_first(cli, blocks, typed, photos):
    cli("gallery", "merge", blocks, "block-0", "block-1", stdin=typed)
    assert f"block-1\t{photos}\n" in cli("gallery", "list", blocks).stdout


def test_rename_changes_the_answer(cli, blocks, photo):
    assert cli("gallery", "rename", blocks, "block-0", "first").status == 0
    assert cli("match", blocks, photo(0, 1), "--json").records[0]["identity"] == "first"


def test_backup_replaces_a_file_only_by_force_and_never_the_gallery(cli, blocks, tmp_path):
    (copy := tmp_path / "copy.db").write_text("precious")
    assert cli("gallery", "backup", blocks, copy).status == 1
    assert copy.read_text() == "precious"
    assert cli("gallery", "backup", blocks, blocks, "--force").status == 2
    assert cli("gallery", "backup", blocks, copy, "--force").status == 0
    assert cli("gallery", "check", copy)[:2] == (0, "ok: 4 identities, 4 photos\n")
    assert set(tmp_path.iterdir()) == {blocks, copy}


def test_check_names_the_damage_and_rebuild_mends_it(cli, blocks):
    run_sql(blocks, "UPDATE codes SET crc = crc + 1 WHERE photo = 3")
    result = cli("gallery", "check", blocks)
    assert result.status == 1
    assert "block-2" in result.stdout
    assert cli("gallery", "rebuild", blocks, "--model", "builtin-tflite").status == 0
    assert cli("gallery", "check", blocks).status == 0
    assert "tflite" in cli("gallery", "info", blocks).stdout


def test_any_rotation_stays_until_it_is_changed(cli, blocks, photo):
    cli("enroll", blocks, photo(4), "--id", "a", "--any-rotation")
    cli("enroll", blocks, photo(5), "--id", "b")
    assert cli("gallery", "info", blocks, "--json").records[0]["any_rotation"]
    cli("gallery", "set", blocks, "--upright")
    assert not cli("gallery", "info", blocks, "--json").records[0]["any_rotation"]


def test_exported_photos_enrol_again_under_the_same_names(cli, blocks, photo, tmp_path):
    names = ["=cmd|' /C calc'!A0", "'-5;@x", '../木, "é"', "007"]
    with Gallery(blocks) as gallery:
        for block, name in enumerate(names):
            gallery.rename(f"block-{block}", name)
    assert cli("gallery", "export", blocks, "out").status == 0
    assert ",'=cmd" in (tmp_path / "out/photos.csv").read_text("utf-8-sig")
    assert cli("enroll", "new.db", "out/photos.csv").status == 0
    found = cli("match", "new.db", *(photo(block, 1) for block in range(4)), "--json").records
    assert [each["identity"] for each in found] == names
    assert cli("gallery", "export", blocks, "out").status == 2


def test_export_keeps_apart_two_identities_that_share_a_name(cli, blocks):
    run_sql(blocks, "UPDATE identities SET name = 'block-0' WHERE name = 'block-1'")
    assert cli("gallery", "export", blocks, "out").status == 0
    names = [
        each["identity"] for each in cli("enroll", "new.db", "out/photos.csv", "--json").records
    ]
    assert [name.partition("#")[0] for name in names] == [
        "block-0",
        "block-0",
        "block-2",
        "block-3",
    ]
    assert len(set(names)) == 4


def test_export_rescues_what_is_left_of_a_damaged_gallery(cli, blocks, tmp_path):
    run_sql(blocks, "UPDATE photos SET jpeg = x'00' WHERE number = 2")
    run_sql(blocks, "UPDATE models SET file = x'00'")
    done = cli("gallery", "export", blocks, "out")
    assert (done.status, "'block-1'" in done.stderr) == (1, True)
    assert len(list(tmp_path.glob("out/*/*.jpg"))) == 3
