import shutil

import pytest


@pytest.fixture
def listed(cli):
    return lambda path: {
        record["identity"]: record["photos"]
        for record in cli("gallery", "list", path, "--json").records
    }


def test_a_folder_of_folders_makes_a_gallery_with_an_identity_each(cli, photo, tmp_path, listed):
    for block, name in enumerate(["a", "b"]):
        shutil.copytree(photo(block).parent, tmp_path / "photos" / name)
    result = cli("enroll", "new.db", "photos", "--json")
    assert result.status == 0
    assert "built-in" in result.stderr
    assert [(r["image"], r["identity"]) for r in result.records] == [
        (f"photos/{name}/{view}.jpg", name) for name in "ab" for view in range(3)
    ]
    assert listed("new.db") == {"a": 3, "b": 3}

    before = (tmp_path / "new.db").read_bytes()
    again = cli("enroll", "new.db", "photos")
    assert (again.status, again.stdout.count("already enrolled")) == (0, 6)
    assert (tmp_path / "new.db").read_bytes() == before


def test_a_csv_or_an_option_names_loose_photos(cli, photo, tmp_path, listed):
    (tmp_path / "names.csv").write_text(f"image,identity\n{photo(0)},007\n")
    cli("enroll", "new.db", "names.csv")
    cli("enroll", "new.db", photo(1), "--id", "given")
    cli("enroll", "new.db", photo(2), "--id-from", "folder")
    cli("enroll", "new.db", photo(3, 2), "--id-from", "file")
    assert set(listed("new.db")) == {"007", "given", "0000002", "2"}


def test_loose_photos_are_never_named_by_a_guess(cli, photo, tmp_path):
    for loose in (photo(0), photo(0).parent):
        result = cli("enroll", "new.db", loose)
        assert (result.status, result.stdout) == (2, "")
        assert "--id-from" in result.stderr
    assert not list(tmp_path.iterdir())


def test_failed_and_refused_photos_get_a_line_each(cli, blocks, photo, tmp_path, listed):
    (tmp_path / "cut.jpg").write_bytes(photo(5).read_bytes()[:20_000])
    result = cli("enroll", blocks, "cut.jpg", photo(0, 1), photo(4), "--id", "new", "--json")
    cut, refused, taken = result.records
    assert result.status == 1
    assert set(cut) == set(refused) == {"image", "error"}
    assert "block-0" in refused["error"]
    assert (taken["identity"], listed(blocks)["new"]) == ("new", 1)


def test_force_adds_a_face_to_a_name_from_an_earlier_command(cli, blocks, photo, listed):
    refused = cli("enroll", blocks, photo(4), "--id", "block-0")
    assert (refused.status, refused.stdout) == (1, "")
    assert "--force" in refused.stderr
    assert cli("enroll", blocks, photo(4), "--id", "block-0", "--force").status == 0
    assert listed(blocks)["block-0"] == 2


def test_a_gallery_keeps_its_model(cli, photo, global_model, tmp_path):
    model = shutil.copy(global_model, tmp_path / "own.reid")
    for block in (0, 1):
        assert cli("enroll", "new.db", photo(block), "--id", block, "--model", model).status == 0
    model.unlink()
    assert cli("match", "new.db", photo(1), "--json").records[0]["identity"] == "1"

    result = cli("enroll", "new.db", photo(2), "--id", "2", "--model", "builtin")
    assert result.status == 1
    assert "gallery rebuild" in result.stderr


def test_a_damaged_model_makes_no_gallery(cli, photo, global_model, tmp_path):
    (model := tmp_path / "cut.reid").write_bytes(cut := global_model.read_bytes()[:-100])
    result = cli("enroll", "new.db", photo(0), "--id", "a", "--model", model)
    assert (result.status, len(result.stderr.splitlines())) == (1, 1)
    assert (list(tmp_path.iterdir()), model.read_bytes()) == ([model], cut)


def test_file_names_that_recur_in_other_folders_do_not_merge_objects(cli, photo):
    photos = photo(0, 0), photo(1, 0), photo(2, 1)
    done = cli("enroll", "new.db", *photos, "--id-from", "file", "--json")
    assert done.status == 1
    assert [record.get("identity") for record in done.records] == ["0", None, "1"]
    assert "a different object" in done.records[1]["error"]


def test_a_missing_folder_does_not_stop_the_others(cli, tmp_path, photo):
    (tmp_path / "in" / "block").mkdir(parents=True)
    (tmp_path / "in" / "block" / "0.jpg").write_bytes(photo(0).read_bytes())
    done = cli("enroll", "new.db", "gone", "in", "--json")
    assert done.status == 1
    assert [record.get("identity") for record in done.records] == [None, "block"]
    assert "no such file or folder" in done.records[0]["error"]
