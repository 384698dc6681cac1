from pathlib import Path

import pytest

from edge_reid.data.photos import find_photos, named_photos
from edge_reid.errors import DatasetError, UsageError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def found(*paths):
    return [path.as_posix() for path in find_photos(paths)]


def named(*paths, name=None, id_from=None):
    return [sample.identity for sample in named_photos(paths, name, id_from)]


def test_files_stay_as_given_and_folders_are_searched_in_order():
    make("in/b.JPG", "in/a/z.webp", "in/c/d/e.Tiff", "in/notes.txt", "raw")
    assert found("raw", "in", "gone.jpg") == [
        *("raw", "in/a/z.webp", "in/b.JPG", "in/c/d/e.Tiff", "gone.jpg")
    ]


def test_clutter_is_skipped():
    make("a.jpg", "Thumbs.db", ".DS_Store", "._a.jpg", "__MACOSX/a.jpg", ".cache/a.jpg")
    assert found(".") == ["a.jpg"]
    assert found(".cache") == [".cache/a.jpg"]


def test_links_are_followed_once_and_never_upwards():
    make("in/b/1.jpg", "store/c/1.jpg", "store/other/1.jpg", "outside.jpg")
    for link, target in {
        "in/alias": "b",
        "in/b/loop": "..",
        "in/b/top": "../..",
        "in/c": "../store/c",
        "store/c/up": "..",
        "in/itself": "itself",
        "in/broken.jpg": "nowhere",
    }.items():
        Path(link).symlink_to(target)
    assert found("in") == ["in/b/1.jpg", "in/broken.jpg", "in/c/1.jpg"]


def test_a_folder_of_folders_and_a_csv_name_their_photos():
    make("in/a/1.jpg", "in/a/deeper/2.jpg", "in/test/1.jpg")
    Path("list.CSV").write_text("image,identity\nx.jpg,007\n")
    assert named("in", "list.CSV") == ["a", "a", "test", "007"]


def test_options_name_loose_photos(monkeypatch):
    make("flat/a.1.jpg", "flat/b.jpg")
    assert named("flat", "gone.jpg", name=" Ka\u0308se ") == ["K\xe4se"] * 3
    assert named("flat", id_from="file") == ["a.1", "b"]
    monkeypatch.chdir("flat")
    assert named("b.jpg", ".", id_from="folder") == ["flat"] * 3


@pytest.mark.parametrize(
    "names", [["1.jpg"], ["1.jpg", "a/2.jpg"], ["train/a/1.jpg", "query/b/1.jpg"], ["train/1.jpg"]]
)
def test_an_identity_is_never_guessed(names):
    make(*names)
    for path in (".", names[0]):
        with pytest.raises(UsageError, match="--id-from"):
            named(path)


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("a.jpg", {"name": "a", "id_from": "file"}, "not both"),
        ("a.jpg", {"id_from": "exif"}, "file, folder"),
        ("a.jpg", {"name": " "}, "is empty"),
        ("a.csv", {"name": "a"}, "names its photos itself"),
    ],
)
def test_wrong_usage_names_the_cause(path, options, cause):
    with pytest.raises(UsageError, match=cause):
        named(path, **options)


@pytest.mark.parametrize("name", [None, "a"])
def test_a_folder_without_photos_is_an_error(name):
    with pytest.raises(DatasetError, match="no photos"):
        named(".", name=name)
