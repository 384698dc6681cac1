import numpy as np
import pytest

from edge_reid.data.layouts import read_dataset
from edge_reid.data.simulate import photograph, simulate, surface
from edge_reid.errors import DatasetError, UsageError
from edge_reid.images import load

YARDSTICK = {
    "lab": [128, 128, 113, 145, 165, 152, 123, 131],
    "gate": [41, 12, 52, 17, 9, 36, 41, 67],
    "zinc": [134, 148, 159, 138, 145, 140, 157, 129],
}


@pytest.mark.parametrize("preset", YARDSTICK)
def test_the_presets_never_change(preset):
    photo = photograph(preset, 0, 1, surface(preset, 0))
    assert (photo.shape, photo.dtype) == ((288, 480, 3), np.uint8)
    # OpenCV 4 and 5 round their warps differently.
    assert photo[100, ::60, 1].tolist() == pytest.approx(YARDSTICK[preset], abs=2)


def test_it_quietly_writes_a_data_set_and_nothing_else(tmp_path, capfd):
    simulate("zinc", tmp_path, 2, first=41)
    samples = read_dataset(tmp_path).unsplit
    assert [sample.identity for sample in samples] == ["0000041"] * 4 + ["0000042"] * 4
    assert {sample.path for sample in samples} == set(tmp_path.glob("*/*"))
    assert load(samples[0].path).shape == (288, 480, 3)
    assert capfd.readouterr() == ("", "")


def test_an_identity_is_the_same_in_any_company(tmp_path):
    simulate("lab", tmp_path / "a", 2, views=1)
    simulate("lab", tmp_path / "b", 1, first=1, views=2)
    assert len({(tmp_path / run / "0000001/0.jpg").read_bytes() for run in "ab"}) == 1


@pytest.mark.parametrize(
    "wrong", [{"preset": "oak"}, {"identities": 0}, {"first": -1}, {"views": 0}]
)
def test_wrong_arguments_write_nothing(tmp_path, wrong):
    with pytest.raises(UsageError):
        simulate(**{"preset": "lab", "out": tmp_path / "out", "identities": 1, **wrong})
    assert not (tmp_path / "out").exists()


def test_an_unwritable_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DatasetError, match=r"cannot write to .*file"):
        simulate("lab", tmp_path / "file", 3)
