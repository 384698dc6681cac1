import os
import shutil

import cv2
import numpy as np
import pytest

from edge_reid import Gallery, GalleryError, PhotoError
from edge_reid.errors import UsageError

FORMS = {
    "path": lambda path: path,
    "text": str,
    "bytes": lambda path: path.read_bytes(),
    "array": lambda path: cv2.imread(str(path)),
    "grey array": lambda path: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE),
}


def turned(path, degrees):
    pixels = cv2.imread(str(path))
    height, width = pixels.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(pixels, turn, (width, height))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_photo_may_be_a_path_bytes_or_an_array(gallery, photo, form):
    assert gallery.enroll("new", form(photo(4)))
    assert gallery.match(form(photo(4, 1))).identity == "new"


def test_candidates_come_best_first_and_one_for_each_identity(gallery, photo):
    gallery.enroll("block-2", photo(2, 2))
    match = gallery.match(photo(2, 1), top=10)
    scores = [candidate.score for candidate in match.candidates]
    assert match.identity == match.candidates[0].identity == "block-2"
    assert sorted(c.identity for c in match.candidates) == list(gallery.identities())
    assert 1 >= match.score == scores[0] > scores[1] >= scores[2] >= scores[3] >= 0


def test_a_stranger_and_a_blank_photo_are_unknown(gallery, photo):
    assert gallery.match(photo(9)).identity is None
    assert gallery.match(np.zeros((200, 300, 3), np.uint8)).identity is None


def test_an_empty_gallery_knows_nothing(tmp_path, photo, global_model):
    for name, model in (("local.db", None), ("global.db", global_model)):
        with Gallery(tmp_path / "new" / name, model) as gallery:
            match = gallery.match(photo(0))
        assert (match.identity, match.score, match.candidates) == (None, 0, ())


def test_a_given_threshold_replaces_the_models(gallery, photo):
    match = gallery.match(photo(0, 1), threshold=1)
    assert (match.identity, match.candidates[0].identity) == (None, "block-0")


@pytest.mark.parametrize("wrong", [{"top": 0}, {"threshold": 1.5}, {"threshold": float("nan")}])
def test_impossible_settings_are_refused(gallery, photo, wrong):
    with pytest.raises(UsageError):
        gallery.match(photo(0), **wrong)


@pytest.mark.parametrize("top", [1, 2])
def test_twins_give_unknown_with_both_as_candidates(gallery, photo, top):
    gallery.enroll("twin", photo(1, 2), force=True)
    match = gallery.match(photo(1, 1), top)
    assert match.identity is None
    assert len({c.identity for c in match.candidates} & {"block-1", "twin"}) == top


@pytest.mark.parametrize("wrong", [None, b"", b"text", "missing.jpg", np.zeros((50, 50))])
def test_what_is_no_photo_raises_and_leaves_the_gallery_usable(gallery, photo, wrong):
    with pytest.raises(PhotoError):
        gallery.match(wrong)
    with pytest.raises(PhotoError):
        gallery.enroll("new", wrong)
    assert "new" not in gallery.identities()
    assert gallery.match(photo(0, 1)).identity == "block-0"


def test_any_rotation_is_a_setting_that_the_file_keeps(blocks, photo):
    with Gallery(blocks) as gallery:
        assert gallery.match(turned(photo(0, 1), 180)).identity is None
        gallery.any_rotation = True
        assert gallery.match(turned(photo(0, 1), 180)).identity == "block-0"
    with Gallery(blocks) as gallery:
        assert gallery.any_rotation
        assert gallery.match(turned(photo(1, 1), 140)).identity == "block-1"
        assert gallery.match(turned(photo(9, 1), 140)).identity is None


@pytest.mark.parametrize(
    "name", ["007", "unknown", "'; DROP TABLE photos;--", "../a b%", "托盘 🪵"]
)
def test_any_printable_text_is_a_name(gallery, photo, name):
    gallery.enroll(name, photo(4))
    assert gallery.match(photo(4, 1)).identity == name
    gallery.remove(name)
    assert len(gallery.identities()) == 4


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "a\0b", "\udcff", "x" * 1001, 17, None])
def test_other_names_are_refused(gallery, photo, name):
    with pytest.raises(UsageError):
        gallery.enroll(name, photo(4))
    with pytest.raises(UsageError):
        gallery.rename("block-0", name)


def test_names_that_look_alike_are_one_name(gallery, photo):
    gallery.enroll("cafe\u0301 ", photo(4))
    gallery.enroll("caf\u00e9", photo(4, 1))
    assert gallery.identities()["caf\u00e9"] == 2


def test_renaming_keeps_the_photos_and_never_merges(gallery, photo):
    gallery.rename("block-0", "first")
    assert gallery.match(photo(0, 1)).identity == "first"
    with pytest.raises(GalleryError, match="taken"):
        gallery.rename("block-1", "first")
    with pytest.raises(GalleryError, match="no identity 'block-0'"):
        gallery.rename("block-0", "other")


def test_a_plain_copy_of_the_file_works_whatever_it_is_called(gallery, blocks, photo, answers):
    gallery.enroll("new", photo(4))
    copy = shutil.copy(blocks, blocks.with_name("托盘 #1?mode=ro%20.db"))
    assert answers(copy, 0, 4) == ["block-0", "new"]


def test_a_gallery_in_a_read_only_folder_matches_but_does_not_enrol(blocks, photo, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root may write anywhere
    with Gallery(blocks) as gallery:
        assert gallery.match(photo(0, 1)).identity == "block-0"
        with pytest.raises(GalleryError, match="readonly"):
            gallery.enroll("new", photo(4))
        assert list(blocks.parent.iterdir()) == [blocks]


def test_closing_leaves_one_file_and_a_gallery_that_says_it_is_closed(gallery, blocks, photo):
    gallery.enroll("new", photo(4))
    gallery.close()
    assert list(blocks.parent.iterdir()) == [blocks]
    for use in (lambda: gallery.match(photo(0)), lambda: gallery.remove("new")):
        with pytest.raises(GalleryError, match="closed"):
            use()
