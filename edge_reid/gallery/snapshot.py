"""The index file beside a gallery. It only saves time: deleting it loses nothing."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from edge_reid.files import discard_drafts, staged
from edge_reid.gallery.ledger import Change
from edge_reid.search.index import with_headroom

VERSION = 1
PIECE = 16_384  # entries read at a time, which stay in the cache for their checksum
# Each array's type and number of axes, checked because the kernels check nothing.
ARRAYS = {
    "photos": ("int64", 1), "owners": ("int64", 1), "alive": ("bool", 1), "joined": ("uint64", 2),
    "lists": ("uint32", 2), "entries": ("uint64", 2),
}  # fmt: skip


def path_of(gallery: Path) -> Path:
    return gallery.with_name(f"{gallery.name}.index")


def save(gallery: Path, change: Change, arrays: Mapping[str, np.ndarray]) -> None:
    """Write a zip of arrays, each with its checksum. A full or read-only disk is no error."""
    stamp = np.array([VERSION, change.number, *change.id], np.int64)
    try:
        discard_drafts(path_of(gallery))
        with staged(path_of(gallery)) as draft, draft.open("wb") as file:
            with suppress(OSError):  # a memory stick's file system has no permissions
                draft.chmod(gallery.stat().st_mode)
            np.savez(file, stamp=stamp, **arrays)  # type: ignore[arg-type]
    except OSError:
        discard(gallery)  # the old one may hold removed photos' codes


def discard(gallery: Path) -> None:
    with suppress(OSError):
        path_of(gallery).unlink(missing_ok=True)
        discard_drafts(path_of(gallery))


def load(gallery: Path) -> tuple[Change, dict[str, np.ndarray]] | None:
    """The last change that the index holds, and its arrays; None if it is absent or damaged."""
    try:
        with path_of(gallery).open("rb") as raw, np.load(raw) as file:
            version, number, *change_id = file["stamp"].tolist()
            if version != VERSION:
                return None
            arrays = {
                name: _entries(file.zip) if name == "entries" else np.ascontiguousarray(file[name])
                for name in ARRAYS
            }
        change = Change(number, bytes(change_id))
    except Exception:  # whatever is wrong with it, the gallery has the truth
        return None
    sound = all(
        (str(arrays[name].dtype), arrays[name].ndim) == form for name, form in ARRAYS.items()
    )
    return (change, arrays) if sound else None


def _entries(archive: ZipFile) -> np.ndarray:
    """Read straight into an array that has room to grow, so that they are never held twice."""
    with archive.open("entries.npy") as file:
        npy.read_magic(file)
        (count, _), _, _ = npy.read_array_header_1_0(file)
        entries = with_headroom(count)
        for start in range(0, count, PIECE):
            piece = entries[start : min(start + PIECE, count)]
            piece[:] = np.frombuffer(file.read(piece.nbytes), np.uint64).reshape(piece.shape)
        file.read()  # the checksum is tested at the end
    return entries
