"""What every route works with: the gallery, its sightings, and the threads that do the work."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from starlette.exceptions import HTTPException

from edge_reid.gallery import sightings
from edge_reid.gallery.browse import BrowsedGallery, Identity
from edge_reid.station.service import shapes
from edge_reid.station.service.metrics import Metrics
from edge_reid.station.service.uploads import Uploads

Result = TypeVar("Result")


class Desk:
    def __init__(self, path: Path, threads: int | None, max_upload_bytes: int) -> None:
        self.gallery = BrowsedGallery(path)
        self.uploads = Uploads(max_upload_bytes)
        self.metrics = Metrics(self.gallery.counts)
        # Few and lasting, since each thread that decodes keeps a heap of its own.
        self._matchers = ThreadPoolExecutor(threads or self.gallery.model.threads, "match")
        self._writer = ThreadPoolExecutor(1, "change")  # it waits for the disk in no matcher's seat
        self._sightings: sightings.Sightings | None = None
        self._opening = threading.Lock()

    def close(self) -> None:
        self._matchers.shutdown()
        self._writer.shutdown()
        if self._sightings is not None:
            self._sightings.close()
        self.gallery.close()

    def warm_up(self) -> None:
        """Load the kernels now, so that the first person at the gate does not wait for them."""
        noise = np.random.default_rng(0).integers(0, 256, (200, 400, 3), np.uint8)
        covers = [self.gallery.picture(each.cover or b"") for each in self.gallery.page(1)]
        for photo in (noise, *filter(None, covers)):
            self.gallery.match(photo)

    async def matching(self, job: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._matchers, job, *arguments)

    async def changing(self, job: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._writer, job, *arguments)

    @property
    def sightings(self) -> sightings.Sightings | None:
        """None until `watch` has made the file, which it may do at any time."""
        with self._opening:
            self._sightings = self._sightings or sightings.existing(self.gallery.location)
            return self._sightings

    def identity(self, identity_id: str) -> Identity:
        for found in self.gallery.find([bytes.fromhex(identity_id)]).values():
            return found
        raise HTTPException(404, "there is no such identity: it may have been removed")

    def enroll(self, name: str, photo: bytes | bytearray, force: bool) -> shapes.Enrolled:
        added = self.gallery.enroll(name, photo, force=force)
        for found in self.gallery.named(name):
            return shapes.Enrolled(identity=found.name, id=found.id.hex(), added=added)
        raise HTTPException(409, f"{name!r} was enrolled, and at once renamed or removed elsewhere")
