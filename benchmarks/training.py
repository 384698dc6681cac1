"""The three global members: train on 300 identities of 5 photos, export, test on 100 others."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.sources import FIRST_ENROLLED, Named, Sources, command, evaluation
from benchmarks.targets import Target
from edge_reid import Gallery
from edge_reid.evaluate.metrics import rank
from edge_reid.features.photo import Photo
from edge_reid.train.run import load_run

FIRST_TRAINED = 400_000  # apart from the built-in model's identities too
VIEWS = range(5)
MEMBERS = ("--members", "brightness,color,variance")


def run(sources: Sources) -> Iterator[Target]:
    for preset, target in (("lab", 0.99), ("zinc", 0.95)):
        trained = sources.photos(preset, range(FIRST_TRAINED, FIRST_TRAINED + 300), VIEWS)
        tested = sources.photos(preset, range(FIRST_ENROLLED, FIRST_ENROLLED + 100), VIEWS)
        with TemporaryDirectory() as scratch:
            yield from one_set(preset, target, trained, tested, Path(scratch))


def one_set(
    preset: str, target: float, trained: Named, tested: Named, folder: Path
) -> Iterator[Target]:
    train, test = listing(trained, folder / "train.csv"), listing(tested, folder / "test.csv")
    seconds, results = {}, {}
    for name, options in (("global", MEMBERS), ("default", ()), ("paper", ("--preset", "paper"))):
        start = time.perf_counter()
        command("train", train, "--out", folder / name, *options)
        seconds[name] = time.perf_counter() - start
        command("export", folder / name, "--target", "tflite", "--out", folder / f"{name}.reid")
        results[name] = evaluation(test, "--model", folder / f"{name}.reid")
    rank1 = results["global"]["rank1"]
    detail = "; ".join(
        f"{name}: Rank-1 {r['rank1']:.3f}, identified {r['identified']:.3f}, "
        f"false match {r['false_match']:.3f}"
        for name, r in results.items()
    )
    yield Target(f"{preset}, global members, int8 TFLite, Rank-1", rank1, target, detail=detail)
    detail = ", ".join(f"{name} {time:.0f} s" for name, time in seconds.items())
    slowest = max(seconds["global"], seconds["default"])
    yield Target(f"{preset}, seconds to train", slowest, 60, at_most=True, detail=detail)
    exact = euclidean_rank1(folder / "global", tested)
    name, detail = (
        f"{preset}, points of Rank-1 lost to int8 and bits",
        f"float, Euclidean: {exact:.3f}",
    )
    yield Target(name, 100 * (exact - rank1), 1, at_most=True, detail=detail)
    lost = rebuilding_loss(tested, folder / "global.reid", folder)
    yield Target(f"{preset}, points of Rank-1 lost to rebuilding", lost, 1, at_most=True)


def listing(photos: Named, path: Path) -> Path:
    rows = [f'"{photo.resolve()}",{name}\n' for name, photo in photos]
    path.write_text("".join(["image,identity\n", *rows]))
    return path


def euclidean_rank1(run_folder: Path, photos: Named) -> float:
    encoder = load_run(run_folder).encoder()
    outputs = np.stack([encoder.global_outputs(Photo(path)) for _, path in photos])
    names, hits = np.array([name for name, _ in photos]), 0
    for n, query in enumerate(outputs):
        same, others = names == names[n], np.arange(len(names)) != n
        hits += rank(np.square(outputs - query).sum(axis=1), same & others, ~same).first == 1
    return hits / len(photos)


def rebuilding_loss(photos: Named, model: Path, folder: Path) -> float:
    """Rank-1 of a gallery of original photos, less that of one rebuilt from its stored copies."""
    enrolled = [photo for photo in photos if photo[1].stem in "01"]
    queries, hits = [photo for photo in photos if photo not in enrolled], []
    for name, first in (("originals", model), ("rebuilt", None)):
        with Gallery(folder / f"{name}.db", first) as gallery:
            list(gallery.enroll_many(enrolled))
            if first is None:
                gallery.rebuild(model)
            hits.append(
                sum(gallery.match(path).candidates[0].identity == own for own, path in queries)
            )
    return 100 * (hits[0] - hits[1]) / len(queries)
