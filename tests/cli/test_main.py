import json
import re
import subprocess
import sys

import pytest

REPORT_IMPORTS = """
import json, sys
from edge_reid.cli import main
for command in json.loads(sys.argv[1]):
    sys.argv[1:] = command
    try:
        main()
    except SystemExit as end:
        assert not end.code, command
print(json.dumps(list(sys.modules)))
"""


def imported_by(*commands):
    arguments = [sys.executable, "-c", REPORT_IMPORTS, json.dumps(commands, default=str)]
    output = subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout
    return set(json.loads(output.splitlines()[-1]))


def test_help_and_housekeeping_import_nothing_heavy(blocks):
    modules = imported_by(["--help"], ["train", "--help"], ["gallery", "list", blocks])
    assert not modules & {"numpy", "numba", "cv2", "torch", "onnxruntime"}


def test_match_imports_only_what_it_needs(blocks, photo):
    modules = imported_by(["match", blocks, photo(0, 1)])
    assert not modules & {"torch", "tqdm", "rich", "PIL.Image", "ai_edge_litert", "onnx"}
    assert not modules & {"edge_reid.evaluate", "edge_reid.data.layouts"}


def test_the_device_commands_never_import_torch(tmp_path):
    gallery, photos = tmp_path / "new.db", tmp_path / "photos"
    assert "torch" not in imported_by(
        ["simulate", "lab", photos, "--identities=2", "--views=2"],
        ["enroll", gallery, photos],
        ["match", gallery, photos, "--explain", tmp_path / "why"],
        ["gallery", "rebuild", gallery, "--model=builtin-tflite"],
        ["gallery", "check", gallery],
        ["evaluate", photos],
    )


@pytest.mark.parametrize(
    "command",
    [
        "nonsense",
        "match blocks.db",
        "match blocks.db a.jpg --top 0",
        "match blocks.db a.jpg --threshold 2",
        "enroll blocks.db a.jpg --id a --id-from file",
        "evaluate . --shots 0",
        "simulate marble out",
    ],
)
def test_wrong_usage_ends_with_status_2(cli, blocks, command):
    result = cli(*command.split())
    assert (result.status, result.stdout) == (2, "")
    assert "Error" in result.stderr


def test_an_output_that_cannot_be_written_gets_one_line_with_its_name(cli, blocks):
    result = cli("gallery", "backup", blocks, "blocks.db/copy.db")
    assert (result.status, result.stderr) == (1, "Error: blocks.db/copy.db: Not a directory\n")


def test_ctrl_c_inside_a_kernel_gives_no_traceback(cli, blocks, photo, monkeypatch):
    def interrupted(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("edge_reid.search.matcher.Matcher.match", interrupted)
    assert cli("match", blocks, photo(0)).status == 130


def test_version_is_printed(cli):
    assert cli("--version").stdout.startswith("edge-reid 0.")


def test_the_demo_shows_known_and_unknown_objects(cli, tmp_path):
    result = cli("demo", "--explain", "why")
    assert result.status == 0
    assert int(re.search(r"Named (\d+) of 50", result.stdout)[1]) >= 47
    assert "unknown for 10 of 10 strangers" in result.stdout
    assert len(list(tmp_path.glob("why/*.png"))) == 10
