"""Every command and interface, on small and large inputs that nothing was tuned to."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.serve import Client, serving
from benchmarks.sources import FIRST_ENROLLED, Sources
from benchmarks.targets import Target
from benchmarks.timing import Cost, best_seconds, measured
from benchmarks.training import FIRST_TRAINED, MEMBERS, listing
from edge_reid import Gallery
from edge_reid.parallel import cores

GALLERIES, BATCHES, DATA_SETS = (10, 10_000, 100_000), (1_000, 10_000), (50, 500)
# Each file's size, and OpenCV's fastest way to decode it well enough.
FILES = {
    "thumbnail.jpg": ((160, 96), cv2.IMREAD_COLOR),
    "usual.png": ((480, 288), cv2.IMREAD_COLOR),
    "usual.bmp": ((480, 288), cv2.IMREAD_COLOR),
    "48-megapixels.jpg": ((8960, 5376), cv2.IMREAD_REDUCED_GRAYSCALE_8),
    "12-megapixels.png": ((4480, 2688), cv2.IMREAD_COLOR),
    "8-megapixels.bmp": ((3600, 2160), cv2.IMREAD_COLOR),  # within the limit of an upload
}
TENFOLD = 12  # what ten times the work may cost, with a fifth for noise
BUSY = 0.8  # share of the cores that a batch keeps at work


def run(sources: Sources) -> Iterator[Target]:
    for part in (starts, files, batches, galleries, data_sets):
        with TemporaryDirectory(dir=sources.galleries) as scratch:
            yield from part(sources, Path(scratch))


def starts(sources: Sources, folder: Path) -> Iterator[Target]:
    photo = sources.enrolled("gate", 1, (1,))[0][1]
    path = shutil.copy(sources.gallery("gate", GALLERIES[0]), folder)
    match = partial(measured, "match", path, photo, NUMBA_CACHE_DIR=str(folder / "kernels"))
    cold, warm = match(), match()
    measured("gallery", "rebuild", path, "--model=builtin-tflite")
    detail = f"cold {cold}, warm {warm}, with TFLite {match()}; --help {measured('--help')}"
    yield Target("a match process, seconds once compiled", warm.seconds, 1, True, detail)


def files(sources: Sources, folder: Path) -> Iterator[Target]:
    usual, path = sources.enrolled("gate", 1, (1,))[0][1], sources.gallery("gate", GALLERIES[0])
    with (
        Gallery(path) as gallery,
        serving(path, range(cores())) as (service, _),
        closing(Client(service)) as client,
    ):
        for name, (size, flags) in FILES.items():
            pixels = cv2.resize(cv2.imread(usual), size, interpolation=cv2.INTER_AREA)
            grain = np.random.default_rng(0).integers(0, 3, (*size[::-1], 1), np.uint8)
            cv2.imwrite(file := folder / name, pixels + grain)
            assert gallery.match(file).identity == str(FIRST_ENROLLED)
            assert not client.fails(str(FIRST_ENROLLED), file.read_bytes())
            python, http, decoding, rest = best_seconds(
                partial(gallery.match, file),
                partial(client.ask, "POST /api/match", file.read_bytes()),
                partial(cv2.imread, file, flags),
                partial(gallery.match, cv2.imread(usual)),
                budget=1,
            )
            detail = (
                f"Python {1000 * python:.1f} ms, HTTP {1000 * http:.1f}, OpenCV's decoding "
                f"{1000 * decoding:.1f}; command {measured('match', path, file)}"
            )
            title = f"{name}, against decoding it and matching a usual frame"
            yield Target(title, python / (decoding + rest), 1.5, True, detail)


def batches(sources: Sources, folder: Path) -> Iterator[Target]:
    costs = []
    for count in BATCHES:
        path, later = folder / f"{count}.db", folder / f"later-{count}"
        later.mkdir()
        for name, photo in sources.enrolled("gate", count, (1,)):
            (later / f"{name}.jpg").symlink_to(photo)
        first = listing(sources.enrolled("gate", count), folder / "first.csv")
        costs.append({"enroll": measured("enroll", path, first)})
        costs[-1]["match"] = measured("match", path, later)
    yield from _growth(costs, [f"{count:,} photos" for count in BATCHES])
    for name, cost in costs[-1].items():
        yield Target(f"{name}, share of cores at work", cost.busy / cost.seconds / cores(), BUSY)


def galleries(sources: Sources, folder: Path) -> Iterator[Target]:
    stranger, costs = sources.strangers("gate")[0], []
    for size in GALLERIES:
        original, path = sources.gallery("gate", size), folder / "gallery.db"
        for file in original.parent.glob(f"{original.name}*"):
            shutil.copy(file, folder / file.name.replace(original.name, path.name))
        commands = (
            ("match", stranger), ("enroll", stranger, "--id=new"), ("sightings",),
            ("gallery info",), ("gallery list",), ("gallery rename", "new", "other"),
            ("gallery merge", "other", FIRST_ENROLLED, "--yes"),
            ("gallery remove", FIRST_ENROLLED, "--yes"), ("gallery check",),
            ("gallery backup", folder / "copy.db"), ("gallery export", folder / "photos"),
            ("gallery rebuild",),
        )  # fmt: skip
        costs.append({name: measured(*name.split(), path, *rest) for name, *rest in commands})
        shutil.rmtree(folder)
        folder.mkdir()
    yield from _growth(costs, [f"{size:,} enrolled" for size in GALLERIES])


def data_sets(sources: Sources, folder: Path) -> Iterator[Target]:
    costs = []
    for count in DATA_SETS:
        photos = sources.photos("lab", range(FIRST_TRAINED, FIRST_TRAINED + count), range(4))
        table, out = listing(photos, folder / "photos.csv"), folder / str(count)
        commands = {
            "simulate": ("lab", out / "photos", "--identities", count),
            "train": (table, *MEMBERS, "--out", out / "run"),
            "export": (out / "run", "--target=onnx", "--out", out / "model.reid"),
            "evaluate": (table,),
            "profile": (table,),
            "study": (table, *MEMBERS, "--preset=default", "--folds=3", "--out", out / "study"),
        }
        costs.append({name: measured(name, *words) for name, words in commands.items()})
    yield from _growth(costs, [f"{count} identities" for count in DATA_SETS])


def _growth(costs: list[dict[str, Cost]], sizes: list[str]) -> Iterator[Target]:
    """The last size is ten times the one before it."""
    for name, large in costs[-1].items():
        small = costs[-2][name]
        growth = max(large.seconds / small.seconds, large.megabytes / small.megabytes)
        detail = "; ".join(f"{size}: {each[name]}" for size, each in zip(sizes, costs, strict=True))
        yield Target(f"{name}, growth at ten times the size", growth, TENFOLD, True, detail)
