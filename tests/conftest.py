import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it once, when first imported

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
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


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def run_cli():
    """Run `edge-reid` in this process. What would be a traceback is raised."""
    from edge_reid.cli import main

    def run(*arguments, cwd, stdin=""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        status = 0
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.chdir(cwd)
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
