from dataclasses import replace

import numpy as np
import pytest

from edge_reid.data.layouts import read_identity_folders
from edge_reid.data.samples import Sample
from edge_reid.data.simulate import simulate
from edge_reid.evaluate.calibration import calibrate, global_threshold, refit, scarcity_note
from edge_reid.evaluate.protocol import Trial
from edge_reid.evaluate.scoring import score
from edge_reid.evaluate.scratch import code_matcher
from edge_reid.features.photo import Photo
from edge_reid.model.codes import pack_signs
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import load_model
from edge_reid.model.heads import Head
from edge_reid.model.members import Member


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """Two photos each of 160 identities, in order."""
    simulate("lab", folder := tmp_path_factory.mktemp("blocks"), 160, first=1000, views=2)
    return read_identity_folders(folder)


@pytest.fixture(scope="module")
def ensemble():
    return load_model().encoder


@pytest.fixture(scope="module")
def windows(ensemble):
    return ensemble.subset(["brightness", "color", "variance"])


def test_the_threshold_names_other_objects_and_no_strangers(windows, blocks):
    threshold = calibrate(windows, blocks[:80])
    trial = Trial(blocks[80:240:2], blocks[81:240:2] + blocks[240:], frozenset())
    scores = score(windows, threshold, trial)
    assert (scores.strangers, scores.false_match) == (80, 0)
    assert scores.identified > 0.85
    assert threshold.at(10) == threshold.at(100) < threshold.at(1000) < threshold.at(100_000) < 1


def test_the_threshold_lies_a_little_above_the_best_stranger(windows, blocks):
    signs = np.sign([windows.global_outputs(Photo(sample.path)) for sample in blocks[120::2]])
    best = np.triu(signs @ signs.T / windows.bits, 1).max()
    assert best < calibrate(windows, blocks[:120]).base < 1.7 * best


def test_every_handful_of_identities_gives_a_stricter_threshold_than_plenty(windows, blocks):
    plenty = calibrate(windows, blocks[:120]).base
    assert min(calibrate(windows, blocks[at : at + 8]).base for at in range(0, 120, 8)) > plenty


def test_scarce_data_makes_the_local_threshold_stricter_too(ensemble, blocks):
    assert calibrate(ensemble, blocks[:8]).base > calibrate(ensemble, blocks[:80:2]).base


@pytest.mark.parametrize("members", [["variance"], ["local"]])
def test_look_alikes_raise_the_threshold(ensemble, blocks, members):
    encoder, usual = ensemble.subset(members), blocks[:16]
    twins = (*usual[:-1], Sample(usual[-1].path, "twin"))
    assert calibrate(encoder, twins).base > calibrate(encoder, usual).base + 0.05


def test_a_refit_follows_a_real_change_and_not_noise(windows, blocks):
    fitted = calibrate(windows, blocks[:20])
    near, far = (replace(fitted, base=fitted.base * share) for share in (0.99, 0.9))
    assert refit(windows, blocks[:20], near) == near
    assert refit(windows, blocks[:20], far) == fitted


def test_users_are_told_when_identities_are_scarce(blocks):
    assert "Only 39 identities" in scarcity_note(blocks[:78])
    assert scarcity_note(blocks[:80]) is None


def test_one_pair_of_people_dressed_alike_raises_the_threshold_of_a_cnn_above_them():
    rng, owners = np.random.default_rng(0), np.arange(60).repeat(4)
    outputs = rng.normal(size=(60, 2048))[owners] + rng.normal(0, 0.5, (240, 2048))
    outputs[4:8] += outputs[:4]
    encoder = Encoder([Member("cnn", "128x64", 2048, heads=(Head(1, 0, 0, 0, 0),))], {})
    alike = (np.sign(outputs[:4]) @ np.sign(outputs[4:8]).T).max() / 2048
    threshold = global_threshold(code_matcher(encoder, pack_signs(outputs), owners))
    assert alike < threshold.base < 0.65  # which two photos of one person exceed
