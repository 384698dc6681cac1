"""Input past each stated limit, which must be refused quickly and with little memory."""

import io
import multiprocessing
import resource
import struct
import time
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.kills import photo_of
from edge_reid import EdgeReidError, Gallery
from edge_reid.data.layouts import read_dataset
from edge_reid.data.table import MAX_TABLE_BYTES
from edge_reid.images.sizes import MAX_FILE_BYTES
from edge_reid.model.file import MAX_BYTES, load_model

CAP = 100_000_000  # bytes of memory beyond what the open gallery has
SIDE = 16_000  # 256 megapixels


def refusals(folder: Path) -> dict[str, float | None]:
    """By case, the seconds to its refusal; None if that did not come, or gave another cause."""
    path, found = folder / "limited.db", {}
    for name, (job, cause) in _cases(folder).items():
        seconds = multiprocessing.Value("d", 0.0)
        process = multiprocessing.get_context("fork").Process(
            target=_refuse, args=(path, job, cause, seconds)
        )
        process.start()
        process.join()
        found[name] = seconds.value or None
    return found


def _refuse(path: Path, job: Callable[[Gallery], object], cause: str, seconds) -> None:
    with Gallery(path) as gallery:
        assert gallery.model
        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + CAP, held + CAP))
        start = time.perf_counter()
        try:
            job(gallery)
        except EdgeReidError as error:
            seconds.value = (time.perf_counter() - start) * (cause in str(error))


def _cases(folder: Path) -> dict[str, tuple[Callable[[Gallery], object], str]]:
    def blank(name: str, limit: int) -> Path:
        with (folder / name).open("wb") as file:
            file.truncate(limit + 1)
        return folder / name

    photos = {f"pixels of a {kind}": _claiming_too_much(kind) for kind in SIZE_FIELDS}
    photos["bytes of a photo"] = blank("photo.jpg", MAX_FILE_BYTES)
    bomb = _bomb(folder / "bomb.reid")
    (liar := folder / "liar.reid").write_bytes(
        bomb.read_bytes().replace(struct.pack("<I", MAX_BYTES + 1), struct.pack("<I", 1000))
    )
    model, table = blank("model.reid", MAX_BYTES), blank("photos.csv", MAX_TABLE_BYTES)
    block = photo_of("0")
    return {
        **{name: (partial(Gallery.match, photo=it), "too large") for name, it in photos.items()},
        "bytes of a model": (lambda _: load_model(model), "limit"),
        "unpacked bytes of a model": (lambda _: load_model(bomb), "limit"),
        "a model that understates those": (lambda _: load_model(liar), "CRC"),
        "bytes of a CSV": (lambda _: read_dataset(table), "too large"),
        "an identity": (lambda gallery: gallery.enroll("é" * 10**6, block), "longer than"),
    }


# The bytes that precede the size in each header, how far, and how width and height are packed.
SIZE_FIELDS = {
    "JPEG": (b"\xff\xc0", 5, ">HH"),
    "PNG": (b"IHDR", 4, ">II"),
    "BMP": (b"BM", 18, "<ii"),
    "TIFF": (b"\x00\x01\x04\x00", 8, "<I8sI"),  # the height is the next entry's value
}


def _claiming_too_much(kind: str) -> bytes:
    Image.new("RGB", (64, 64)).save(file := io.BytesIO(), kind)
    data, (mark, offset, layout) = bytearray(file.getvalue()), SIZE_FIELDS[kind]
    at = data.index(mark)
    _, *between, _ = struct.unpack_from(layout, data, at + offset)
    struct.pack_into(layout, data, at + offset, SIDE, *between, SIDE)
    if kind == "PNG":
        struct.pack_into(">I", data, at + 17, zlib.crc32(data[at : at + 17]))
    return bytes(data)


def _bomb(path: Path) -> Path:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("manifest.json", "w") as part,
    ):
        for _ in range(100):
            part.write(bytes(MAX_BYTES // 100))
        part.write(b"\0")
    return path
