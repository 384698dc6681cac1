"""The photos and galleries that the suites share."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.targets import Target
from edge_reid import Gallery, Match, images
from edge_reid.data.simulate import write_identity
from edge_reid.parallel import in_order
from edge_reid.progress import progress

# Models are trained and tuned on identities below the first of these.
FIRST_ENROLLED, FIRST_STRANGER = 500_000, 1_000_000
STRANGERS, STRANGER_VIEWS = 2_500, 4
MOST_ASKED = 10_000  # identities of one gallery; any more only stand in the way
FALSE_MATCH = 0.001

Named = Sequence[tuple[str, Path]]


@dataclass(frozen=True)
class Sources:
    cache: Path
    galleries: Path
    tongji: Path | None
    pallet: Path | None
    market: Path | None
    embeddings: Path | None
    cgroup: Path | None

    def photos(self, preset: str, identities: range, views: Sequence[int]) -> Named:
        """Simulated photos, rendered if they are not in the cache."""
        folder, count = self.cache / preset, max(views) + 1
        missing = [n for n in identities if not (folder / f"{n:07d}" / f"{count - 1}.jpg").exists()]
        rendered = in_order(lambda n: write_identity(preset, n, count, folder), missing)
        for _ in progress(rendered, f"simulating {preset}", len(missing)):
            pass
        return [(str(n), folder / f"{n:07d}" / f"{view}.jpg") for n in identities for view in views]

    def enrolled(self, preset: str, count: int, views: Sequence[int] = (0,)) -> Named:
        return self.photos(preset, range(FIRST_ENROLLED, FIRST_ENROLLED + count), views)

    def strangers(self, preset: str) -> list[Path]:
        identities = range(FIRST_STRANGER, FIRST_STRANGER + STRANGERS)
        return [path for _, path in self.photos(preset, identities, range(STRANGER_VIEWS))]

    def gallery(self, preset: str, count: int) -> Path:
        """One photo of each identity, enrolled with the built-in model.

        The first MOST_ASKED pass every check, against all the others, which go in unchecked.
        """
        path = self.galleries / f"{preset}-{count}.db"
        if not path.exists():
            photos, draft = self.enrolled(preset, count), path.with_suffix(".draft")
            enrol(draft, photos[MOST_ASKED:], force=True)
            enrol(draft, photos[:MOST_ASKED])
            for suffix in (".index", ""):
                if Path(f"{draft}{suffix}").exists():
                    shutil.move(f"{draft}{suffix}", f"{path}{suffix}")
        return path


def enrol(path: Path, photos: Named, threads: int | None = None, force: bool = False) -> float:
    """Returns the seconds taken. A refused photo is left out, and so counts as a miss later."""
    start = time.perf_counter()
    with Gallery(path) as gallery:
        results = gallery.enroll_many(photos, force=force, threads=threads)
        for _ in progress(results, "enrolling", len(photos)):
            pass
    return time.perf_counter() - start


def answers(gallery: Gallery, photos: Iterable[images.Source]) -> list[Match]:
    return list(progress(in_order(gallery.match, photos), "matching"))


def accuracy(
    title: str,
    path: Path,
    known: Sequence[tuple[str, images.Source]],
    strangers: Sequence[images.Source],
    target: float,
) -> list[Target]:
    with Gallery(path, create=False) as gallery:
        named = [match.identity for match in answers(gallery, (photo for _, photo in known))]
        foreign, enrolled = answers(gallery, strangers), len(gallery.identities())
    right = sum(given == name for given, (name, _) in zip(named, known, strict=True))
    wrong = sum(given is not None for given in named) - right
    fooled = sum(match.identity is not None for match in foreign)
    detail = f"{wrong} of {len(known):,} known photos misnamed"
    if foreign:
        best = max(match.score for match in foreign)
        detail += f"; {fooled} of {len(foreign):,} strangers named, the best scoring {best:.2f}"
    worse = max(wrong / len(known), fooled / max(len(foreign), 1))
    return [
        Target(
            f"{title}, identified", right / len(known), target,
            detail=f"{right:,} of {len(known):,} photos; {enrolled:,} identities were accepted",
        ),
        Target(f"{title}, false match", worse, FALSE_MATCH, at_most=True, detail=detail),
    ]  # fmt: skip


def command(*arguments: object) -> str:
    """Run the command line as users do, and return what it prints."""
    words = [sys.executable, "-m", "edge_reid", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"edge-reid {arguments[0]} failed:\n{done.stderr}")
    return done.stdout


def evaluation(*arguments: object) -> dict[str, float]:
    return json.loads(command("evaluate", *arguments, "--json"))


def skip(what: str, option: str) -> None:
    print(f"       skipped {what}: give {option}", file=sys.stderr)
