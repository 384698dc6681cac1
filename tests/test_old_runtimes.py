"""Models must also run on numpy 1.x, tflite-runtime 2.14 and onnxruntime 1.16, without torch."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from edge_reid import Gallery
from tests.export.runs import CASES, FURTHER, exported, matrix, member_model
from tests.needs import require

VARIABLE = "EDGE_REID_OLD_PYTHON"


@pytest.fixture(scope="module")
def old_python(pytestconfig):
    """Runs the old environment's Python on this checkout, and gives its stdout."""
    python = require(os.environ.get(VARIABLE), f"python3.11 and `make test`, which sets {VARIABLE}")
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        # A cache of its own, or it would never have to compile a kernel for the old numpy.
        "NUMBA_CACHE_DIR": str(pytestconfig.cache.mkdir("old-kernels")),
    }

    def run(*arguments):
        command = [python, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def answers(old_python, photo, tmp_path):
    """The old runtime's matches for an enrolled photo, another view of it, and a stranger."""

    def enrol_and_match(model):
        gallery, queries = tmp_path / "blocks.db", [photo(1), photo(1, 1), photo(9)]
        enrolled = [photo(block) for block in range(3)]
        old_python(
            "-m", "edge_reid", "enroll", gallery, *enrolled, "--id-from", "folder", "--model", model
        )
        lines = old_python("-m", "edge_reid", "match", gallery, *queries, "--json").splitlines()
        found = {Path(record["image"]): record for record in map(json.loads, lines)}
        with Gallery(gallery) as current:
            for query in queries:
                assert found[query]["score"] == pytest.approx(current.match(query).score, abs=0.1)
        return [found[query]["identity"] for query in queries]

    return enrol_and_match


def test_the_environment_is_as_old_as_claimed(old_python):
    code = "import importlib.metadata as m; [print(d.name, d.version) for d in m.distributions()]"
    versions = dict(line.replace("_", "-").split() for line in old_python("-c", code).splitlines())
    assert versions["numpy"].startswith("1.")
    assert versions["tflite-runtime"].startswith("2.14.")
    assert versions["onnxruntime"].startswith("1.16.")
    assert not {"torch", "ai-edge-litert"} & versions.keys()


@pytest.mark.parametrize("model", ["builtin", "builtin-tflite"])
def test_the_built_in_models_enrol_and_match(answers, model):
    assert answers(model) == ["0000001", "0000001", None]


@pytest.mark.parametrize(("preset", "target", "precision"), CASES)
def test_fresh_exports_enrol_and_match(answers, lab, preset, target, precision):
    same_photo, other_view, stranger = answers(exported(lab, preset, target, precision)[0])
    assert (same_photo, stranger) == ("0000001", None)
    assert other_view == "0000001" or (preset, other_view) == ("paper", None)


@pytest.mark.parametrize(
    ("preset", "member", "target"), matrix([("default", "graph", "tflite")], *FURTHER)
)
def test_the_papers_further_members_enrol_and_match(answers, lab, preset, member, target):
    same_photo, _, stranger = answers(member_model(lab, preset, member, target)[0])
    assert stranger is None
    assert same_photo == "0000001" or (preset, same_photo) == ("paper", None)
