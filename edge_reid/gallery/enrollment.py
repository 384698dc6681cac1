"""Photos on their way into a gallery: encoded apart from it, then checked and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_reid import images
from edge_reid.errors import EdgeReidError, EnrollmentRefusedError, GalleryError
from edge_reid.features.photo import Photo
from edge_reid.gallery.mirror import Mirror
from edge_reid.gallery.store import Store
from edge_reid.model.codes import Codes
from edge_reid.model.file import Model
from edge_reid.names import checked_name
from edge_reid.search.screening import Conflict, conflict, conflicts, is_findable

NO_IDENTITY = -1
ANYWAY = "--force enrols it anyway"


@dataclass(frozen=True)
class Enrollment:
    """What became of one photo."""

    identity: str
    added: bool = False  # False if it failed, or was there already
    error: EdgeReidError | None = None


@dataclass(frozen=True)
class Prepared:
    name: str
    digest: bytes
    photo: Photo
    jpeg: bytes
    codes: Codes
    model: Model  # that made the codes


def prepare(model: Model, name: str, source: images.Source) -> Prepared | Enrollment:
    """The work that needs no gallery, so that any thread can do it. An Enrollment is a failure."""
    try:
        name = checked_name(name)
        data = source if isinstance(source, np.ndarray) else images.read(source)
        photo = Photo(data)
        codes = model.encoder.encode(photo)
        if not is_findable(photo, codes, model.encoder, model.manifest.threshold):
            raise EnrollmentRefusedError(
                "too little texture of its own to be found again: it is blank, dark, blurred, "
                "smooth or mostly print"
            )
    except EdgeReidError as error:
        return Enrollment(name, error=error)
    return Prepared(name, images.digest(data), photo, photo.stored_copy, codes, model)


def obstacle(mirror: Mirror, item: Prepared, force: bool, newcomers: set[int]) -> Enrollment | None:
    """What becomes of a photo that is there already or contradicts the gallery; else None.

    `newcomers` are the identities that this command made; their photos may show any face.
    """
    if result := _on_record(mirror.store, item, force):
        return result
    called = mirror.store.called(item.name)
    owner = called[0][0] if called else NO_IDENTITY
    established = bool(called) and owner not in newcomers
    found = not force and conflict(
        mirror.matcher, item.photo, owner, established, mirror.any_rotation
    )
    return _contradicted(mirror.store, item, found) if found else None


def admit(
    mirror: Mirror,
    store: Store,
    batch: Sequence[Prepared | Enrollment],
    force: bool,
    newcomers: set[int],
    threads: int,
) -> list[Enrollment]:
    """Store each photo that meets no `obstacle`, among the gallery and the photos before it.

    `store` is in a transaction, on another connection than the mirror's, which the searches share.
    """
    results = {at: item for at, item in enumerate(batch) if isinstance(item, Enrollment)}
    proposed: dict[int, tuple[int, Prepared]] = {}  # by row, with its place in the batch
    for at, item in enumerate(batch):
        if isinstance(item, Enrollment):
            continue
        if result := _on_record(store, item, force):
            results[at] = result
            continue
        if item.model is not mirror.model:  # a rebuild has just ended
            item = replace(item, codes=mirror.model.encoder.encode(item.photo))
        rounded = Codes.from_bytes(item.codes.to_bytes())  # as any other reader sees them
        proposed[mirror.propose(rounded, item.jpeg, _identity(store, item, newcomers))] = at, item

    matcher, photos = mirror.matcher, {row: item.photo for row, (_, item) in proposed.items()}
    owners = {int(matcher.owners[row]) for row in proposed}
    conflict_of = not force and conflicts(
        matcher, photos, matcher.alive, owners - newcomers, mirror.any_rotation, threads
    )
    for row, (at, item) in proposed.items():
        result = _on_record(store, item, force)  # the batch may hold a photo twice
        if result is None and conflict_of and (found := conflict_of(row)):
            result = _contradicted(store, item, found)
        mirror.settle(None if result else write(store, item, newcomers))
        results[at] = result or Enrollment(item.name, added=True)
    store.drop_if_empty(owners & newcomers)
    return [results[at] for at in range(len(batch))]


def write(store: Store, item: Prepared, newcomers: set[int]) -> int:
    """Within a transaction. Returns the photo's number."""
    photo = store.add_photo(_identity(store, item, newcomers), item.digest, item.jpeg)
    store.add_codes(photo, store.settings()[0], item.codes.to_bytes())
    return photo


def _identity(store: Store, item: Prepared, newcomers: set[int]) -> int:
    if called := store.called(item.name):
        return called[0][0]
    newcomers.add(identity := store.add_identity(item.name))
    return identity


def _on_record(store: Store, item: Prepared, force: bool) -> Enrollment | None:
    """The obstacles that take no search."""
    called = [number for number, _ in store.called(item.name)]
    holders = store.identities_with(item.digest)
    if holders.intersection(called):
        return Enrollment(item.name)
    try:
        if called:
            store.existing(item.name)
    except GalleryError as error:  # the name is ambiguous
        return _refused(item, str(error))
    if holders and not force:
        other = store.name(min(holders))
        return _refused(item, f"this very photo is already enrolled as {other!r}; {ANYWAY}")
    return None


def _contradicted(store: Store, item: Prepared, found: Conflict) -> Enrollment:
    name = store.name(found.owner)
    if found.kind == "enrolled":
        return _refused(item, f"this object is already enrolled as {name!r}; {ANYWAY}")
    reason = f"{name!r} is a different object; if this is another face of it, use --force"
    return _refused(item, reason)


def _refused(item: Prepared, reason: str) -> Enrollment:
    return Enrollment(item.name, error=EnrollmentRefusedError(reason))
