from dataclasses import replace

import pytest

from edge_reid.errors import ExportError, UsageError
from edge_reid.evaluate import boards
from edge_reid.evaluate.boards import board_of, check_memory, named_board
from edge_reid.export.recipe import read_recipe
from edge_reid.model.file import load_model
from edge_reid.model.members import Member


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        ("Raspberry Pi Zero 2 W Rev 1.0", "pi-zero-2w"),
        ("Raspberry Pi 3 Model B Plus Rev 1.3", "pi3"),
        ("Raspberry Pi 4 Model B Rev 1.5", "pi4"),
        ("Raspberry Pi Compute Module 4 Rev 1.0", "pi4"),
        ("Raspberry Pi 5 Model B Rev 1.0", "pi5"),
        ("NVIDIA Jetson Nano Developer Kit", "jetson-nano"),
        ("NVIDIA Jetson Orin Nano Developer Kit", "jetson-orin-nano"),
        ("Raspberry Pi Zero W Rev 1.1", None),
        ("AMD EPYC", None),
    ],
)
def test_a_board_is_known_by_its_name(machine, name):
    assert board_of(machine) == (name and named_board(name))


@pytest.mark.parametrize("board", boards.boards().values(), ids=lambda board: board.name)
def test_every_board_has_a_recipe_and_room_for_the_built_in_model(board):
    recipe = read_recipe(device=board.name)
    assert (recipe.target, recipe.precision_of(None)) == (board.target, board.precision)
    model = load_model("builtin" if board.target == "onnx" else "builtin-tflite")
    assert f"on {board.threads} threads" in check_memory(model, board)


def test_a_recipe_and_flags_win_over_the_board(tmp_path):
    (file := tmp_path / "r.toml").write_text("device = 'pi4'\nprecision = 'fp16'")
    recipe = read_recipe(file, target="onnx")
    assert (recipe.device, recipe.target, recipe.precision) == ("pi4", "onnx", "fp16")


def test_an_int8_board_spares_the_member_that_int8_wrecks():
    assert read_recipe(device="pi5").precision_of(Member("inception", "raw", 64)) == "fp16"


@pytest.mark.parametrize("name", ["pi6", 4, ["pi4"]])
def test_an_unknown_device_lists_the_known(name):
    with pytest.raises(UsageError, match="choose from pi-zero-2w, pi3"):
        read_recipe(device=name)


def test_a_model_is_held_to_the_smallest_version_that_it_fits():
    board = replace(named_board("pi4"), system_mb=900)
    assert "the 2,048 MB board" in check_memory(load_model(), board)
    with pytest.raises(ExportError, match="at most 124 to spare"):
        check_memory(load_model(), replace(board, memory_mb=[1024]))


@pytest.mark.parametrize(
    ("process_mb", "status"),
    [(boards.PROCESS_MB, 0), pytest.param(5000, 1, marks=pytest.mark.matrix)],
)
def test_export_writes_only_what_fits_the_device(cli, tmp_path, monkeypatch, process_mb, status):
    monkeypatch.setattr("edge_reid.train.run.SIMULATED_IDENTITIES", 3)
    monkeypatch.setattr(boards, "PROCESS_MB", process_mb)
    (tmp_path / "r.toml").write_text("queries = 500\nmembers = ['brightness']")
    done = cli("export", "--device", "jetson-nano", "--recipe", "r.toml")
    assert done.status == status, done.stderr
    if status:
        assert "a Jetson Nano has at most" in done.stderr
        assert not (tmp_path / "model.reid").exists()
    else:
        assert "Wrote model.reid" in done.stderr
        manifest = load_model(tmp_path / "model.reid").manifest
        assert (manifest.describe(), manifest.threads) == ("brightness, fp32 onnx", 4)


def test_a_model_for_a_small_board_leaves_cores_idle(repack, monkeypatch):
    monkeypatch.setattr("edge_reid.model.file.cores", lambda: 4)
    assert [load_model(repack(threads=n)).threads for n in (None, 2, 6)] == [4, 2, 4]
