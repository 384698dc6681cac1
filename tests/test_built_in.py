"""The built-in model, as users meet it. The benchmarks measure the same things at full size."""

import cv2
import numpy as np
import pytest

from benchmarks import lookalikes
from benchmarks.surfaces import warped
from edge_reid import EnrollmentRefusedError, Gallery
from edge_reid.data.simulate import photograph, simulate, surface
from edge_reid.model.file import ASSETS

FIRST = 600_000


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    simulate("gate", folder := tmp_path_factory.mktemp("gate"), 60, FIRST, views=2)
    return sorted(folder.iterdir())


@pytest.fixture(scope="module", params=["builtin", "builtin-tflite"])
def gallery(request, gate, tmp_path_factory):
    with Gallery(tmp_path_factory.mktemp("gallery") / "gate.db", request.param) as gallery:
        for block in gate[:40]:
            gallery.enroll(block.name, block / "0.jpg")
        yield gallery


def test_the_models_and_their_run_fit_in_two_megabytes():
    assert sum(path.stat().st_size for path in ASSETS.rglob("*") if path.is_file()) < 2_000_000


def test_branded_blocks_are_named_and_their_strangers_are_not(gallery, gate):
    answers = [gallery.match(block / "1.jpg").identity for block in gate]
    assert answers == [block.name for block in gate[:40]] + [None] * 20


def test_blocks_are_named_across_the_pose_envelope(gallery, gate):
    answers = [gallery.match(warped(b / "1.jpg", n, 15)).identity for n, b in enumerate(gate[:40])]
    assert sum(answer == block.name for answer, block in zip(answers, gate, strict=False)) >= 37


@pytest.mark.parametrize(("enrolled", "asked"), [(480, 128), (128, 480), (128, 128), (480, 8000)])
def test_any_photo_size_will_do(tmp_path, enrolled, asked):
    layers = surface("lab", FIRST)

    def sized(view, width):
        pixels, size = photograph("lab", FIRST, view, layers), (width, width * 3 // 5)
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if width < 480 else 1)

    with Gallery(tmp_path / "one.db") as gallery:
        gallery.enroll("block", sized(0, enrolled))
        assert gallery.match(sized(1, asked)).identity == "block"


def test_many_nearly_equal_photos_of_one_object_do_not_hide_it(tmp_path, gate):
    pixels = cv2.imread(str(gate[0] / "0.jpg"))
    with Gallery(tmp_path / "frames.db") as gallery:
        list(gallery.enroll_many(("block", pixels + np.uint8(n)) for n in range(30)))
        assert gallery.identities() == {"block": 30}
        assert gallery.match(gate[0] / "1.jpg").identity == "block"
        assert gallery.match(gate[1] / "1.jpg").identity is None


@pytest.mark.parametrize("case", lookalikes.CASES)
@pytest.mark.parametrize(
    "designs", [range(100, 102), pytest.param(range(102, 108), marks=pytest.mark.matrix)], ids=str
)
def test_objects_that_only_share_a_mark_are_not_taken_for_each_other(tmp_path, case, designs):
    for design in designs:
        with Gallery(tmp_path / f"{design}.db") as gallery:
            try:
                gallery.enroll("one", lookalikes.photo(case, design, 0, 0))
            except EnrollmentRefusedError:
                continue
            assert gallery.match(lookalikes.photo(case, design, 1, 1)).identity is None


@pytest.mark.parametrize(
    ("case", "design", "stranger"),
    [("grid_coarse", 214, 5), ("background_labelled", 201, 3), ("blurred_marked", 312, 2)],
)
def test_nor_with_a_faint_pattern_a_slipped_label_or_blurred_print(
    tmp_path, case, design, stranger
):
    with Gallery(tmp_path / "one.db") as gallery:
        gallery.enroll("one", lookalikes.photo(case, design, 0, 0))
        assert gallery.match(lookalikes.photo(case, design, stranger, 1)).identity is None


@pytest.mark.parametrize("case", ["brand", "logo", "label_aside", "lines_coarse", "outline"])
def test_a_marked_object_is_still_known_by_its_own_texture(tmp_path, case):
    with Gallery(tmp_path / "marked.db") as gallery:
        for identity in range(3):
            gallery.enroll(str(identity), lookalikes.photo(case, 100, identity, 0))
        assert gallery.match(lookalikes.photo(case, 100, 1, 1)).identity == "1"
