"""The main job in new environments, with the oldest and the newest libraries that are allowed.

It needs python3.10 and python3.13 on the PATH, and installs the last commit.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.sources import Sources, skip
from benchmarks.targets import Target

ROOT = Path(__file__).parents[1]
BLOCKS = 5
CASES = (
    ("python3.10", "wheel", "oldest"),
    ("python3.10", "git URL", "newest"),
    ("python3.13", "git URL", "oldest"),
    ("python3.13", "wheel", "newest"),
)


def run(sources: Sources) -> Iterator[Target]:
    known = sources.enrolled("lab", BLOCKS, (0, 1))
    for python, origin, age in CASES:
        if not (found := shutil.which(python)):
            skip(f"{python}, {age}", "it on the PATH")
            continue
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            install = _installer(found, origin, age, folder)
            versions = install("")
            right = "torch" not in versions and _names(folder, known, "builtin")
            versions = install("[tflite]")
            right += _names(folder, known, "builtin-tflite")
        shown = ("numpy", "numba", "onnxruntime", "opencv-python-headless", "ai-edge-litert")
        detail = ", ".join(f"{name} {versions[name]}" for name in shown)
        title = f"{python}, from a {origin}, {age} libraries: named in both runtimes"
        yield Target(title, right / (2 * BLOCKS), 1, detail=detail)


def _call(*words: object, cwd: Path) -> str:
    return subprocess.check_output(list(map(str, words)), cwd=cwd, text=True)


def _installer(python: str, origin: str, age: str, folder: Path):
    """A function that installs with some extras, and returns every package's version."""
    pip, url, pins = (
        (folder / "env/bin/python", "-m", "pip"),
        f"git+{ROOT.as_uri()}",
        folder / "pins",
    )
    _call(python, "-m", "venv", "env", cwd=folder)
    if origin == "wheel":
        _call(*pip, "wheel", "--quiet", "--no-deps", url, cwd=folder)
        url = next(folder.glob("*.whl")).as_uri()
    pins.touch()
    if age == "oldest":
        _call(
            sys.executable, "-m", "uv", "pip", "compile", "--quiet", ROOT / "pyproject.toml",
            "--extra=tflite", "--python", python, "--resolution=lowest-direct",
            "--only-binary=:all:", "--output-file", pins, cwd=folder,
        )  # fmt: skip

    def install(extras: str) -> dict[str, str]:
        options = ("--quiet", "--no-compile", "--constraint", pins)
        _call(*pip, "install", *options, f"edge-reid{extras} @ {url}", cwd=folder)
        listed = json.loads(_call(*pip, "list", "--format=json", cwd=folder))
        return {each["name"].replace("_", "-"): each["version"] for each in listed}

    return install


def _names(folder: Path, known: list[tuple[str, Path]], model: str) -> int:
    command, gallery = folder / "env/bin/edge-reid", f"{model}.db"
    first, later = ([path for _, path in known[view::2]] for view in (0, 1))
    _call(command, "enroll", gallery, *first, "--id-from=folder", "--model", model, cwd=folder)
    lines = _call(command, "match", gallery, *later, "--json", "--explain=why", cwd=folder)
    answers = map(json.loads, lines.splitlines())
    return sum(each["identity"] == Path(each["image"]).parent.name for each in answers)
