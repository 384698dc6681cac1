"""`watch` on a simulated conveyor, run as users run it, on one core, with 10,000 enrolled."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.conveyor import RATE, Conveyor, write_video
from benchmarks.sources import FIRST_ENROLLED, FIRST_STRANGER, Sources
from benchmarks.targets import Target
from edge_reid import Gallery
from edge_reid.progress import progress

ENROLLED, BLOCKS, LONG_RUN = 10_000, 500, 100_000
# The long run repeats a smaller and quieter video, or decoding alone would take minutes.
SMALL, SMALL_BLOCKS = Conveyor(size=(640, 416), pause=(0, 90)), 120
NEARBY = 0.2  # seconds between an event and its block's crossing; blocks are 0.33 or more apart


@dataclass(frozen=True)
class Film:
    path: Path
    roi: str
    frames: int
    crossings: list[float]  # of each block, in seconds
    names: list[str | None]  # None for a stranger or a blank block


@dataclass(frozen=True)
class Watched:
    events: list[dict]
    seconds: float  # from start to exit
    resident: list[float]  # MB at each event
    own: float  # the most MB, at any event, that the system could not have taken back
    peak: float  # resident MB


def film(sources: Sources, conveyor: Conveyor, count: int) -> Film:
    """Of every 50 blocks, five are strangers and one is blank."""
    known = FIRST_ENROLLED + np.random.default_rng(0).permutation(ENROLLED)
    blocks = [
        None if n % 50 == 17 else FIRST_STRANGER + n if n % 10 == 4 else int(known[n])
        for n in range(count)
    ]
    path = sources.cache / "conveyor" / f"{conveyor.size[1]}p-{count}-of-{ENROLLED}.mp4"
    truth = path.with_suffix(".json")
    if not (path.exists() and truth.exists()):
        crossing_by_frame = []

        def frames() -> Iterator[np.ndarray]:
            for frame, crossing in progress(conveyor.frames(blocks), "filming"):
                crossing_by_frame.append(len(crossing))
                yield frame

        write_video(path, frames(), conveyor.size)
        truth.write_text(json.dumps(crossing_by_frame))
    by_frame = json.loads(truth.read_text())
    names = [str(block) if block and block < FIRST_STRANGER else None for block in blocks]
    crossings = (np.flatnonzero(by_frame) / RATE).tolist()
    return Film(path.absolute(), conveyor.roi, len(by_frame), crossings, names)


def watched(gallery: Path, video: Path, roi: str, cgroup: Path | None) -> Watched:
    words = [sys.executable, "-m", "edge_reid", "watch", gallery, video, "--roi", roi, "--json"]

    def confine() -> None:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(os.getpid()))

    events, memory, start = [], [], time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, preexec_fn=confine) as process:
        for line in process.stdout:
            events.append(json.loads(line))
            rows = map(str.split, Path(f"/proc/{process.pid}/status").read_text().splitlines())
            sizes = {row[0]: int(row[1]) * 1024 / 1e6 for row in rows if row[-1] == "kB"}
            if "VmRSS:" in sizes:  # unless it has just ended
                own = sizes["RssAnon:"] + sizes["RssShmem:"]
                memory.append((sizes["VmRSS:"], own, sizes["VmHWM:"]))
    if process.returncode:
        raise SystemExit("edge-reid watch failed")
    resident, own, peak = zip(*memory, strict=True)
    return Watched(events, time.perf_counter() - start, list(resident), max(own), max(peak))


def accuracy(video: Film, events: list[dict]) -> Iterator[Target]:
    reports, right, wrong = Counter(), set(), 0
    for event in events:
        apart = np.abs(np.array(video.crossings) - event["seconds"])
        block = int(apart.argmin()) if apart.min() < NEARBY else None
        reports[block] += 1
        if event["identity"] is None:
            continue
        if block is not None and event["identity"] == video.names[block]:
            right.add(block)
        else:
            wrong += 1
    count, known = len(video.names), sum(name is not None for name in video.names)
    once = sum(reports[block] == 1 for block in range(count))
    statuses = Counter(event["status"] for event in events)
    yield Target(
        "watch, blocks reported exactly once", (once - reports[None]) / count, 0.99,
        detail=f"{once} of {count}, less {reports[None]} events of no block; {dict(statuses)}",
    )  # fmt: skip
    yield Target(
        "watch, wrong names", wrong, 0, at_most=True,
        detail=f"{len(right)} of {known} enrolled blocks named; {count - known} strange or blank",
    )  # fmt: skip


def run(sources: Sources) -> Iterator[Target]:
    video, small = film(sources, Conveyor(), BLOCKS), film(sources, SMALL, SMALL_BLOCKS)
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "gate.db"
        with Gallery(sources.gallery("gate", ENROLLED), create=False) as original:
            original.backup(path)
        with Gallery(path) as gallery:  # writes the index and compiles, as installing does
            gallery.match(sources.enrolled("gate", 1)[0][1])
        once = watched(path, video.path, video.roi, sources.cgroup)
        length = video.frames / RATE
        yield Target(
            "watch at 720p on one core, times real time", length / once.seconds, 3,
            detail=f"{length:.0f} s of MPEG-4 in {once.seconds:.0f} s, start-up and decoding too",
        )  # fmt: skip
        yield from accuracy(video, once.events)

        rounds, playlist = -(-LONG_RUN // small.frames), Path(scratch) / "long.ffconcat"
        (Path(scratch) / "small.mp4").symlink_to(small.path)
        playlist.write_text("ffconcat version 1.0\n" + "file small.mp4\n" * rounds)
        long = watched(path, playlist, small.roi, sources.cgroup)
    frames = round(long.events[-1]["seconds"] * RATE)
    if frames < rounds * small.frames - 10 * RATE:
        raise SystemExit(f"the long run ended after {frames:,} frames")
    tenth = len(long.resident) // 10
    early, late = median(long.resident[:tenth]), median(long.resident[-tenth:])
    yield Target(
        "watch, growth of resident memory", late / early - 1, 0.05, at_most=True,
        detail=f"{early:.0f} MB in the first tenth of {frames:,} frames of 640 × 416, with "
        f"{len(long.events):,} events, and {late:.0f} MB in the last",
    )  # fmt: skip
    yield Target(
        "watch, MB that a memory cap must allow", max(once.own, long.own), 350, at_most=True,
        detail=f"anonymous memory, {'in' if sources.cgroup else 'without'} a --cgroup; with mapped "
        f"libraries, which a cap can page out, the peak is {max(once.peak, long.peak):.0f} MB",
    )  # fmt: skip
