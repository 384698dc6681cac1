"""`profile` on a model of all eight members: its time, and its figures beside `match`'s."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.sources import FIRST_STRANGER, Sources, command
from benchmarks.speed import process
from benchmarks.targets import Target
from benchmarks.training import FIRST_TRAINED, VIEWS, listing
from edge_reid.model.members import GLOBAL_MEMBERS, LOCAL

MEMBERS = (*GLOBAL_MEMBERS, LOCAL)
SUBSETS = (
    "variance",
    "brightness,color,variance",
    "variance,quantile,graph,image",
    "color,inception",
    "brightness,color,variance,local",
)
GALLERY, IDENTITIES = 1_000, 100
DEEP_STEPS = 100  # a net takes as long however well it is trained
TURNS = 3  # of `profile` and then each `match`, so that a busy moment decides nothing


def run(sources: Sources) -> Iterator[Target]:
    models = export_models(sources)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        photos = listing(sources.enrolled("lab", IDENTITIES, VIEWS), folder / "photos.csv")
        start = time.perf_counter()
        count = len(profile(photos, models[",".join(MEMBERS)]))
        name = f"{count} subsets of 500 photos, seconds, encoding included"
        yield Target(name, time.perf_counter() - start, 120, at_most=True)
        yield from agreement(sources, models, photos, folder)


def export_models(sources: Sources) -> dict[str, Path]:
    """By their members. They are kept with the galleries."""
    run, every = sources.galleries / "eight", ",".join(MEMBERS)
    if not run.exists():
        trained = sources.photos("lab", range(FIRST_TRAINED, FIRST_TRAINED + 100), VIEWS)
        photos = listing(trained, run.with_suffix(".csv"))
        command("train", photos, "--out", run, "--members", every, "--deep-steps", DEEP_STEPS)
    (recipe := run / "recipe.toml").write_text('target = "onnx"\nqueries = 500\n')
    models = {members: run / f"{members}.reid" for members in (every, *SUBSETS)}
    for members, path in models.items():
        if not path.exists():
            command("export", run, "--recipe", recipe, "--members", members, "--out", path)
    return models


def profile(photos: Path, model: Path, *options: object) -> dict[str, dict]:
    found = json.loads(command("profile", photos, "--model", model, "--json", *options))
    return {",".join(subset["members"]): subset for subset in found["subsets"]}


def agreement(
    sources: Sources, models: dict[str, Path], photos: Path, folder: Path
) -> Iterator[Target]:
    """`profile` pads its gallery with fillers, and `match` has as many real photos."""
    enrolled = listing(sources.enrolled("lab", GALLERY), folder / "enrolled.csv")
    known = [path for _, path in sources.enrolled("lab", IDENTITIES, VIEWS[1:])]
    strangers = range(FIRST_STRANGER, FIRST_STRANGER + len(known) // 4)
    queries = known + [path for _, path in sources.photos("lab", strangers, [0])]
    for members in SUBSETS:
        command("enroll", folder / f"{members}.db", enrolled, "--model", models[members])

    def matched(members: str) -> np.ndarray:
        lines = command("match", folder / f"{members}.db", *queries, "--json", "--threads", 1)
        return np.percentile([json.loads(line)["ms"] for line in lines.splitlines()], (50, 95))

    derived, measured = [], []
    for _ in range(TURNS):
        subsets = profile(
            photos, models[",".join(MEMBERS)], "--shots", 1, "--gallery-size", GALLERY
        )
        derived.append(
            [(subsets[members]["ms"], subsets[members]["p95_ms"]) for members in SUBSETS]
        )
        measured.append(list(map(matched, SUBSETS)))
    for members, ours, real in zip(SUBSETS, np.min(derived, 0), np.min(measured, 0), strict=True):
        subset, megabytes = subsets[members], process(folder / f"{members}.db", known[0].parent)[1]
        detail = (
            f"median {ours[0]:.2f} against {real[0]:.2f} ms, "
            f"p95 {ours[1]:.2f} against {real[1]:.2f}; "
            f"{subset['peak_bytes'] / 1e6:.0f} against {megabytes:.0f} MB; "
            f"{subset['bytes']:,} against {models[members].stat().st_size:,} bytes"
        )
        error = float(np.abs(ours / real - 1).max())
        yield Target(f"{members}, derived latency off `match` by", error, 0.15, True, detail)
