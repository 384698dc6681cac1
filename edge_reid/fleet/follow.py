"""Syncing for as long as a program runs, through every outage."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from edge_reid.errors import EdgeReidError
from edge_reid.fleet.address import Address
from edge_reid.fleet.replica import Replica, Tally
from edge_reid.fleet.server import Server, connected
from edge_reid.gallery import conflicts
from edge_reid.gallery.gallery import Gallery

GLANCE = 0.05  # seconds between looks at the local files, each two small reads
HEARTBEAT = 10.0  # seconds between rounds when nothing is announced
POLL = 0.5  # the same, on a server that cannot announce
FIRST_RETRY, LAST_RETRY = 0.25, 10.0  # seconds; the wait doubles from one to the other
FAREWELL = 5.0  # seconds that a closing program waits for the last changes to leave


def follow(
    replica: Replica,
    address: Address,
    stop: threading.Event,
    report: Callable[[Tally], None] = lambda tally: None,
) -> None:
    """Until `stop` is set, and then one round more. `report` hears of each round that did work."""
    wait, trouble, told, reviewed = FIRST_RETRY, None, set[conflicts.Conflict](), None
    while True:
        try:
            with connected(address) as server:
                for _ in _rounds(replica, server, stop):
                    if trouble:
                        replica.tell("In sync again.")
                    wait, trouble = FIRST_RETRY, None
                    tally, replica.tally = replica.tally, Tally()
                    if tally != Tally():
                        report(tally)
                    if reviewed == (last := replica.store.ledger.last_change()):
                        continue
                    standing, reviewed = set(conflicts.standing(replica.store)), last
                    for conflict in sorted(standing - told):
                        replica.tell(conflict.advice(replica.gallery.path))
                    told = standing
            return
        except (EdgeReidError, OSError) as error:
            if str(error) != trouble and not stop.is_set():
                replica.tell(f"Not in sync, and trying again: {error}")
            trouble = str(error)
        if stop.wait(wait):
            return
        wait = min(2 * wait, LAST_RETRY)


def _rounds(replica: Replica, server: Server, stop: threading.Event) -> Iterator[None]:
    interval, deadline = HEARTBEAT if server.listen() else POLL, None
    while True:
        stamp, last = replica.stamp(), stop.is_set()
        for _ in replica.round(server):
            if stop.is_set() and time.monotonic() > (
                deadline := deadline or time.monotonic() + FAREWELL / 2
            ):
                return
        yield
        if last:
            return
        due = time.monotonic() + (0 if replica.choices.rebuilding else interval)
        while not server.has_news(GLANCE):
            if stop.is_set() or time.monotonic() >= due or replica.stamp() != stamp:
                break


@contextmanager
def in_background(
    gallery: Gallery, url: str, tell: Callable[[str], None]
) -> Iterator[Callable[[], bool]]:
    """Keep an open gallery in sync while inside. Nothing here waits for the network.

    It gives a function that tells whether the gallery's first sync has ended.
    """
    address, stop = Address.parse(url), threading.Event()
    replica = Replica(gallery, tell, asked=False)

    def run() -> None:
        with closing(replica):
            follow(replica, address, stop)

    thread = threading.Thread(target=run, name="sync", daemon=True)
    thread.start()
    try:
        yield lambda: replica.mark.state.complete
    finally:
        stop.set()
        thread.join(FAREWELL)
