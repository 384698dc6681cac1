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
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.sources import FIRST_STRANGER, Sources
from benchmarks.speed import in_turns
from benchmarks.targets import Target
from edge_reid import Gallery

SIZE, QUERIES, CLIENTS, REQUESTS = 10_000, 1_000, 8, 100_000
ROUNDS, SECONDS = 3, 6.0  # on each number of cores, in turns
ENROLMENTS = 10  # a second, which is ten times what a gate sees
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
    """For load. It takes a fraction of http.client's time, which the service would have to share."""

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
    count = int(ROUNDS * SECONDS * ENROLMENTS) + ROUNDS
    newcomers = sources.photos("gate", range(FIRST_STRANGER, FIRST_STRANGER + count), (0,))
    original = sources.gallery("gate", SIZE)
    cores = sorted(os.sched_getaffinity(0))[:2]
    with serving(original, cores) as (service, path):
        yield overhead(service, path, [photo for _, photo in known])
    with serving(original, cores[:1]) as (one, _), serving(original, cores) as (two, _):
        yield from scaling([(one, cores[:1]), (two, cores)], photos, newcomers)
    with serving(original, cores) as (service, _):
        yield memory(service, photos, [(None, path.read_bytes()) for _, path in newcomers])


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
    setups: Sequence[tuple[Service, Sequence[int]]],
    photos: Photos,
    newcomers: Sequence[tuple[str, Path]],
) -> Iterator[Target]:
    rates: list[list[float]] = [[] for _ in setups]
    matched, enrolled = [], []
    for turn in range(ROUNDS):
        for (service, cores), measured in zip(setups, rates, strict=True):
            with pinned(cores), ThreadPoolExecutor(CLIENTS + 1) as pool:
                start = time.perf_counter()
                writer = pool.submit(enrol, service, newcomers[turn::ROUNDS], start)
                readers = [
                    pool.submit(match, service, until(start + SECONDS, cycle(photos[n::CLIENTS])))
                    for n in range(CLIENTS)
                ]
                failures = [failed for reader in readers for failed in reader.result()]
                measured.append(len(failures) / (time.perf_counter() - start))
                matched, enrolled = matched + failures, enrolled + writer.result()
    errors = sum(matched) + sum(status not in (200, 409) for status in enrolled)
    detail = (
        f"{len(matched):,} matches; {enrolled.count(200)} photos enrolled, "
        f"and {enrolled.count(409)} refused by the checks"
    )
    yield Target(f"{CLIENTS} clients matching while one enrols, errors", errors, 0, True, detail)
    one, two = map(median, rates)
    detail = f"{two:.0f} matches a second against {one:.0f}"
    yield Target("the same on two cores, times one core's rate", two / one, 1.6, detail=detail)


def until(deadline: float, items: Iterator) -> Iterator:
    while time.perf_counter() < deadline:
        yield next(items)


def match(service: Service, photos: Iterator[tuple[str | None, bytes]]) -> list[bool]:
    with closing(Client(service)) as client:
        return [client.fails(*photo) for photo in photos]


def enrol(service: Service, photos: Sequence[tuple[str, Path]], start: float) -> list[int]:
    statuses = []
    with closing(Client(service)) as client:
        for name, path in photos:
            statuses.append(client.ask(f"POST /api/enroll?identity={name}", path.read_bytes())[0])
            time.sleep(max(start + len(statuses) / ENROLMENTS - time.perf_counter(), 0))
            if time.perf_counter() >= start + SECONDS:
                break
    return statuses


def memory(service: Service, photos: Photos, strangers: Photos) -> Target:
    """A cycle of 20 requests: 10 matches, one of them a stranger's, and what a page asks for."""
    with closing(Client(service)) as client:
        cover = json.loads(client.ask("GET /api/identities")[1])["identities"][0]["cover"]
    others = [
        *[f"GET /api/photos/{cover}"] * 3, "GET /api/identities?limit=10", "GET /api/sightings",
        "GET /api/gallery", "GET /health", "GET /metrics",
    ]  # fmt: skip

    def visit(cycles: range) -> int:
        with closing(Client(service)) as client:
            errors = 0
            for n in cycles:
                asked = islice(cycle(photos), first := 10 * n % len(photos), first + 9)
                errors += sum(client.fails(*p) for p in (*asked, strangers[n % len(strangers)]))
                errors += sum(client.ask(request)[0] != 200 for request in others)
                errors += client.ask("POST /api/explain", photos[n % len(photos)][1])[0] != 200
                errors += client.ask("POST /api/match", b"no photo")[0] != 422
            return errors

    readings, step = [], REQUESTS // READINGS // 20
    with ThreadPoolExecutor(CLIENTS) as pool:
        for start in range(0, READINGS * step, step):
            if any(
                pool.map(visit, (range(start + n, start + step, CLIENTS) for n in range(CLIENTS)))
            ):
                raise SystemExit("a request failed while the memory was measured")
            readings.append(service.resident())
    detail = (
        f"{readings[0]:.0f} MB after {REQUESTS // READINGS:,}, {readings[-1]:.0f} MB at the end, "
        f"{max(readings):.0f} MB at most; half of them are matches"
    )
    growth = max(readings) / readings[0] - 1
    return Target(f"resident memory over {REQUESTS:,} requests, growth", growth, 0.05, True, detail)
