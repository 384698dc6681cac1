import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from benchmarks.conveyor import Conveyor, write_video
from edge_reid import Gallery
from edge_reid.data.simulate import photograph, surface

PATIENCE = 240  # seconds; only a failing test waits this long


@pytest.fixture(scope="session")
def belt(tmp_path_factory):
    """A video of two pallets, and a gallery that knows four of their six blocks."""
    folder, conveyor = tmp_path_factory.mktemp("belt"), Conveyor(size=(640, 416))
    frames = (frame for frame, _ in conveyor.frames([0, 1, 2, None, 9, 3]))
    write_video(folder / "förder band.mp4", frames, conveyor.size)
    with Gallery(folder / "gate.db") as gallery:
        for block in range(4):
            gallery.enroll(f"block-{block}", photograph("gate", block, 0, surface("gate", block)))
    shown = ["block-0", "block-1", "block-2", "unreadable", "unknown", "block-3"]
    video, roi = folder / "förder band.mp4", ("--roi", conveyor.roi)
    return SimpleNamespace(video=video, gallery=folder / "gate.db", roi=roi, shown=shown)


@pytest.fixture
def gate(belt, tmp_path):
    return shutil.copy(belt.gallery, tmp_path / "gate.db")


@pytest.fixture(scope="session")
def eventually():
    def wait(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def running(tmp_path):
    """Start `edge-reid watch --json` as a process of its own."""

    def start(*arguments, **environment):
        log, lines = tmp_path / "stderr", queue.Queue()
        words = [sys.executable, "-m", "edge_reid", "watch", "--json", *map(str, arguments)]
        process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=stack.enter_context(log.open("w")), text=True,
            env=os.environ | environment,
        )  # fmt: skip
        stack.callback(process.wait)
        stack.callback(process.kill)

        def read():
            with process.stdout:
                for line in process.stdout:
                    lines.put(line)
            lines.put("null")

        threading.Thread(target=read, daemon=True).start()
        return SimpleNamespace(
            process=process,
            log=log.read_text,
            event=lambda: json.loads(lines.get(timeout=PATIENCE)),
        )

    with ExitStack() as stack:
        yield start
