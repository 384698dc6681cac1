import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNITS = ["edge-reid-watch.service", "edge-reid-serve.service"]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_shellcheck_passes_every_script(program, devices):
    done = run(program("shellcheck"), *devices.glob("*.sh"))
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_accepts_the_unit_which_is_unprivileged_and_restarts(
    program, devices, tmp_path, unit
):
    text = (devices / unit).read_text()
    # It checks that the program exists.
    (tmp_path / unit).write_text(text.replace("/opt/edge-reid/venv/bin/edge-reid", sys.executable))
    done = run(program("systemd-analyze"), "verify", tmp_path / unit)
    assert done.returncode == 0, done.stderr
    assert unit not in done.stderr  # a misspelt key is only a warning
    assert {"User=edge-reid", "NoNewPrivileges=yes", "Restart=always"} <= set(text.splitlines())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--source"], 2, "usage:"),
        (["--camera", "0"], 2, "usage:"),
        (["--source", "0\nGALLERY=other"], 1, "one line"),
        (["--python", "python3.6"], 1, "not Python 3.10 or later"),
    ],
)
def test_a_mistake_installs_nothing(devices, tmp_path, arguments, status, message):
    done = run(devices / "install.sh", "--root", tmp_path, *arguments)
    assert (done.returncode, message in done.stderr) == (status, True)
    assert list(tmp_path.iterdir()) == []


def test_the_arm_root_never_replaces_other_files(program, devices, tmp_path):
    program("flock")
    (tmp_path / "precious").touch()
    done = run(devices / "arm-root.sh", tmp_path)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["precious"])


@pytest.mark.matrix
def test_installing_twice_on_a_pi_keeps_the_settings(program, devices, tmp_path):
    program("systemd-sysusers")
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/model").write_text("Raspberry Pi 4 Model B Rev 1.4\0")
    install = (devices / "install.sh", "--root", tmp_path)
    done = run(*install, "--python", shutil.which("python3.11") or sys.executable, "--source", "0")
    assert done.returncode == 0, done.stdout + done.stderr
    settings = tmp_path / "etc/edge-reid.conf"
    settings.write_text(edited := settings.read_text() + "WATCH_OPTIONS=--json\n")

    assert run(*install).returncode == 0
    assert (settings.read_text(), settings.stat().st_mode & 0o777) == (edited, 0o600)
    assert 'SOURCE="0"' in edited
    assert (tmp_path / "etc/passwd").read_text().count("edge-reid:x:") == 1
    assert {path.name for path in tmp_path.glob("etc/systemd/system/*.wants/*")} == set(UNITS)
    (packages,) = tmp_path.glob("opt/edge-reid/venv/lib/*/site-packages")
    assert (packages / "ai_edge_litert").exists()
    assert not (packages / "torch").exists()
    found = run(tmp_path / "usr/local/bin/edge-reid", "doctor", cwd=tmp_path).stdout
    assert "compiled for this machine" in found


@pytest.mark.matrix
def test_one_command_records_the_timings_of_both_runtimes(devices, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = run(
        devices / "measure.sh", "--gallery-size", 20, cwd=tmp_path, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0, done.stderr
    (folder,) = tmp_path.glob("timings/*")
    timings = json.loads((folder / "profile.json").read_text())
    assert timings["gallery"] == 20
    assert {each["model"] for each in timings["subsets"]} == {"builtin", "builtin-tflite"}
    assert (folder / "profile.html").exists()
    assert "edge-reid" in (folder / "conditions.txt").read_text()
