import shutil
import tracemalloc

import cv2
import numpy as np
import pytest

from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import DatasetError, PhotoError
from edge_reid.evaluate.protocol import Trial, make_trial
from edge_reid.evaluate.scoring import score
from edge_reid.model.file import load_model
from edge_reid.model.threshold import Threshold


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture
def scored(model):
    return lambda gallery, queries, withheld=(): score(
        model.encoder, model.manifest.threshold, Trial(gallery, queries, frozenset(withheld))
    )


@pytest.fixture
def views(photo):
    return lambda blocks, *views, camera=None: tuple(
        Sample(photo(block, view), str(block), camera) for block in blocks for view in views
    )


def test_easy_photos_score_perfectly_and_strangers_are_counted_apart(scored, views):
    scores = scored(views(range(3), 0), views(range(5), 1))
    assert (scores.rank1, scores.map, scores.minp, scores.identified) == (1, 1, 1, 1)
    assert (scores.false_match, scores.stranger_false_match) == (0, 0)
    assert (scores.queries, scores.strangers, scores.gallery) == (3, 2, 3)


def test_a_photo_never_meets_itself(scored, photo):
    unrelated = tuple(Sample(photo(block), str(block // 2)) for block in range(4))
    assert scored(unrelated, unrelated).identified == 0


def test_an_identitys_only_photo_distracts_but_does_not_ask(scored, views):
    photos = views([0], 0, 1) + views([1], 0)
    scores = scored(photos, photos)
    assert (scores.queries, scores.strangers, scores.gallery) == (2, 0, 3)


def test_an_objects_photos_from_the_querys_own_camera_are_ignored(scored, views, photo):
    other_face = Sample(photo(5), "0", "B")
    gallery = (*views([0, 1], 0, camera="A"), other_face)
    same, other = (scored(gallery, views([0, 1], 1, camera=camera)) for camera in "AB")
    assert (same.queries, same.identified, same.strangers) == (1, 0, 0)
    assert (other.queries, other.identified) == (2, 1)


def test_the_second_pass_asks_without_the_withheld_photos(scored, views):
    scores = scored(views(range(3), 0), views(range(3), 1, 2), withheld=["1"])
    assert (scores.queries, scores.identified) == (6, 1)
    assert (scores.strangers, scores.stranger_false_match) == (2, 0)


def test_a_named_stranger_counts_in_both_rates(model, views):
    names_anything = Threshold(base=0, growth=0, rival=1)
    trial = Trial(views([0], 0), views([0, 1], 1), frozenset())
    scores = score(model.encoder.subset(["brightness"]), names_anything, trial)
    assert (scores.identified, scores.false_match, scores.stranger_false_match) == (1, 0.5, 1)


def test_a_refused_enrolment_is_a_miss(scored, views, tmp_path):
    cv2.imwrite(str(blank := tmp_path / "blank.png"), np.zeros((99, 99), np.uint8))
    scores = scored((*views([0], 0), Sample(blank, "1")), views([0, 1], 1))
    assert (scores.refused, scores.queries, scores.identified) == (1, 2, 0.5)


@pytest.mark.parametrize("members", [["local", "color"], ["color"], ["local"]])
def test_a_tie_between_copies_of_a_photo_never_favours_the_right_one(
    model, photo, tmp_path, members
):
    gallery = tuple(Sample(shutil.copy(photo(0), tmp_path / f"{n}.jpg"), n) for n in "ab")
    trial = Trial(gallery, tuple(Sample(photo(0, 1), name) for name in "ab"), frozenset())
    scores = score(model.encoder.subset(members), model.manifest.threshold, trial)
    assert (scores.rank1, scores.map) == (0, 0.5)


def test_a_data_set_without_pairs_says_what_it_lacks(model, views):
    trial = make_trial(Dataset(unsplit=views(range(2), 0)))
    with pytest.raises(DatasetError, match="two photos"):
        score(model.encoder, model.manifest.threshold, trial)


def test_by_default_an_unreadable_photo_stops_the_trial(scored, views, tmp_path):
    with pytest.raises(PhotoError, match=r"missing\.jpg"):
        scored(views([0], 0), (Sample(tmp_path / "missing.jpg", "0"),))


def test_the_distances_of_all_queries_are_never_held_at_once(model, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)  # each holds photos
    encoder, rng = model.encoder.subset(["brightness"]), np.random.default_rng(0)
    samples = [Sample(tmp_path / f"{n}.bmp", str(n // 2)) for n in range(1500)]
    for sample in samples:
        cv2.imwrite(str(sample.path), rng.integers(0, 256, (16, 16), np.uint8))
    score(encoder, model.manifest.threshold, make_trial(Dataset(unsplit=samples[:20])))  # compiles
    tracemalloc.start()
    scores = score(encoder, model.manifest.threshold, make_trial(Dataset(unsplit=samples)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * scores.queries * scores.gallery  # as float32
