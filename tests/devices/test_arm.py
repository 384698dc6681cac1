"""On emulated ARM cores, with kernels that the host compiles for them. See `make test-arm`."""

import numpy as np
import pytest

from edge_reid import Gallery, images
from edge_reid.data.simulate import FIRST_UNSEEN, simulate
from tests.devices import kernels

pytestmark = pytest.mark.matrix

PI_4, ENROLLED, STRANGERS = "cortex-a72", 6, 2
EDGE_REID = (PI_4, "-m", "edge_reid")


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    simulate(
        "gate",
        folder := tmp_path_factory.mktemp("gate"),
        ENROLLED + STRANGERS,
        FIRST_UNSEEN,
        views=2,
    )
    return sorted(folder.iterdir())


def enrol_on_arm(arm, gallery, model, photos):
    arm(*EDGE_REID, "enroll", gallery, *photos, "--id-from", "folder", "--model", model, "--json")


def match_on_both(arm, path, queries):
    """The identities, on which the two architectures must agree."""
    records = {each["image"]: each for each in arm(*EDGE_REID, "match", path, *queries, "--json")}
    with Gallery(path, create=False) as gallery:
        assert gallery.check() == []
        for query in queries:
            here, there = gallery.match(query), records[str(query)]
            assert there["identity"] == here.identity
            assert there["score"] == pytest.approx(here.score, abs=0.1)
    return [records[str(query)]["identity"] for query in queries]


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_an_export_from_x86_enrols_and_matches_on_a_pi_4(arm, lab, photo, tmp_path, target):
    from tests.export.runs import exported

    model, gallery = exported(lab, "default", target, "int8")[0], tmp_path / "blocks.db"
    enrol_on_arm(arm, gallery, model, [photo(block) for block in range(3)])
    answers = match_on_both(arm, gallery, [photo(1, 1), photo(2, 2), photo(9)])
    assert answers == ["0000001", "0000002", None]


@pytest.mark.parametrize("model", ["builtin", "builtin-tflite"])
@pytest.mark.parametrize("made_on", ["arm", "x86"])
def test_a_gallery_gives_the_same_identities_on_either(arm, gate, tmp_path, model, made_on):
    path, known = tmp_path / "blocks.db", gate[:ENROLLED]
    if made_on == "arm":
        enrol_on_arm(arm, path, model, [block / "0.jpg" for block in known])
    else:
        with Gallery(path, model) as gallery:
            for block in known:
                gallery.enroll(block.name, block / "0.jpg")
    answers = match_on_both(arm, path, [block / "1.jpg" for block in gate])
    assert answers == [block.name for block in known] + [None] * STRANGERS


@pytest.mark.parametrize("core", ["cortex-a53", PI_4])
def test_the_kernels_compute_what_they_do_on_x86(arm, photo, tmp_path, core):
    np.save(given := tmp_path / "pixels.npy", pixels := images.load(photo(0)))
    out = tmp_path / "out.npz"
    assert arm(core, kernels.__file__, given, out) == [["aarch64", core]]
    kernels.assert_alike(np.load(out), kernels.of_pixels(pixels) | kernels.of_codes())
