"""`edge-reid serve` among 10,000 gate blocks: what HTTP adds, how it scales, and its memory.

The clients run on the cores that the service has, so one core and two pay alike for them.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.sources import FIRST_STRANGER, Sources
from benchmarks.speed import in_turns
from benchmarks.targets import Target
from edge_reid import Gallery
from edge_reid.progress import progress

SIZE, QUERIES, CLIENTS, REQUESTS = 10_000, 1_000, 8, 100_000
ROUNDS, EACH = 9, 60  # on each number of cores, in turns; and each client's requests in one
VISIT = 20
READINGS = 20  # of the memory. The first comes once a twentieth of the requests have warmed it

Photos = Sequence[tuple[str | None, bytes]]  # each with the name that it may be given


@dataclass(frozen=True)
class Service:
    pid: int
    port: int

    def resident(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 1e6


class Client:
    """For load. It takes a fraction of http.client's time, and so leaves the cores free."""

    def __init__(self, service: Service) -> None:
        self._socket = socket.create_connection(("127.0.0.1", service.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def ask(self, request: str, body: bytes = b"") -> tuple[int, bytes]:
        head = f"{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)
        status, length = int(self._replies.readline().split()[1]), 0
        while line := self._replies.readline().strip():
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        return status, self._replies.read(length)

    def fails(self, name: str | None, photo: bytes) -> bool:
        """Whether a match ends in an error or a wrong name."""
        status, answer = self.ask("POST /api/match", photo)
        return status != 200 or json.loads(answer)["identity"] not in (name, None)


def run(sources: Sources) -> Iterator[Target]:
    known = sources.enrolled("gate", QUERIES, (1,))
    photos = [(name, path.read_bytes()) for name, path in known]
    unseen = sources.photos("gate", range(FIRST_STRANGER, FIRST_STRANGER + ROUNDS * EACH), (0,))
    newcomers = [(name, path.read_bytes()) for name, path in unseen]
    original = sources.gallery("gate", SIZE)
    cores = sorted(os.sched_getaffinity(0))[:2]
    with serving(original, cores) as (service, path):
        yield overhead(service, path, [photo for _, photo in known])
    with serving(original, cores[:1]) as (one, _), serving(original, cores) as (two, _):
        yield from scaling([(one, cores[:1]), (two, cores)], photos, newcomers)
    with serving(original, cores) as (service, _):
        yield memory(service, photos, newcomers)


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """Holds for this thread, and for the threads and processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def serving(original: Path, cores: Sequence[int]) -> Iterator[tuple[Service, Path]]:
    """The command, on a copy of the gallery."""
    with TemporaryDirectory(dir=original.parent) as scratch:
        for file in (original, Path(f"{original}.index")):
            if file.exists():
                shutil.copy(file, scratch)
        os.sync()  # or the first enrolment would wait for the whole copy
        path = Path(scratch, original.name)
        words = [sys.executable, "-m", "edge_reid", "serve", path, "--port", "0"]
        with pinned(cores):
            process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        try:
            for line in process.stderr:
                if address := re.search(r"http://127.0.0.1:(\d+)/", line):
                    break
            else:
                raise SystemExit(f"edge-reid serve failed: {line}")
            threading.Thread(target=sys.stderr.writelines, args=(process.stderr,)).start()
            yield Service(process.pid, int(address[1])), path
        finally:
            process.terminate()
            process.wait()


def overhead(service: Service, path: Path, photos: Sequence[Path]) -> Target:
    """With the standard library's client, whose own time counts too."""
    connection = HTTPConnection("127.0.0.1", service.port)

    def by_http(photo: Path) -> str | None:
        connection.request("POST", "/api/match", photo.read_bytes())
        return json.load(connection.getresponse())["identity"]

    with closing(connection), Gallery(path, create=False) as gallery:
        far, near = in_turns([by_http, lambda photo: gallery.match(photo).identity], photos)
    if far.answers != near.answers:
        raise SystemExit("HTTP and Python gave different answers")
    more = 1000 * median(a - b for a, b in zip(far.seconds, near.seconds, strict=True))
    detail = f"medians of {len(photos):,} photos: {far.ms:.2f} ms against {near.ms:.2f} ms"
    return Target("an HTTP match, ms more than the Python call", more, 2, True, detail)


def scaling(
    setups: Sequence[tuple[Service, Sequence[int]]], photos: Photos, newcomers: Photos
) -> Iterator[Target]:
    """Every client makes as many requests, so that one core and two do the same work."""
    seconds: list[list[float]] = [[] for _ in setups]
    failed, statuses = [], []
    for turn in range(ROUNDS):
        for (service, cores), measured in zip(setups, seconds, strict=True):
            with pinned(cores), ThreadPoolExecutor(CLIENTS + 1) as pool:
                start = time.perf_counter()
                writer = pool.submit(enrol, service, newcomers[turn::ROUNDS])
                shares = (islice(cycle(photos[n::CLIENTS]), EACH) for n in range(CLIENTS))
                failed += chain.from_iterable(pool.map(partial(match, service), shares))
                statuses += writer.result()
                measured.append(time.perf_counter() - start)
    errors = sum(failed) + sum(status not in (200, 409) for status in statuses)
    detail = (
        f"{len(failed):,} matches; {statuses.count(200)} photos enrolled, "
        f"and {statuses.count(409)} refused by the checks"
    )
    yield Target(f"{CLIENTS} clients matching while one enrols, errors", errors, 0, True, detail)
    one, two = ((CLIENTS + 1) * EACH / median(measured) for measured in seconds)
    detail = f"{two:.0f} requests a second against {one:.0f}"
    yield Target("the same on two cores, times one core's rate", two / one, 1.6, detail=detail)


def match(service: Service, photos: Iterable[tuple[str | None, bytes]]) -> list[bool]:
    with closing(Client(service)) as client:
        return [client.fails(*photo) for photo in photos]


def enrol(service: Service, photos: Photos) -> list[int]:
    with closing(Client(service)) as client:
        return [client.ask(f"POST /api/enroll?identity={name}", photo)[0] for name, photo in photos]


def memory(service: Service, photos: Photos, strangers: Photos) -> Target:
    """Visits of VISIT requests. A quarter match, and the rest are what a page or a monitor asks."""
    with closing(Client(service)) as client:
        listed = json.loads(client.ask("GET /api/identities?limit=500")[1])["identities"]
    others = (
        "/api/identities?limit=10", "/api/sightings", "/api/gallery", "/health", "/metrics",
        "/page/icon.svg",
    )  # fmt: skip

    def fails(client: Client, visit: int) -> bool:
        known = [photos[(4 * visit + n) % len(photos)] for n in range(4)]
        explained = strangers[visit // 4 % len(strangers)] if visit % 4 == 0 else known[0]
        covers = [f"/api/photos/{listed[(8 * visit + n) % len(listed)]['cover']}" for n in range(8)]
        return (
            any(client.fails(*photo) for photo in known)
            or client.ask("POST /api/explain", explained[1])[0] != 200
            or client.ask("POST /api/match", b"no photo")[0] != 422
            or any(client.ask(f"GET {path}")[0] != 200 for path in (*covers, *others))
        )

    def any_fails(visits: range) -> bool:
        with closing(Client(service)) as client:
            return any(fails(client, visit) for visit in visits)

    readings, step = [], REQUESTS // READINGS // VISIT
    with ThreadPoolExecutor(CLIENTS) as pool:
        for start in progress(range(0, READINGS * step, step), "requesting", READINGS):
            shares = (range(start + n, start + step, CLIENTS) for n in range(CLIENTS))
            if any(pool.map(any_fails, shares)):
                raise SystemExit("a request failed while the memory was measured")
            readings.append(service.resident())
    detail = (
        f"{readings[0]:.0f} MB after {REQUESTS // READINGS:,}, {readings[-1]:.0f} MB at the end, "
        f"{max(readings):.0f} MB at most; a quarter of them match"
    )
    growth = max(readings) / readings[0] - 1
    return Target(f"resident memory over {REQUESTS:,} requests, growth", growth, 0.05, True, detail)
