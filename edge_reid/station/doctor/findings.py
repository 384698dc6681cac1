"""A finding, and the way to ask a library that may crash."""

import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 300  # seconds: a Pi Zero loads slowly, and TensorRT may build an engine
PIP = f"{shlex.quote(sys.executable)} -m pip"


@dataclass(frozen=True)
class Finding:
    topic: str
    found: str
    fix: str | None = None
    problem: bool = False  # a fix without a problem is for something that few need


@dataclass(frozen=True)
class Answer:
    text: str  # the last line printed, which on failure is the error
    failed: bool = False
    log: str = ""

    def lacks(self, module: str) -> bool:
        return self.failed and f"No module named '{module}'" in self.text


def ask(code: str) -> Answer:
    """Run Python in a process of its own, where an illegal instruction ends only that."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parents[3],  # from a checkout, Python would import that instead
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Answer(f"no answer in {PATIENCE} s", failed=True)
    if done.returncode < 0:
        return Answer(f"it crashes ({signal.strsignal(-done.returncode)})", True, done.stderr)
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    return Answer(lines[-1] if lines else "", bool(done.returncode), done.stderr)
