import shutil
import subprocess
import sys

from benchmarks import faults
from tests.needs import require


def test_a_gallery_is_whole_after_kills_at_random_moments(tmp_path, request):
    # In a process without threads, which may fork.
    code = """import pathlib, sys, benchmarks.faults as faults
print(faults.kills(pathlib.Path(sys.argv[1]), 10).faults)"""
    words = [sys.executable, "-c", code, tmp_path]
    assert subprocess.check_output(words, cwd=request.config.rootpath, text=True) == "[]\n"


def test_a_sync_to_disk_precedes_every_acknowledgement(tmp_path):
    require(shutil.which("strace"), "strace")
    assert faults.traced(tmp_path, 3) == [True] * 4
