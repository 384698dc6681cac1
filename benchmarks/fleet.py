"""Many gates, one gallery: convergence, delay, and the first sync of 100,000 blocks."""

import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from benchmarks import chaos, postgres
from benchmarks.sources import FIRST_STRANGER, Sources, command, enrol
from benchmarks.targets import Target
from benchmarks.timing import best_seconds
from edge_reid import Gallery, GalleryError, files
from edge_reid.gallery.store import Store

DEVICES, CHANGES = 20, 1_000
DELAYS = 30  # enrolments that are timed from one device to another
SMALL, MEDIUM, LARGE = 100, 1_000, 100_000
NOISE = 1.2  # two timings or sizes that differ by less than this count as the same
PEAK = r"VmHWM:\s*(\d+)"  # kB; what wait4 reports would include this process's own peak
GIVE_UP = 30  # seconds to wait for one enrolment to arrive


@dataclass(frozen=True)
class FirstSync:
    seconds: float  # of both attempts
    megabytes: float  # resident at the peak
    repeated: int  # photos that the second attempt moved, though the first had


def run(sources: Sources) -> Iterator[Target]:
    if postgres.programs() is None:
        raise SystemExit("the fleet suite needs PostgreSQL: apt install postgresql")
    with postgres.running() as server, TemporaryDirectory() as scratch:
        yield from _faults(server, Path(scratch))
        yield _delay(sources, server, Path(scratch))
        yield from _scale(sources, server, Path(scratch))


def _faults(server: postgres.Postgres, folder: Path) -> Iterator[Target]:
    outcome = chaos.run(server, folder, DEVICES, CHANGES)
    detail = (
        "{enrolled} enrolments and {removed} removals, through {kills} kills, {cuts} cuts of "
        "connections and {restarts} crashes of the server".format_map(outcome.events)
    )
    yield Target(f"of {DEVICES} devices, not converged", outcome.apart, 0, True, detail)
    yield Target("acknowledged changes lost", outcome.lost + outcome.undead, 0, True, detail)


def _start(path: Path, url: str, *options: str) -> subprocess.Popen[str]:
    words = [sys.executable, "-m", "edge_reid", "sync", str(path), url, *options]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def _delay(sources: Sources, server: postgres.Postgres, folder: Path) -> Target:
    url, paths = server.url(server.new_database()), (folder / "north.db", folder / "south.db")
    shutil.copy(sources.gallery("gate", MEDIUM), paths[0])
    delays = []
    with ExitStack() as stack:
        for path in paths:
            chaos.sync(path, url)
            stack.callback(stack.enter_context(_start(path, url, "--follow")).terminate)
        north, south = (stack.enter_context(Gallery(path)) for path in paths)
        newcomers = range(FIRST_STRANGER, FIRST_STRANGER + DELAYS + 1)
        for name, photo in sources.photos("gate", newcomers, (0,)):
            north.enroll(name, photo, force=True)
            start = time.perf_counter()
            while south.match(photo).identity != name and time.perf_counter() < start + GIVE_UP:
                time.sleep(0.01)
            delays.append(time.perf_counter() - start)
    del delays[0]  # which waited for the processes to start
    detail = f"the longest of {DELAYS}; the median is {statistics.median(delays):.3f} s"
    return Target("enrolled at one device, matched at another, s", max(delays), 1, True, detail)


def _first_sync(path: Path, url: str, total: int, moved: Callable[[], int]) -> FirstSync:
    """Killed once a third of the photos has moved, and then run again."""
    start, peak, done = time.perf_counter(), 0.0, 0
    for limit in (total // 3, None):
        with _start(path, url, "--json") as process:
            while process.poll() is None:
                with suppress(OSError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max([peak, *(int(n) / 1000 for n in re.findall(PEAK, status))])
                if limit and moved() >= limit:
                    process.kill()
                time.sleep(0.1)
            printed = process.communicate()[0]
        if limit:
            done = moved()
    if process.returncode or moved() != total:
        raise SystemExit("edge-reid sync failed")
    result = json.loads(printed)
    repeated = result["sent"] + result["received"] - (total - done)
    return FirstSync(time.perf_counter() - start, peak, max(repeated, 0))


def _both_ways(
    source: Path, server: postgres.Postgres, database: str, folder: Path
) -> tuple[FirstSync, FirstSync]:
    """Publish a gallery, and fetch it to a new device, as `folder`/`database`.db."""
    url, new = server.url(database), folder / f"{database}.db"
    first = Path(shutil.copy(source, folder / f"{database}-first.db"))
    files.sync(first)  # or writing the copy back would count as syncing

    def held(path: Path) -> int:
        with suppress(GalleryError), closing(Store(path)) as store:  # it may not be made yet
            return store.database.value("SELECT count(*) FROM identities")
        return 0

    with psycopg.connect(url, autocommit=True) as connection:

        def published() -> int:
            with suppress(psycopg.ProgrammingError):
                return connection.execute("SELECT count(*) FROM edge_reid.identities").fetchone()[0]
            return 0

        total = held(first)
        up = _first_sync(first, url, total, published)
    first.unlink()
    return up, _first_sync(new, url, total, lambda: held(new))


def _scale(sources: Sources, server: postgres.Postgres, folder: Path) -> Iterator[Target]:
    enrol(small := folder / "small.db", sources.enrolled("gate", SMALL))
    # The checks slow down as a gallery grows, so this understates what enrolling takes.
    enrolling = enrol(folder / "timed.db", sources.enrolled("gate", MEDIUM)) / MEDIUM * LARGE
    few, some, many = (server.new_database() for _ in range(3))
    chaos.sync(small, server.url(few))
    modest = _both_ways(sources.gallery("gate", MEDIUM), server, some, folder)
    up, down = _both_ways(sources.gallery("gate", LARGE), server, many, folder)
    large, url = folder / f"{many}.db", server.url(many)
    start = time.perf_counter()
    command("match", large, sources.enrolled("gate", 1)[0][1])
    indexing = time.perf_counter() - start

    ((stored,),) = server.sql("SELECT pg_database_size(current_database())", many)
    yield Target(
        f"first sync of {LARGE:,}, times as fast as enrolling them",
        enrolling / max(up.seconds, down.seconds + indexing), 5,
        detail=f"publishing {up.seconds:.0f} s; fetching {down.seconds:.0f} s, and "
        f"{indexing:.0f} s to the first match; enrolling {enrolling:.0f} s, at the rate of the "
        f"first {MEDIUM:,}; the server holds {stored / 1e6:,.0f} MB",
    )  # fmt: skip
    yield Target(
        "photos moved twice when a first sync is killed", up.repeated + down.repeated, 0, True
    )
    peaks = [max(each.megabytes for each in pair) for pair in ((up, down), modest)]
    yield Target(
        f"memory of a first sync of {LARGE:,}, as a share of that of {MEDIUM:,}",
        peaks[0] / peaks[1], NOISE, True, "{:.0f} MB and {:.0f} MB resident".format(*peaks),
    )  # fmt: skip
    idle = best_seconds(
        lambda: chaos.sync(large, url), lambda: chaos.sync(small, server.url(few)), budget=2
    )
    yield Target(
        f"a sync with nothing new at {LARGE:,}, as a share of that at {SMALL}",
        idle[0] / idle[1], NOISE, True,
        f"{1000 * idle[0]:.1f} ms and {1000 * idle[1]:.1f} ms, with opening and connecting",
    )  # fmt: skip
