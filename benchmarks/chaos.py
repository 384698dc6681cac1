"""Devices that enrol and remove at random while they, their links and the server fail.

Each device is this module run as a process. It prints what it is about to remove, and each change
once the gallery has acknowledged it.
"""

import random
import secrets
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.postgres import Postgres
from edge_reid import EnrollmentRefusedError, Gallery, GalleryError, images
from edge_reid.fleet import once
from edge_reid.fleet.address import Address
from edge_reid.fleet.follow import in_background
from edge_reid.fleet.replica import Replica
from edge_reid.fleet.server import connected
from edge_reid.gallery.store import Store

CUT = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = '{}' AND random() < 0.3"""
PAUSE = 0.5  # seconds, on average, between a device's changes and between faults


@dataclass(frozen=True)
class Outcome:
    apart: int  # devices whose gallery differs from the server's
    lost: int  # acknowledged photos that are missing, though nobody removed their identity
    undead: int  # identities that are present after an acknowledged removal
    events: Counter[str]


def sync(
    path: Path, url: str, tell: Callable[[str], None] = lambda message: None
) -> dict[str, object]:
    """As `edge-reid sync` does."""
    address = Address.parse(url)
    model = None if path.exists() else once.fleet_model(address)
    with (
        Gallery(path, model) as gallery,
        closing(Replica(gallery, tell)) as replica,
        connected(address) as server,
    ):
        return once.sync(replica, server)


def contents(path: Path) -> set[tuple[bytes, str, bytes]]:
    """Each photo's identity, name and id."""
    with closing(Store(path)) as store:
        sql = """SELECT identities.id, name, photos.id FROM identities
            LEFT JOIN photos ON identity = identities.number"""
        return set(store.database.rows(sql))


def recorded(server: Postgres, database: str) -> set[tuple[bytes, str, bytes]]:
    """`contents` of the server."""
    sql = """SELECT identity, name, id FROM edge_reid.photos JOIN edge_reid.pictures USING (id)
        JOIN (SELECT id AS identity, name FROM edge_reid.identities) AS named USING (identity)"""
    return {(owner.bytes, name, photo.bytes) for owner, name, photo in server.sql(sql, database)}


def run(server: Postgres, folder: Path, devices: int, changes: int) -> Outcome:
    """Faults go on until so many changes are acknowledged, and every kind has struck."""
    database, log = server.new_database(), folder / "acknowledged"
    url, paths = server.url(database), [folder / f"gate-{n}.db" for n in range(devices)]
    chance, events = random.Random(0), Counter[str]()
    Gallery(paths[0]).close()
    for path in paths:
        sync(path, url)

    def start(path: Path) -> subprocess.Popen[bytes]:
        with log.open("a") as output:
            words = [sys.executable, "-m", __name__, str(path), url]
            return subprocess.Popen(words, stdout=output, cwd=Path(__file__).parents[1])

    processes = [start(path) for path in paths]
    try:
        struck = 0  # the number of lines at the last fault
        while struck < changes or len(events) < 3:
            time.sleep(chance.uniform(0, 2 * PAUSE))
            if any(process.poll() is not None for process in processes):
                raise RuntimeError("a device failed by itself")
            if (lines := log.read_text().count("\n")) < struck + devices:
                continue  # so that a slow machine does more than restart
            struck, fault = lines, ("kills", "cuts", "kills", "restarts")[events.total() % 4]
            events[fault] += 1
            if fault == "kills":
                processes[victim := chance.randrange(devices)].kill()
                processes[victim].wait()
                processes[victim] = start(paths[victim])
            elif fault == "cuts":
                server.sql(CUT.format(database))
            else:
                server.crash()
                server.start()
    finally:
        for process in processes:
            process.kill()
            process.wait()

    for path in 2 * paths:
        sync(path, url)
    record = recorded(server, database)
    said = [line.split() for line in log.read_text().splitlines()]
    events.update(kind for kind, *_ in said)
    doomed, removed = ({w[1] for w in said if w[0] == kind} for kind in ("removing", "removed"))
    kept = {photo.hex() for _, _, photo in record}
    return Outcome(
        apart=sum(contents(path) != record for path in paths),
        lost=sum(w[0] == "enrolled" and w[1] not in doomed and w[2] not in kept for w in said),
        undead=len(removed & {identity.hex() for identity, _, _ in record}),
        events=events,
    )


def _device(path: Path, url: str) -> None:
    def say(*words: str) -> None:
        sys.stdout.write(" ".join(words) + "\n")  # one write, which a kill cannot halve
        sys.stdout.flush()

    chance = np.random.default_rng()
    sql = """SELECT identities.id, photos.id FROM photos
        JOIN identities ON identities.number = identity WHERE digest = ?"""
    with Gallery(path) as gallery, in_background(gallery, url, lambda _: None):
        store = Store(path)
        while True:
            time.sleep(chance.uniform(0, 2 * PAUSE))
            name = secrets.token_hex(8)
            newest = store.database.rows("SELECT id, name FROM identities ORDER BY -number LIMIT 5")
            if newest and (draw := chance.random()) < 0.5:  # the newest, so that devices collide
                identity, name = newest[chance.integers(len(newest))]
                if draw < 0.2:
                    say("removing", identity.hex())
                    with suppress(GalleryError):  # another device was quicker
                        gallery.remove(identity)
                        say("removed", identity.hex())
                    continue
            grain = chance.integers(256, size=(64, 96, 1), dtype=np.uint8)
            photo = grain.repeat(3, 0).repeat(3, 1).repeat(3, 2)
            with suppress(EnrollmentRefusedError):  # two devices gave out a removed name again
                gallery.enroll(name, photo, force=True)
            for identity, number in store.database.rows(sql, images.digest(photo)):
                say("enrolled", identity.hex(), number.hex())


if __name__ == "__main__":
    _device(Path(sys.argv[1]), sys.argv[2])
