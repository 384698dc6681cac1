import shutil

import pytest

from edge_reid.model.file import load_model
from edge_reid.train import run
from tests.export.runs import run_folder, trained


def test_export_reads_the_run_folder_and_refits_the_threshold_for_its_members(cli, lab, tmp_path):
    shutil.copytree(run_folder(lab), tmp_path / "run")
    (tmp_path / "small.toml").write_text(
        "target = 'tflite'\nqueries = 500\n[precisions]\nvariance = 'fp16'"
    )
    status, tables, messages = cli(
        "export", "--recipe", "small.toml", "--target", "onnx", "--members", "variance,brightness"
    )
    assert status == 0, messages
    assert all(word in tables for word in ("bit agreement", "trained", "exported"))
    assert "the run run" in messages
    assert "Only 4 identities are held out" in messages
    manifest = load_model(tmp_path / "model.reid").manifest
    assert manifest.describe() == "brightness+variance, fp16+int8 onnx"
    assert manifest.threshold.growth > trained(lab).run.manifest.threshold.growth == 0


def test_without_a_run_the_built_in_one_is_exported(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SIMULATED_IDENTITIES", 3)
    (tmp_path / "r.toml").write_text("queries = 500\nprecision = 'fp32'\nmembers = ['brightness']")
    status, _, messages = cli(
        "export", "--target", "onnx", "--recipe", "r.toml", "--out", "a/b.reid"
    )
    assert (status, "the built-in model's run" in messages) == (0, True)
    assert load_model(tmp_path / "a/b.reid").manifest.describe() == "brightness, fp32 onnx"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "--target onnx or --target tflite"),
        (["--target", "coreml"], 2, "choose from onnx, tflite"),
        (["--target", "onnx", "--recipe", "absent.toml"], 2, "cannot read the recipe"),
        (["--target", "onnx", "--out", "blocks.db"], 2, "is not a .reid file"),
        (["absent", "--target", "onnx"], 1, "absent is not a run"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(cli, tmp_path, arguments, status, message):
    (tmp_path / "blocks.db").write_text("precious")
    done = cli("export", *arguments)
    assert (done.status, done.stdout) == (status, "")
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_member_that_the_run_lacks_lists_those_it_has(cli, lab):
    done = cli("export", run_folder(lab, "paper"), "--target", "onnx", "--members", "local")
    assert done.status == 2
    assert "no member 'local': choose from brightness, color, variance" in done.stderr
