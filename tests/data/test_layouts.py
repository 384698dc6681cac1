import os

import pytest

from edge_reid.data.layouts import Dataset, Sample, read_dataset
from edge_reid.errors import DatasetError


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_a_folder_per_identity_is_enough(tmp_path, monkeypatch):
    make(tmp_path, "007/a.jpg", "007/more/b.PNG", " Ka\u0308se/a.jpg", "notes/a.txt", "README")
    assert read_dataset(tmp_path) == Dataset(
        unsplit=(
            Sample(tmp_path / " Ka\u0308se/a.jpg", "K\xe4se"),
            Sample(tmp_path / "007/a.jpg", "007"),
            Sample(tmp_path / "007/more/b.PNG", "007"),
        )
    )
    monkeypatch.chdir(tmp_path)
    assert [sample.identity for sample in read_dataset(".").unsplit] == ["K\xe4se", "007", "007"]


def test_split_folders_are_splits(tmp_path):
    make(tmp_path, "Train/a/1.jpg", "query/b/1.jpg", "gallery/b/2.jpg", "__MACOSX/a/1.jpg")
    assert read_dataset(tmp_path) == Dataset(
        train=(Sample(tmp_path / "Train/a/1.jpg", "a"),),
        query=(Sample(tmp_path / "query/b/1.jpg", "b"),),
        gallery=(Sample(tmp_path / "gallery/b/2.jpg", "b"),),
    )


def test_splits_may_link_into_a_folder_beside_them(tmp_path):
    make(tmp_path, "all/a/1.jpg", "train/b/1.jpg")
    (tmp_path / "train/a").symlink_to("../all/a")
    assert [sample.identity for sample in read_dataset(tmp_path).train] == ["a", "b"]


def test_a_csv_gives_splits_and_cameras(tmp_path):
    table = tmp_path / "photos.csv"
    table.write_text("image,identity,camera,split\n1.jpg,a,left,Query\n2.jpg,a,,\n")
    assert read_dataset(table) == Dataset(
        query=(Sample(tmp_path / "1.jpg", "a", "left"),), unsplit=(Sample(tmp_path / "2.jpg", "a"),)
    )


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["notes.txt"], "no photos"),
        (["1.jpg", "2.jpg"], "loose photos"),
        (["a/1.jpg", "2.jpg"], "loose photos such as 2.jpg"),
        (["train/1.jpg"], "loose photos"),
        (["train/a/1.jpg", "val/b/1.jpg"], "val lies beside the split folders"),
        (["test/a/1.jpg", "val/b/1.jpg"], "looks like a split"),
        (["unzipped/a/1.jpg", "unzipped/b/1.jpg"], "would become one object"),
        ([os.fsdecode(b"K\xe4se/1.jpg")], "not valid UTF-8"),
    ],
)
def test_an_unclear_folder_is_refused_with_the_cause(tmp_path, names, cause):
    make(tmp_path, *names)
    with pytest.raises(DatasetError, match=cause):
        read_dataset(tmp_path)


def test_a_missing_data_set_is_named(tmp_path):
    with pytest.raises(DatasetError, match="absent: No such file"):
        read_dataset(tmp_path / "absent")
