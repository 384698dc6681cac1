"""The board, its power, memory and disk, its video devices, and the kernels' cache."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edge_reid.evaluate.boards import MB, PROCESS_MB, Board
from edge_reid.station.doctor.findings import Finding, ask

ROOT = Path("/")
HOT = 80  # °C, from which a Pi slows itself down
LOW_DISK_MB = 500  # about 14,000 photos
PHOTO_BYTES = 35_500
# Whether the cache holds a kernel that every photo needs, and where a new one would be kept.
CACHE = (
    "import numpy; from edge_reid.features.surface import _look_up as k, LOG_OF_GREY; "
    "from numba import typeof; "
    "types = typeof(numpy.zeros((2, 2), 'u1')), typeof(LOG_OF_GREY); "
    "held = k._cache.load_overload(types, k.targetctx); "
    "print(bool(held), getattr(k._cache, 'own', k._cache).cache_path)"
)


def board_finding(machine: str, board: Board | None) -> Iterator[Finding]:
    if board is None:
        yield Finding("board", f"{machine}, which has no profile")
    else:
        advice = f"export with --device {board.name}"
        yield Finding("board", f"{machine}: {advice}")
    if sys.maxsize < 1 << 32:
        fix = "install the 64-bit edition of the operating system"
        yield Finding("board", "this Python is 32-bit, for which numba has no build", fix, True)


def health() -> Iterator[Finding]:
    if any(_read(file) == "1" for file in ROOT.glob("sys/class/hwmon/*/in0_lcrit_alarm")):
        fix = "use the board's own power supply, and a short cable"
        yield Finding("power", "the voltage is too low, which slows the board down", fix, True)
    with suppress(ValueError):
        degrees = int(_read(ROOT / "sys/class/thermal/thermal_zone0/temp")) // 1000
        fix_heat = "fit a heat sink or a fan" if degrees >= HOT else None
        yield Finding("temperature", f"{degrees} °C", fix_heat, degrees >= HOT)
    if found := re.search(r"MemAvailable:\s*(\d+)", _read(ROOT / "proc/meminfo")):
        free = int(found[1]) // 1024
        fix_memory = "stop other programs, or boot without the desktop"
        short = free < PROCESS_MB
        yield Finding("memory", f"{free:,} MB available", fix_memory if short else None, short)


def disk(folder: Path) -> Iterator[Finding]:
    free = shutil.disk_usage(folder).free
    found = f"{free // MB:,} MB free in {folder}, enough for {free // PHOTO_BYTES:,} photos"
    if not os.access(folder, os.W_OK):
        fix = "keep the gallery in a folder that you can write, and name that folder to doctor"
        yield Finding("disk", f"{folder} cannot be written", fix, True)
    elif free < LOW_DISK_MB * MB:
        yield Finding("disk", found, "delete files, or keep the gallery on a larger disk", True)
    else:
        yield Finding("disk", found)


def video_devices() -> Iterator[Finding]:
    # By id there are only USB cameras, and not the dozen codecs that a Pi lists as /dev/video*.
    links = sorted(ROOT.glob("dev/v4l/by-id/*index0"))
    if not links:
        yield Finding("USB camera", "none is plugged in")
    for link in links:
        found = f"{link.resolve()} is {link.name.removesuffix('-video-index0')}"
        if os.access(link, os.R_OK | os.W_OK):
            yield Finding("USB camera", found)
        else:
            fix = "run sudo usermod -aG video $USER, and log in again"
            yield Finding("USB camera", f"{found}, which you may not open", fix, True)


def kernels() -> Iterator[Finding]:
    if (answer := ask(CACHE)).failed:
        yield Finding("kernels", f"they do not load: {answer.text}", "fix the above first", True)
        return
    held, folder = answer.text.split(" ", 1)
    if held == "True":
        yield Finding("kernels", "compiled for this machine")
    elif folder == "None":
        fix = "set NUMBA_CACHE_DIR to a folder that you can write"
        yield Finding("kernels", "no cache can be written, so each start compiles", fix, True)
    else:
        fix = "run edge-reid doctor --compile"
        yield Finding("kernels", "not compiled yet, so the first match will be slow", fix)


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace").strip()
    return ""
