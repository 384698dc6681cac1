import shutil
import subprocess
import sys

import pytest

from edge_reid.train.run import load_run
from tests.export.runs import few_steps


@pytest.fixture(autouse=True)
def _quick():
    with few_steps():
        yield


def test_train_writes_a_run_prints_a_table_and_says_what_it_used(cli, lab, tmp_path):
    status, table, messages = cli("train", lab, "--members", "variance,brightness")
    assert status == 0
    rows = [line.split()[0] for line in table.splitlines()]
    assert rows == ["member", "brightness", "variance", "ensemble", "built-in"]
    assert "brightness, variance with the default recipe and seed 0" in messages
    assert "Only 4 identities are held out" in messages
    assert [*load_run(tmp_path / "run").nets] == ["brightness", "variance"]


def test_a_finished_run_is_replaced_only_with_force(cli, lab, tmp_path):
    command = ("train", lab, "--members", "brightness", "--out", "runs/first")
    assert cli(*command).status == 0
    refused = cli(*command, "--preset", "paper")
    assert (refused.status, "--force" in refused.stderr) == (2, True)
    assert load_run(tmp_path / "runs/first").manifest.preset == "default"
    assert cli(*command, "--preset", "paper", "--force").status == 0
    assert load_run(tmp_path / "runs/first").manifest.preset == "paper"


def test_an_unreadable_photo_gets_a_line_and_training_goes_on(cli, lab, tmp_path):
    broken = shutil.copytree(lab, tmp_path / "photos") / "0000003/1.jpg"
    broken.write_bytes(broken.read_bytes()[:2000])
    status, table, messages = cli("train", "photos", "--members", "brightness")
    assert (status, messages.count("0000003/1.jpg")) == (1, 1)
    assert "brightness" in table
    assert len(load_run(tmp_path / "run").seen) == 35


def test_too_few_identities_point_to_the_built_in_model(cli, lab, tmp_path):
    for folder in sorted(lab.iterdir())[:3]:
        shutil.copytree(folder, tmp_path / "photos" / folder.name)
    status, _, messages = cli("train", "photos")
    assert (status, "built-in model" in messages) == (1, True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", [["train", "."], ["export", "--target", "onnx"]])
def test_without_torch_one_line_names_the_install_command(lab, command):
    code = "import sys; sys.modules['torch'] = None; from edge_reid.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *command], cwd=lab, capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "pip install '.[train]'" in line) == (1, True)
