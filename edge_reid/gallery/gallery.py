"""The Python interface to a gallery, which the command line uses too."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from edge_reid import images
from edge_reid.errors import EdgeReidError, GalleryError, UsageError
from edge_reid.features.photo import Photo
from edge_reid.gallery import sightings, snapshot, upkeep
from edge_reid.gallery.enrollment import Enrollment, Prepared, admit, obstacle, prepare, write
from edge_reid.gallery.labels import last_heir
from edge_reid.gallery.ledger import Change
from edge_reid.gallery.locks import SharedLock
from edge_reid.gallery.mirror import Mirror, current_model
from edge_reid.gallery.store import GoneError, Reference, Store
from edge_reid.model.file import Model, load_model
from edge_reid.parallel import batches, in_order
from edge_reid.search.matcher import DEFAULT_TOP, Decision

ModelSource = str | os.PathLike[str] | Model
Result = TypeVar("Result")

ENROLL_BATCH = 32  # photos that share one commit, and so one wait for the disk
MAX_TOP = 1000
RETRIES = 3  # of a match whose candidate another process removes under it


@dataclass(frozen=True)
class Candidate:
    identity: str
    score: float


@dataclass(frozen=True)
class Match:
    identity: str | None  # None for an unknown object
    score: float  # of the best candidate, from 0 to 1
    candidates: tuple[Candidate, ...]  # best first
    ms: float  # from decoding to answer


class Gallery:
    """Enrolled objects in one SQLite file. Threads may share it, and processes the file."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: ModelSource | None = None,
        *,
        create: bool = True,
    ) -> None:
        """Open a gallery, or make one with `model`, by default the built-in surfaces model."""
        self.path = Path(path)
        given = None if model is None else _loaded(model)
        self._store = Store(path, (lambda: (given or load_model()).blob) if create else None)
        self._lock = SharedLock()
        self._mirror: Mirror | None = None
        try:
            if given and given.blob != self._store.model_file(self._store.settings()[0]):
                raise GalleryError(
                    f"{path} was made with another model than {given.origin}: leave the model "
                    "out, or switch to it with `edge-reid gallery rebuild`"
                )
        except BaseException:
            self._store.close()
            raise

    def __enter__(self) -> "Gallery":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock.writing():
            mirror, self._mirror = self._mirror, None
            try:
                if mirror is not None:
                    mirror.save_if_due()
            finally:
                self._store.close()

    @property
    def location(self) -> Path:
        """The file, whatever becomes of the working folder."""
        return self._store.database.location

    @property
    def model(self) -> Model:
        return self.read(lambda mirror: mirror.model)

    @property
    def any_rotation(self) -> bool:
        """Whether objects may lie at any angle. It is stored, and makes strangers slower."""
        return self._store.settings()[1]

    @any_rotation.setter
    def any_rotation(self, wanted: bool) -> None:
        self._store.set_any_rotation(wanted)

    def identities(self) -> dict[str, int]:
        """Each name, in order, with its number of photos."""
        photos = Counter[str]()
        for name, count in self._store.identities():  # after a sync, two may share a name
            photos[name] += count
        return dict(photos)

    def match(
        self, photo: images.Source, top: int = DEFAULT_TOP, threshold: float | None = None
    ) -> Match:
        """Name the object in a photo: a path, encoded bytes, or a BGR array."""
        return self._match(photo, top, threshold, lambda match, *_: match)

    def explain(
        self, photo: images.Source, top: int = DEFAULT_TOP, threshold: float | None = None
    ) -> tuple[Match, np.ndarray]:
        """Match, and draw the photo beside its best candidates with the evidence, as BGR."""
        from edge_reid.gallery.explain import draw  # its fonts are slow to import

        def drawn(
            match: Match, query: Photo, found: Decision, mirror: Mirror
        ) -> tuple[Match, np.ndarray]:
            names = [candidate.identity for candidate in match.candidates]
            default = mirror.matcher.threshold.at(mirror.matcher.photos)
            bar = default if threshold is None else threshold
            return match, draw(query, found, names, bar, mirror)

        return self._match(photo, top, threshold, drawn)

    def enroll(self, identity: str, photo: images.Source, *, force: bool = False) -> bool:
        """Add a photo under a name; it is on disk on return. False if it was there already."""
        (result,) = self.enroll_many([(identity, photo)], force=force, threads=1)
        if result.error is not None:
            raise result.error
        return result.added

    def enroll_many(
        self,
        photos: Iterable[tuple[str, images.Source]],
        *,
        force: bool = False,
        threads: int | None = None,
    ) -> Iterator[Enrollment]:
        """Enrol (name, photo) pairs as the result is read: an Enrollment for each, once on disk.

        A photo that fails does not stop the others. The photos that one call gives to a new name
        may show different faces of the object.
        """
        model, newcomers = self.model, set[int]()
        threads = threads or model.threads
        held = ((name, _held(source)) for name, source in photos)
        prepared = in_order(lambda pair: prepare(model, *pair), held, threads, ENROLL_BATCH)
        for batch in batches(prepared, ENROLL_BATCH):
            if len(batch) == 1 and (result := self._enroll_aside(batch[0], force, newcomers)):
                yield result
                continue
            with self._changing(), self._writing() as store:
                mirror = self._caught_up()  # now that no other process can write
                results = admit(mirror, store, batch, force, newcomers, threads)
                mirror.committed(store.ledger.last_change())
            yield from results

    def remove(self, *identities: Reference) -> None:
        """Erase identities with their photos: all of them, or none if a name is unknown."""
        self.tidy(self._store.remove(identities))

    def merge(self, identity: Reference, into: Reference) -> None:
        """Join two identities that are one object. It keeps the name of `into`."""
        self.tidy(self._store.merge(identity, into))

    def rename(self, old: Reference, new: str) -> None:
        self._store.rename(old, new)

    def backup(self, destination: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        self._store.backup(Path(destination), overwrite)

    def check(self) -> list[str]:
        """What is wrong with the file, a line each."""
        return upkeep.check(self._store)

    def rebuild(self, model: ModelSource | None = None) -> None:
        """Encode the stored photos anew, under `model` or else the gallery's own."""
        upkeep.rebuild(self._store, current_model(self._store) if model is None else _loaded(model))
        with self._changing():  # writes the new index, so that the next process need not
            pass

    def tidy(self, identities: Iterable[bytes]) -> None:
        """Carry the merging or removal of these ids over to the files beside the gallery."""
        labels = self._store.ledger.labels(identities)
        heirs = {identity: last_heir(labels, identity) for identity in labels}
        gone = [each for each, heir in heirs.items() if heir in labels and labels[heir].removed]
        if seen := sightings.existing(self.location):
            with seen:
                for identity, heir in heirs.items():
                    if identity != heir:
                        seen.reassign([identity], heir)
                if gone:
                    seen.forget(gone)
        if gone:  # last, since it takes long, and the next reader would do it after a power cut
            self._refresh_index()

    def _enroll_aside(
        self, item: Prepared | Enrollment, force: bool, newcomers: set[int]
    ) -> Enrollment | None:
        """Check and store a photo while matches go on. None if the gallery changed meanwhile."""
        if isinstance(item, Enrollment):
            return item

        def checked(mirror: Mirror) -> Enrollment | Change | None:
            if item.model is not mirror.model or mirror.is_full:
                return None
            return obstacle(mirror, item, force, newcomers) or mirror.change

        with suppress(GoneError):
            if not isinstance(cleared := self.read(checked), Change):
                return cleared
            with self._writing() as store:
                if store.ledger.last_change() == cleared:
                    write(store, item, newcomers)
                    return Enrollment(item.name, added=True)
        return None

    def _refresh_index(self) -> None:
        """So that no index file keeps anything of what was removed."""
        location = self._store.database.location
        if snapshot.path_of(location).exists():
            # Removing is also how a damaged gallery is mended.
            with suppress(EdgeReidError), self._changing() as mirror:
                mirror.save_if_due()
                return
        snapshot.discard(location)

    def _match(
        self,
        source: images.Source,
        top: int,
        threshold: float | None,
        finish: Callable[[Match, Photo, Decision, Mirror], Result],
    ) -> Result:
        if not 1 <= top <= MAX_TOP:
            raise UsageError(f"top must be from 1 to {MAX_TOP}, not {top}")
        if threshold is not None and not 0 <= threshold <= 1:
            raise UsageError(f"the threshold must be from 0 to 1, not {threshold}")

        def answer(mirror: Mirror) -> Result:
            start = time.perf_counter()
            photo = Photo(source)
            found = mirror.matcher.match(photo, top, threshold, mirror.any_rotation)
            names = self._store.names([candidate.owner for candidate in found.candidates])
            named = tuple(map(Candidate, names, (each.score for each in found.candidates)))
            identity = None if found.owner is None else named[0].identity
            ms = 1000 * (time.perf_counter() - start)
            return finish(
                Match(identity, named[0].score if named else 0.0, named, ms), photo, found, mirror
            )

        for _ in range(RETRIES):
            with suppress(GoneError):
                return self.read(answer)
        return self.read(answer)

    def read(self, job: Callable[[Mirror], Result]) -> Result:
        """Run a job on a mirror that holds every change made before this call."""
        needed: Change | None = self._store.ledger.last_change()
        while True:
            with self._lock.reading():
                mirror = self._mirror
                if mirror is not None and (needed is None or mirror.change == needed):
                    return job(mirror)
            with self._changing():
                needed = None

    @contextmanager
    def _changing(self) -> Iterator[Mirror]:
        with self._lock.writing():
            try:
                yield self._caught_up()
            except BaseException:
                self._mirror = None  # it may be half changed, or hold what was rolled back
                raise

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        """A transaction on a connection of its own, so that searches can read meanwhile."""
        with closing(Store(self.location)) as store, store.database.transaction():
            yield store

    def _caught_up(self) -> Mirror:
        if self._mirror is None or not self._mirror.catch_up():
            self._mirror = None  # frees its memory first
            self._mirror = Mirror(self._store)
        return self._mirror


def _held(source: images.Source) -> images.Source:
    """A camera may reuse its buffer while the photo waits its turn."""
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    return source.copy() if isinstance(source, np.ndarray) else source


def _loaded(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else load_model(model)
