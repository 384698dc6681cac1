"""Files that are damaged behind their checksums. Each must work, or end in a clear error."""

import io
import json
import multiprocessing
import random
import shutil
import sqlite3
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.kills import photo_of
from edge_reid import EdgeReidError, Gallery
from edge_reid.gallery import mirror, snapshot
from edge_reid.model.file import BUILT_IN
from edge_reid.model.runtime import seal
from edge_reid.progress import progress

ODD = (None, True, -1, 0, 1, 64, 0.5, 1e308, 10**30, "", "local", "cnn", "999x999", [], {}, [[]])
PATIENCE = 60  # seconds, after which a case hangs

Spoiler = Callable[[Path, random.Random], None]


def crashes(folder: Path, count: int) -> Counter[str]:
    """By kind of file and ending, the cases that ended in a signal, a hang or a traceback."""
    mirror.UNSAVED_PHOTOS = 1  # so that a gallery this small has an index
    for name in BUILT_IN:
        with Gallery(folder / f"{name}.db", name) as gallery:
            for block in "012":
                gallery.enroll(block, photo_of(block))
        _use(folder / f"{name}.db", enrol=False)
    found = Counter[str]()
    for seed in progress(range(count), "fuzzing"):
        chance, kind = random.Random(seed), [*SPOILERS][seed % len(SPOILERS)]
        original = folder / f"{chance.choice([*BUILT_IN])}.db"
        with TemporaryDirectory(dir=folder) as scratch:
            for file in (original, snapshot.path_of(original)):
                shutil.copy(file, scratch)
            SPOILERS[kind](path := Path(scratch, original.name), chance)
            process = multiprocessing.get_context("fork").Process(target=_use, args=(path,))
            process.start()
            process.join(PATIENCE)
            if process.exitcode != 0:
                found[f"{kind} of {original.stem}: status {process.exitcode}"] += 1
            process.kill()
    return found


def _use(path: Path, enrol: bool = True) -> None:
    with suppress(EdgeReidError), Gallery(path, create=False) as gallery:
        gallery.explain(photo_of("0"))
        gallery.match(photo_of("3"))
        if enrol:
            gallery.enroll("3", photo_of("3"))
            gallery.remove("1")


def _scrambled(data: bytes, chance: random.Random) -> bytes:
    """Structure lies mostly at a file's ends, and numbers in between."""
    changed = bytearray(data)
    for _ in range(chance.choice((1, 2, 8))):
        inwards = int(len(data) * chance.random() ** 4)
        changed[chance.choice((inwards, -1 - inwards))] = chance.choice(
            (0, 1, 127, 255, chance.randrange(256))
        )
    return bytes(changed)


def _altered(value: object, chance: random.Random) -> object:
    """JSON with one value replaced."""
    if isinstance(value, dict | list) and value and chance.random() < 0.9:
        key = chance.choice([*value] if isinstance(value, dict) else range(len(value)))
        value[key] = _altered(value[key], chance)
        return value
    return chance.choice(ODD)


def _in_model(prefix: str, spoil: Callable[[bytes, random.Random], bytes]) -> Spoiler:
    def spoiler(path: Path, chance: random.Random) -> None:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            ((blob,),) = connection.execute("SELECT file FROM models")
            source, packed = zipfile.ZipFile(io.BytesIO(blob)), io.BytesIO()
            victim = chance.choice([name for name in source.namelist() if name.startswith(prefix)])
            with zipfile.ZipFile(packed, "w") as archive:
                for name in source.namelist():
                    data = source.read(name)
                    archive.writestr(name, spoil(data, chance) if name == victim else data)
            connection.execute("UPDATE models SET file = ?", [packed.getvalue()])

    return spoiler


def _in_rows(table: str, column: str) -> Spoiler:
    def spoiler(path: Path, chance: random.Random) -> None:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            for row, blob in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                blob = _scrambled(blob, chance)
                sql = f"UPDATE {table} SET {column} = ?, crc = ? WHERE rowid = ?"
                connection.execute(sql, [blob, zlib.crc32(blob), row])

    return spoiler


def _in_index(path: Path, chance: random.Random) -> None:
    change, arrays = snapshot.load(path)
    values = arrays[name := chance.choice([*arrays])]
    if chance.random() < 0.3:
        arrays[name] = values[..., : chance.randrange(values.shape[-1])]
    else:
        scrambled = np.frombuffer(_scrambled(values.tobytes(), chance), values.dtype)
        arrays[name] = scrambled.reshape(values.shape)
    snapshot.save(path, change, arrays)


SPOILERS: dict[str, Spoiler] = {
    "manifest": _in_model(
        "manifest", lambda data, chance: json.dumps(_altered(json.loads(data), chance)).encode()
    ),
    "self-test": _in_model("self-test", _scrambled),
    "net": _in_model("nets", lambda data, chance: seal(_scrambled(data, chance))),
    "codes": _in_rows("codes", "codes"),
    "picture": _in_rows("photos", "jpeg"),
    "index": _in_index,
    "pages": lambda path, chance: path.write_bytes(_scrambled(path.read_bytes(), chance)),
}
