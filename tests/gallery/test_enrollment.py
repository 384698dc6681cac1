import cv2
import numpy as np
import pytest

from edge_reid import EnrollmentRefusedError, Gallery, GalleryError, PhotoError
from edge_reid.gallery.store import Store

NOISE = np.random.default_rng(0).normal(0, 1.5, (260, 400, 1))
TEXTURELESS = {
    "blank": lambda pixels: np.full_like(pixels, 128),
    "black with noise": lambda _: np.uint8(8 + NOISE.repeat(3, axis=2)),
    "blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 20),
}


@pytest.mark.parametrize("spoil", TEXTURELESS.values(), ids=TEXTURELESS)
def test_too_little_texture_is_refused_even_by_force(gallery, photo, spoil):
    with pytest.raises(EnrollmentRefusedError, match="texture"):
        gallery.enroll("new", spoil(cv2.imread(str(photo(4)))), force=True)
    assert "new" not in gallery.identities()


@pytest.mark.parametrize("view", [0, 1])
def test_an_object_under_a_second_name_needs_force(gallery, photo, view):
    with pytest.raises(EnrollmentRefusedError, match="already enrolled as 'block-1'"):
        gallery.enroll("new", photo(1, view))
    assert "new" not in gallery.identities()
    assert gallery.enroll("new", photo(1, view), force=True)


def test_a_different_object_under_an_earlier_name_needs_force(gallery, photo):
    with pytest.raises(EnrollmentRefusedError, match="'block-1' is a different object"):
        gallery.enroll("block-1", photo(4))
    assert gallery.enroll("block-1", photo(4), force=True)
    assert [gallery.match(photo(face, 1)).identity for face in (1, 4)] == ["block-1"] * 2


def test_another_photo_of_the_same_object_is_welcome(gallery, photo):
    assert gallery.enroll("block-1", photo(1, 1))
    assert gallery.identities()["block-1"] == 2


def test_one_call_may_give_a_new_name_several_faces_but_no_object_two_names(gallery, photo):
    pairs = [("box", photo(4)), ("box", photo(5)), ("crate", photo(5, 1)), ("box", photo(4))]
    results = list(gallery.enroll_many(pairs))
    assert [result.added for result in results] == [True, True, False, False]
    assert [result.error is not None for result in results] == [False, False, True, False]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("given", "added"),
    [
        ([("a", 4, 0), ("b", 0, 1), ("a", 5, 0), ("c", 6, 0)], [True, False, True, True]),
        ([("a", 4, 0), ("b", 5, 0), ("c", 4, 1)], [True, True, False]),
        ([("block-0", 4, 0), ("a", 4, 1), ("block-1", 1, 1)], [False, True, True]),
    ],
    ids=["a twin in the gallery", "twins in the batch", "a twin of a refused photo"],
)
def test_a_batch_fares_alike_on_any_number_of_threads(gallery, photo, given, added, threads):
    pairs = [(name, photo(*view)) for name, *view in given]
    assert [each.added for each in gallery.enroll_many(pairs, threads=threads)] == added
    assert (sum(gallery.identities().values()), gallery.check()) == (4 + sum(added), [])
    gallery.merge("block-3", "block-2")
    gallery.enroll("later", photo(7))
    names = [gallery.match(photo(block, 2)).identity for block in (0, 3, 4, 7)]
    assert names == ["block-0", "block-2", "a", "later"]


@pytest.mark.parametrize("force", [False, True])
def test_the_same_photo_again_changes_nothing(blocks, photo, force):
    before = blocks.read_bytes()
    with Gallery(blocks) as gallery:
        assert not gallery.enroll("block-0", photo(0).read_bytes(), force=force)
    assert blocks.read_bytes() == before


def test_a_bad_photo_does_not_stop_the_others(gallery, photo):
    results = list(gallery.enroll_many([("a", photo(4)), ("b", b"text"), ("c", photo(5))]))
    assert [result.added for result in results] == [True, False, True]
    assert isinstance(results[1].error, PhotoError)


def test_a_camera_may_reuse_its_buffer(gallery, photo):
    def frames():
        buffer = cv2.imread(str(photo(0)))
        for block in (4, 5, 6):
            buffer[:] = cv2.imread(str(photo(block)))
            yield f"block-{block}", buffer

    assert all(result.added for result in gallery.enroll_many(frames(), threads=2))
    assert gallery.match(photo(4, 1)).identity == "block-4"


@pytest.mark.parametrize("blocks_given", [[4], [4, 5]])
def test_a_full_disk_leaves_no_trace_of_the_failed_photo(gallery, photo, monkeypatch, blocks_given):
    def add_on_a_full_disk(store, *fields, add=Store.add_photo):
        store.database.rows("PRAGMA max_page_count = 1")  # no more than it has
        return add(store, *fields)

    monkeypatch.setattr(Store, "add_photo", add_on_a_full_disk)
    with pytest.raises(GalleryError, match="full"):
        list(gallery.enroll_many((f"new-{block}", photo(block)) for block in blocks_given))
    assert gallery.match(photo(4, 1)).identity is None
    assert gallery.check() == []
