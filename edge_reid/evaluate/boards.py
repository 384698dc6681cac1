"""The boards' profiles, and whether a model fits in their memory."""

import io
import re
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from edge_reid.errors import ExportError, UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:  # `doctor` reads the profiles even where numpy is broken
    from edge_reid.model.file import Model

PROFILES = Path(__file__).parents[1] / "assets" / "boards.toml"
MB = 1 << 20

# Resident memory, rounded up from x86-64: 250 MB for one thread, and 5 for each further one.
PROCESS_MB = 260  # Python, the libraries and the kernels
THREAD_MB = 10  # the maps of one photo
LOCAL_BYTES = 4700  # of each photo in the index of `local`
HELD_COPIES = 2  # of the nets: the model file, and what is unpacked from it
# Of each byte of a net, the most that a runtime holds, having widened the weights to float.
WIDENED = {"fp32": 1, "fp16": 2, "int8": 4}


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    pattern: str
    memory_mb: list[int]
    system_mb: int
    target: str
    precision: str
    threads: int
    gpu: bool = False


def boards() -> dict[str, Board]:
    profiles = tomllib.loads(PROFILES.read_text(encoding="utf-8"))
    return {name: Board(name, **profile) for name, profile in profiles.items()}


def named_board(name: object) -> Board:
    known = boards()
    if not isinstance(name, str) or name not in known:
        raise UsageError(f"no device {name!r}: choose from {', '.join(known)}")
    return known[name]


def board_of(machine: str) -> Board | None:
    return next((board for board in boards().values() if re.search(board.pattern, machine)), None)


def needed_mb(model: "Model", board: Board) -> int:
    """An estimate, for a process with an empty gallery."""
    with zipfile.ZipFile(io.BytesIO(model.blob)) as archive:
        nets = sum(part.file_size for part in archive.infolist())
    widened = max(WIDENED[precision] for precision in model.manifest.precision.split("+"))
    # A TFLite interpreter serves one thread, and packs the weights for itself.
    loaded = board.threads if model.manifest.target == "tflite" else 1
    return PROCESS_MB + THREAD_MB * board.threads + nets * (HELD_COPIES + widened * loaded) // MB


def check_memory(model: "Model", board: Board) -> str:
    """Says how large a gallery fits beside the model, or raises ExportError if none does."""
    needed = needed_mb(model, board)
    fitting = [size for size in board.memory_mb if size - board.system_mb > needed]
    if not fitting:
        raise ExportError(
            f"nothing was written: the model needs about {needed:,} MB, and a {board.title} has at "
            f"most {board.memory_mb[-1] - board.system_mb:,} to spare. Try fewer --members or "
            "--heads, or a larger board."
        )
    each = model.encoder.bits // 8 + LOCAL_BYTES * model.encoder.has_local
    photos = (fitting[0] - board.system_mb - needed) * MB // each
    rounded = float(f"{photos:.2g}")
    return (
        f"On a {board.title} it matches on {board.threads} threads. That needs about {needed:,} "
        f"MB, which on the {fitting[0]:,} MB board leaves room for some {rounded:,.0f} photos."
    )
