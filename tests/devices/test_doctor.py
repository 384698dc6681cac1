import os
import subprocess
import sys

import pytest

from edge_reid.evaluate.boards import named_board
from edge_reid.station.doctor import libraries, system

PI, ORIN = named_board("pi4"), named_board("jetson-orin-nano")
SIZE_CHANGED = "numpy.dtype size changed, may indicate binary incompatibility"


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Puts a module of this text before the installed one, in the processes that doctor starts."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda name, text: (tmp_path / f"{name}.py").write_text(text)


def test_a_sound_install_has_no_broken_library(cli):
    found = {record["topic"]: record for record in cli("doctor", "--json").records}
    assert {"board", "GStreamer", "USB camera", "disk"} <= found.keys()
    assert not any(found[topic]["problem"] for topic in ("numba", "OpenCV", "kernels"))
    assert all("passes the self-test" in found[t]["found"] for t in ("onnxruntime", "TFLite"))


def test_doctor_outlives_a_broken_numpy_and_gives_each_problem_a_fix(module):
    module("numpy", "import os; os.abort()")
    done = subprocess.run(
        [sys.executable, "-m", "edge_reid", "doctor"], capture_output=True, text=True
    )
    lines = done.stdout.splitlines()
    problems = [at for at, line in enumerate(lines) if line.startswith("PROBLEM")]
    assert (done.returncode, "it crashes" in done.stdout) == (1, True)
    assert len(problems) >= 4
    assert all("Fix: " in lines[at + 1] for at in problems)


def test_a_numpy_clash_is_named(module):
    module("picamera2", f"raise ValueError({SIZE_CHANGED!r})")
    (finding,) = libraries.pi_camera(PI)
    assert finding.problem
    assert "built for another numpy" in finding.found
    assert "'numpy<2'" in finding.fix


def test_a_pi_without_picamera2_is_told_and_a_pc_is_not(module):
    module("picamera2", "raise ModuleNotFoundError(\"No module named 'picamera2'\")")
    assert "install.sh" in next(libraries.pi_camera(PI)).fix
    assert list(libraries.pi_camera(None)) == []


def test_only_a_jetson_needs_gstreamer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [next(libraries.gstreamer(board)).problem for board in (ORIN, PI)] == [True, False]


def test_low_voltage_heat_and_want_of_memory_are_problems(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "ROOT", tmp_path)
    for name, text in {
        "sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1\n",
        "sys/class/thermal/thermal_zone0/temp": "83500\n",
        "proc/meminfo": "MemTotal: 427000 kB\nMemAvailable: 90000 kB\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    problems = [each.topic for each in system.health() if each.problem]
    assert problems == ["power", "temperature", "memory"]


def test_a_full_disk_is_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "LOW_DISK_MB", 1 << 40)
    assert next(system.disk(tmp_path)).problem


def test_an_empty_cache_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert next(system.kernels()).fix == "run edge-reid doctor --compile"


@pytest.mark.matrix
def test_after_compiling_a_match_compiles_nothing(blocks, photo, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache := tmp_path / "cache")}
    command = [sys.executable, "-m", "edge_reid"]
    subprocess.run([*command, "doctor", "--compile"], env=environment, check=True)
    before = set(cache.rglob("*.nbc"))
    subprocess.run([*command, "enroll", blocks, photo(5), "--id", "x"], env=environment, check=True)
    subprocess.run([*command, "match", blocks, photo(1, 1), photo(9)], env=environment, check=True)
    assert set(cache.rglob("*.nbc")) == before


def test_a_read_only_install_uses_the_installers_kernels(tmp_path, program):
    (installed := tmp_path / "installed").mkdir()
    (installed / "twice.py").write_text(
        "from edge_reid.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x"
    )
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(installed), "XDG_CACHE_HOME": str(tmp_path / "own")}
    # Root could write there all the same.
    user = [] if os.geteuid() else [program("setpriv"), "--bounding-set=-dac_override"]

    def loaded(*values):
        code = (
            f"from twice import twice; [*map(twice, {values})]; print(len(twice.stats.cache_hits))"
        )
        return int(subprocess.check_output([*user, sys.executable, "-c", code], env=environment))

    assert loaded(1) == 0
    (installed / "__pycache__").chmod(0o555)
    assert loaded(1, 1.5) == 1
    assert loaded(1, 1.5) == 2
    assert len(list((tmp_path / "own").rglob("*.nbc"))) == 1
