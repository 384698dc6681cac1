import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.needs import require

DEVICES = Path(__file__).parents[2] / "devices"


@pytest.fixture(scope="session")
def devices():
    return DEVICES


@pytest.fixture(scope="session")
def program():
    return lambda name: require(shutil.which(name), name)


@pytest.fixture(scope="session")
def arm_root(program):
    for name in ("qemu-aarch64-static", "apt-get"):
        program(name)
    root = Path(os.environ.get("EDGE_REID_ARM_ROOT", DEVICES.parent / ".venv-arm"))
    building = os.environ | {"PYTHON": sys.executable}
    subprocess.run([DEVICES / "arm-root.sh", root], env=building, check=True)
    return root


@pytest.fixture(scope="session")
def arm(program, arm_root):
    """`arm(core, *arguments)` runs Python on an emulated core, and gives its lines of JSON."""

    @cache
    def cross_compile(core):
        program((arm_root / "usr/bin/python3").readlink().name)
        subprocess.run([sys.executable, DEVICES / "cross_compile.py", arm_root, core], check=True)

    def run(core, *arguments, kernels=None):
        """Given a folder for the `kernels`, the emulated numba compiles them itself."""
        if not kernels:
            cross_compile(core)
        done = subprocess.run(
            list(map(str, [DEVICES / "arm-run.sh", arm_root, core, *arguments])),
            env=os.environ | {"ARM_KERNELS": str(kernels or "")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run
