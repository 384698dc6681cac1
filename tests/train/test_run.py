import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from edge_reid import images
from edge_reid.errors import ModelError, PhotoError, UsageError
from edge_reid.train.run import check_destination, held_out_photos, load_run, save_run
from tests.export.runs import run_folder, trained


@pytest.fixture
def folder(lab, tmp_path):
    return shutil.copytree(run_folder(lab), tmp_path / "run")


def read_whole(folder):
    with held_out_photos(folder, run := load_run(folder)) as samples:
        return run, samples


def test_a_run_comes_back_as_it_was_saved(lab, folder):
    saved, (run, samples) = trained(lab), read_whole(folder)
    assert (run.manifest, run.seen) == (saved.run.manifest, saved.run.seen)
    for name, net in saved.run.nets.items():
        torch.testing.assert_close(run.nets[name].state_dict(), net.state_dict(), rtol=0, atol=0)
    assert len({sample.identity for sample in samples}) == 4
    for kept, original in zip(samples, saved.held_out, strict=True):
        assert np.abs(images.load(kept.path) - images.load(original.path).astype(int)).mean() < 2


def test_replacing_a_run_keeps_the_users_files_in_it(lab, folder):
    (folder / "model.reid").write_text("mine")
    other = trained(lab, "paper")
    save_run(folder, other.run, other.held_out[:6], force=True)
    run, samples = read_whole(folder)
    assert (run.manifest.preset, len(samples)) == ("paper", 6)
    assert (folder / "model.reid").read_text() == "mine"
    assert list(folder.parent.iterdir()) == [folder]


def test_a_save_that_fails_leaves_the_old_run_and_nothing_else(lab, folder):
    other = trained(lab, "paper")
    lost = replace(other.held_out[0], path=folder / "absent.jpg")
    with pytest.raises(PhotoError):
        save_run(folder, other.run, [lost], force=True)
    assert load_run(folder).manifest == trained(lab).run.manifest
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("out", ["photos", "photos/a.jpg", "photos/a.jpg/run", "."])
def test_even_force_writes_only_where_a_run_belongs(tmp_path, monkeypatch, out):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.jpg").touch()
    (tmp_path / "run.json").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="--out"):
        check_destination(tmp_path / out, force=True)


@pytest.mark.parametrize("part", ["run.json", "weights.npz", "held-out/0000/00000.jpg"])
def test_a_run_with_a_truncated_file_is_refused(folder, part):
    whole = (folder / part).read_bytes()
    (folder / part).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ModelError, match="damaged"):
        read_whole(folder)


@pytest.mark.parametrize("lost", ["held-out", "held-out/000[1-3]"])
def test_a_run_that_has_lost_its_photos_is_refused(folder, lost):
    for path in list(folder.glob(lost)):
        shutil.rmtree(path)
    with pytest.raises(ModelError, match="damaged"):
        read_whole(folder)


def test_a_newer_run_asks_for_an_upgrade(folder):
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"version": manifest["version"] + 1}))
    with pytest.raises(ModelError, match="upgrade edge-reid"):
        load_run(folder)


def test_a_folder_that_is_no_run_says_what_makes_one(tmp_path):
    with pytest.raises(ModelError, match="edge-reid train"):
        load_run(tmp_path)
