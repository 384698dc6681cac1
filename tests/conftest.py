import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it once, when first imported

import io
import json
import shutil
import sys
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import pytest


def pytest_collection_modifyitems(config, items):
    """The full matrices run only when tests are chosen with -m, as `make test-all` does."""
    if not config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("matrix")])
        items[:] = [item for item in items if not item.get_closest_marker("matrix")]


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A folder of 12 simulated blocks, 0000000 to 0000011, each with 0.jpg to 2.jpg. Read only."""
    from edge_reid.data.simulate import simulate

    simulate("lab", folder := tmp_path_factory.mktemp("lab"), identities=12, views=3)
    return folder


@pytest.fixture(scope="session")
def photo(lab):
    """The path of one view of one block."""
    return lambda block, view=0: lab / f"{block:07d}" / f"{view}.jpg"


@pytest.fixture(scope="session")
def repack(tmp_path_factory):
    """Copy a built-in model, with other `parts` (None drops one) and other manifest fields."""
    from edge_reid.model.file import BUILT_IN

    def repacked(parts=(), source="builtin", **fields):
        with zipfile.ZipFile(BUILT_IN[source]) as archive:
            held = {name: archive.read(name) for name in archive.namelist()}
        held["manifest.json"] = json.dumps(json.loads(held["manifest.json"]) | fields)
        with zipfile.ZipFile(path := tmp_path_factory.mktemp("model") / "m.reid", "w") as archive:
            for name, data in (held | dict(parts)).items():
                if data is not None:
                    archive.writestr(name, data)
        return path

    return repacked


@pytest.fixture(scope="session")
def global_model(repack, tmp_path_factory):
    """The path of the built-in model less its `local` member, calibrated anew."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.data.simulate import simulate
    from edge_reid.evaluate.calibration import calibrate
    from edge_reid.model.file import load_model

    simulate("lab", folder := tmp_path_factory.mktemp("others"), 40, first=100, views=1)
    encoder = load_model().encoder.subset(["brightness", "color", "variance"])
    threshold = calibrate(encoder, read_dataset(folder).unsplit)
    return repack(members=list(map(asdict, encoder.members)), threshold=asdict(threshold))


@pytest.fixture(scope="session")
def _first_blocks(photo, tmp_path_factory):
    from edge_reid import Gallery

    with Gallery(path := tmp_path_factory.mktemp("gallery") / "blocks.db") as gallery:
        for block in range(4):
            gallery.enroll(f"block-{block}", photo(block))
    return path


@pytest.fixture
def blocks(_first_blocks, tmp_path):
    """The path of a gallery in `tmp_path` that holds view 0 of block-0 to block-3."""
    return shutil.copy(_first_blocks, tmp_path / "blocks.db")


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture(scope="session")
def run_cli():
    """Run `edge-reid` in this process. What would be a traceback is raised."""
    from edge_reid.cli import main

    def run(*arguments, cwd, stdin=""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        status = 0
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.chdir(cwd)
            patch.setattr(os, "environ", os.environ.copy())  # what a command sets ends with it
            patch.setattr(sys, "argv", ["edge-reid", *map(str, arguments)])
            patch.setattr(sys, "stdin", io.StringIO(stdin))
            try:
                main()
            except SystemExit as end:
                status = end.code or 0
        return Finished(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

    return run


@pytest.fixture
def cli(run_cli, tmp_path):
    """`cli("match", "blocks.db", path)` gives status, stdout and stderr; `cwd` is `tmp_path`."""
    return partial(run_cli, cwd=tmp_path)
