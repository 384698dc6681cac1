"""What each release stored opens whole, and works."""

import shutil
from pathlib import Path

import pytest

from edge_reid import Gallery
from edge_reid.features.photo import Photo
from edge_reid.model.file import load_model
from edge_reid.train.run import held_out_photos, load_run

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("samples/*/gallery.db"))
RENAMED = "Kiste für 倉庫"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_there_are_samples():
    assert RELEASES


def test_a_gallery_with_its_index_answers_and_takes_changes(stored, photo):
    with Gallery(stored / "gallery.db", create=False) as gallery:
        assert (gallery.check(), gallery.identities()) == ([], {"007": 2, RENAMED: 1})
        gallery.enroll("new", photo(4))
        names = [gallery.match(photo(block, 1)).identity for block in range(5)]
    assert names == ["007", RENAMED, "007", None, "new"]


def test_sightings_are_listed(stored, cli):
    seen = cli("sightings", stored / "gallery.db", RENAMED, "--json").records
    assert [(each["gate"], each["status"]) for each in seen] == [("north", "named")] * 2


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_a_model_ranks_the_right_block_first(stored, photo, target):
    with Gallery(stored / "new.db", stored / f"{target}.reid") as gallery:
        for block in range(4):
            gallery.enroll(str(block), photo(block))
        firsts = [gallery.match(photo(block, 1)).candidates[0].identity for block in range(4)]
    assert firsts == ["0", "1", "2", "3"]


def test_a_run_computes_what_its_export_does(stored):
    run, exported = load_run(stored / "run"), load_model(stored / "onnx.reid").encoder
    with held_out_photos(stored / "run", run) as samples:
        for held in (Photo(sample.path) for sample in samples):
            trained, rounded = (each.global_outputs(held) > 0 for each in (run.encoder(), exported))
            assert (trained == rounded).mean() > 0.95


@pytest.mark.matrix
def test_a_run_is_exported_again(stored, cli):
    assert cli("export", stored / "run", "--target=onnx").status == 0
