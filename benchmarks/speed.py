"""Time and memory among 10,000 gate blocks, on one thread, beside the SIFT and ORB peers."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import cv2

from benchmarks.peers import Peer
from benchmarks.sources import FIRST_ENROLLED, Sources, enrol
from benchmarks.targets import Target
from benchmarks.timing import measured
from edge_reid import Gallery
from edge_reid.parallel import batches

SIZE, QUERIES, PROCESSES = 10_000, 1_000, 7
TURN = 25  # photos in a row for one matcher


@dataclass(frozen=True)
class Times:
    """Medians, in milliseconds."""

    name: str
    known: float
    stranger: float
    right: float = 0.0  # the share that is right and above every stranger's score


@dataclass(frozen=True)
class Laps:
    seconds: list[float] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return 1000 * median(self.seconds)


def run(sources: Sources) -> Iterator[Target]:
    path = sources.galleries / f"gate-{SIZE}.db"
    for stale in (path, Path(f"{path}.index")):
        stale.unlink(missing_ok=True)
    enrolling = 1000 * enrol(path, sources.enrolled("gate", SIZE), threads=1) / SIZE
    ours, *peers = race(sources, path)
    peer = min(peers, key=lambda times: times.known)
    each = "; ".join(f"{p.name} {p.known:.1f} ms, {p.right:.1%} right" for p in peers)
    detail = f"{ours.known:.2f} ms; {each}"
    yield Target(
        "median query, times faster than the peer", peer.known / ours.known, 5, detail=detail
    )
    detail = f"{ours.stranger:.2f} ms; {peer.name} {peer.stranger:.1f} ms"
    yield Target("a stranger, times faster", peer.stranger / ours.stranger, 2, detail=detail)
    yield Target("enrolling with checks, ms a photo", enrolling, round(peer.known, 1), at_most=True)
    size = path.stat().st_size + Path(f"{path}.index").stat().st_size
    yield Target("disk, kB a photo, index included", size / SIZE / 1000, 40, at_most=True)

    photo = sources.enrolled("gate", 1, (1,))[0][1]
    small = sources.gallery("gate", 10)
    runs = [(process(small, photo), process(path, photo)) for _ in range(PROCESSES)]
    few, many = (median(pair[side][0] for pair in runs) for side in (0, 1))
    detail = f"{many:.2f} s against {few:.2f} s"
    yield Target(
        "a match process at 10,000 against 10", many / few, 1.25, at_most=True, detail=detail
    )
    yield Target("a match process at 10,000, MB resident", runs[-1][1][1], 300, at_most=True)

    turning = shutil.copy(path, path.with_name("turning.db"))
    with Gallery(turning) as gallery:
        gallery.any_rotation = True
    (turned,) = race(sources, turning, with_peers=False)
    print(
        f"       any rotation: {turned.known:.2f} ms upright, "
        f"{turned.stranger:.1f} ms for a stranger",
        file=sys.stderr,
    )


def race(sources: Sources, *paths: Path, with_peers: bool = True) -> list[Times]:
    """Our galleries, then the peers. They take turns, so that a busy moment slows all alike."""
    cv2.setNumThreads(1)
    peers = built_peers(sources) if with_peers else []
    with ExitStack() as stack:
        ours = [stack.enter_context(Gallery(path, create=False)) for path in paths]
        matchers = [*(partial(_answer, each) for each in ours), *(peer.match for peer in peers)]
        known, strangers = (in_turns(matchers, photos) for photos in queries(sources))
    names, times = ["edge-reid"] * len(ours) + [peer.kind.upper() for peer in peers], []
    for name, own, foreign in zip(names, known, strangers, strict=True):
        bar = max(score for _, score in foreign.answers)
        right = sum(row == n and score > bar for n, (row, score) in enumerate(own.answers))
        times.append(Times(name, own.ms, foreign.ms, right / len(own.answers)))
    return times


def _answer(gallery: Gallery, photo: Path) -> tuple[int | None, float]:
    """As a peer gives it, but at the model's own threshold."""
    found = gallery.match(photo)
    return (int(found.identity) - FIRST_ENROLLED, found.score) if found.identity else (None, 0.0)


@cache
def built_peers(sources: Sources) -> list[Peer]:
    photos = [path for _, path in sources.enrolled("gate", SIZE)]
    return [Peer("orb", photos), Peer("sift", photos)]


def queries(sources: Sources) -> tuple[list[Path], list[Path]]:
    known = [path for _, path in sources.enrolled("gate", QUERIES, (1,))]
    return known, sources.strangers("gate")[::4][:QUERIES]


def in_turns(matchers: Sequence[Callable[[Path], Any]], photos: Sequence[Path]) -> list[Laps]:
    laps = [Laps() for _ in matchers]
    for photo in photos:
        photo.read_bytes()  # or the first to ask would wait for the disk
    for turn in batches(photos, TURN):
        for match, lap in zip(matchers, laps, strict=True):
            for photo in turn:
                start = time.perf_counter()
                lap.answers.append(match(photo))
                lap.seconds.append(time.perf_counter() - start)
    return laps


def process(gallery: Path, photos: Path) -> tuple[float, float]:
    """The seconds and peak megabytes of one `edge-reid match`."""
    cost = measured("match", gallery, photos)
    return cost.seconds, cost.megabytes
