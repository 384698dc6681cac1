import shutil
import subprocess
import sys

import pytest

from benchmarks import kills
from tests.needs import require


@pytest.fixture
def forking(tmp_path, request):
    """Evaluate an expression in a process without threads, which may fork."""

    def run(expression):
        code = f"""import pathlib, sys; from benchmarks import fuzzing, kills, limits
folder = pathlib.Path(sys.argv[1]); print({expression})"""
        words = [sys.executable, "-c", code, tmp_path]
        return subprocess.check_output(words, cwd=request.config.rootpath, text=True).strip()

    return run


def test_a_gallery_is_whole_after_kills_at_random_moments(forking):
    assert forking("kills.kills(folder, 10).faults") == "[]"


@pytest.mark.matrix
def test_ctrl_c_at_any_moment_stops_a_command_quietly(tmp_path):
    assert kills.interrupts(tmp_path, 5) == []


def test_input_past_a_limit_is_refused_under_a_memory_cap(forking):
    assert forking("[case for case, took in limits.refusals(folder).items() if not took]") == "[]"


def test_damage_behind_the_checksums_crashes_nothing(forking):
    assert forking("dict(fuzzing.crashes(folder, 35))") == "{}"


def test_a_sync_to_disk_precedes_every_acknowledgement(tmp_path):
    require(shutil.which("strace"), "strace")
    assert kills.traced(tmp_path, 3) == [True] * 4
