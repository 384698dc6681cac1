"""Jobs that go through a whole gallery: checking it, and rebuilding it under another model."""

from collections.abc import Iterator
from contextlib import contextmanager

from edge_reid import images
from edge_reid.errors import EdgeReidError, GalleryError
from edge_reid.features.photo import Photo
from edge_reid.gallery.mirror import current_model
from edge_reid.gallery.store import GoneError, Store
from edge_reid.model.codes import Codes
from edge_reid.model.file import Model
from edge_reid.parallel import batches, in_order
from edge_reid.progress import progress

REBUILD_BATCH = 256  # photos a commit, and so the most that an interruption undoes


def check(store: Store) -> list[str]:
    """Everything that is wrong with the gallery, a line each."""
    database, problems = store.database, []
    with database.snapshot():
        problems += [line for (line,) in database.rows("PRAGMA integrity_check") if line != "ok"]
        if database.rows("PRAGMA foreign_key_check"):
            problems.append("some records point to others that are missing")
        problems += [f"{name!r} has no photo" for name, count in store.identities() if not count]
        model = store.settings()[0]
        try:
            current_model(store)
        except EdgeReidError as error:
            problems.append(str(error))
        for photo, _ in progress(store.photos_after(0), "checking", store.counts()[1]):
            try:
                images.decode_grey(store.jpeg(photo))
                Codes.from_bytes(store.codes(photo, model))
            except EdgeReidError as error:
                problems.append(str(error))
    return problems


def rebuild(store: Store, model: Model) -> None:
    """Encode the stored photos under `model`, then switch to it at once.

    The gallery answers with the old model meanwhile, and an interrupted rebuild resumes.
    """
    for _ in rebuilding(store, model):
        pass


def rebuilding(store: Store, model: Model, size: int = REBUILD_BATCH) -> Iterator[None]:
    """`rebuild`, pausing after each commit of `size` photos."""
    database = store.database
    with database.transaction():
        number = store.pending_model(model.blob) or store.add_model(model.blob)

    def encoded(photo: int) -> tuple[int, bytes | None]:
        try:
            return photo, model.encoder.encode(Photo(store.jpeg(photo))).to_bytes()
        except GoneError:
            return photo, None

    @contextmanager
    def transaction() -> Iterator[None]:
        with database.transaction():
            if not store.model_file(number):
                raise GalleryError(f"another rebuild of {store.path} has finished first")
            yield

    while True:  # again if photos were enrolled meanwhile
        with transaction():
            missing = store.photos_without_codes(number)
            if not missing:
                store.switch_model(number)
                return
        results = progress(in_order(encoded, missing, model.threads), "rebuilding", len(missing))
        for batch in batches(results, size):
            with transaction():
                for photo, codes in batch:
                    if codes is not None:
                        store.add_codes(photo, number, codes)
            yield
