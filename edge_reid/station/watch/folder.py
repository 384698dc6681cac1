"""A folder into which photos arrive. Each is one object, and is reported once, restarts or not."""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from edge_reid import images
from edge_reid.data.folders import find_photos, is_folder
from edge_reid.errors import PhotoError, UsageError
from edge_reid.gallery.sightings import Receipt, Sightings
from edge_reid.station.watch.passes import Pass
from edge_reid.station.watch.region import Region, cut

# Seconds. Polling, unlike inotify, also sees what another machine writes to a shared folder.
POLL = 0.25
SETTLED = 0.5  # unchanged, before a file is read; it must then also decode to its end
ABANDONED = 60.0  # unchanged and still not whole, after which its writer has given up
REST = 4  # times as long as a look at the folder took, so that a huge one takes no whole core


@dataclass(frozen=True)
class Arrival:
    path: Path
    receipt: Receipt
    found: Pass


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):  # which is listed only if it cannot be read
        return None
    return status.st_size, status.st_mtime_ns


def arrivals(
    folder: Path,
    region: Region | None,
    sightings: Sightings,
    stop: threading.Event,
    failed: Callable[[Path, Exception], None],
    once: bool = False,
) -> Iterator[Arrival]:
    """The caller stores each receipt with its sighting. `once` takes what is there, and ends."""
    folder = folder.resolve()
    key = os.fsencode(folder)
    done = sightings.receipts(key)
    waiting: dict[Receipt, float] = {}  # since when each has been as it is
    last_round = False
    while True:
        start = time.monotonic()
        listed = find_photos([folder])
        stamps = {path: stamp for path in listed if (stamp := _stamp(path))}
        present = {Receipt(key, os.fsencode(path), *stamp): path for path, stamp in stamps.items()}
        # An empty folder may be a lost mount.
        whole = stamps and not any(is_folder(path) for path in listed if path not in stamps)
        if whole and (gone := done - present.keys()):
            sightings.drop_receipts(gone)
            done -= gone
        now = time.monotonic()
        waiting = {each: waiting.get(each, now) for each in present if each not in done}
        for receipt in sorted(waiting, key=lambda each: each.modified):
            path, still = present[receipt], now - waiting[receipt]
            if stop.is_set():
                return
            if still < SETTLED:
                continue
            try:
                # --roi counts the file's own pixels.
                crops = (images.load(cut(images.load_whole(path), region) if region else path),)
            except (PhotoError, UsageError) as error:
                if once:
                    failed(path, error)
                if once or (isinstance(error, PhotoError) and still < ABANDONED):
                    continue
                failed(path, error)
                crops = ()  # type: ignore[assignment]
            if _stamp(path) == stamps[path]:  # else its writer has gone on meanwhile
                yield Arrival(path, receipt, Pass(crops, _taken(receipt), 1.0))
                done.add(receipt)
        if last_round or stop.wait(SETTLED if once else max(POLL, REST * (now - start))):
            return
        last_round = once


def _taken(receipt: Receipt) -> datetime:
    """When the file was written, which may be long before a restarted watch comes to it."""
    return datetime.fromtimestamp(min(max(receipt.modified / 1e9, 0), time.time()), timezone.utc)
