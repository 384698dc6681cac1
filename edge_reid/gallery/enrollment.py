"""Photos on their way into a gallery: encoded apart from it, then checked and stored."""

from dataclasses import dataclass

import numpy as np

from edge_reid import images
from edge_reid.errors import EdgeReidError, EnrollmentRefusedError, GalleryError
from edge_reid.features.photo import Photo
from edge_reid.gallery.mirror import Mirror
from edge_reid.gallery.store import Store
from edge_reid.model.codes import Codes
from edge_reid.model.file import Model
from edge_reid.names import checked_name
from edge_reid.search.screening import conflict, is_findable

NO_IDENTITY = -1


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
    store = mirror.store
    called = [number for number, _ in store.called(item.name)]
    holders = store.identities_with(item.digest)
    if holders.intersection(called):
        return Enrollment(item.name)
    try:
        identity = store.existing(item.name)[0] if called else None
    except GalleryError as error:  # the name is ambiguous
        return Enrollment(item.name, error=EnrollmentRefusedError(str(error)))
    if not force and (reason := _objection(mirror, item, identity, holders, newcomers)):
        return Enrollment(item.name, error=EnrollmentRefusedError(reason))
    return None


def admit(mirror: Mirror, item: Prepared, force: bool, newcomers: set[int]) -> Enrollment:
    """Store a photo, within a transaction, unless there is an obstacle."""
    if result := obstacle(mirror, item, force, newcomers):
        return result
    same_model = item.model is mirror.model  # unless a rebuild has just ended
    blob = (item.codes if same_model else mirror.model.encoder.encode(item.photo)).to_bytes()
    photo, identity = write(mirror.store, item, blob, newcomers)
    mirror.add(photo, identity, Codes.from_bytes(blob))  # rounded as any other reader sees them
    return Enrollment(item.name, added=True)


def write(store: Store, item: Prepared, codes: bytes, newcomers: set[int]) -> tuple[int, int]:
    """Within a transaction. Returns the numbers of the photo and its identity."""
    if called := store.called(item.name):
        identity = called[0][0]
    else:
        newcomers.add(identity := store.add_identity(item.name))
    photo = store.add_photo(identity, item.digest, item.jpeg)
    store.add_codes(photo, store.settings()[0], codes)
    return photo, identity


def _objection(
    mirror: Mirror, item: Prepared, identity: int | None, holders: set[int], newcomers: set[int]
) -> str | None:
    if holders:
        other = mirror.store.name(min(holders))
        return f"this very photo is already enrolled as {other!r}; --force enrols it anyway"
    established = identity is not None and identity not in newcomers
    owner = NO_IDENTITY if identity is None else identity
    found = conflict(mirror.matcher, item.photo, owner, established, mirror.any_rotation)
    if found is None:
        return None
    name = mirror.store.name(found.owner)
    if found.kind == "enrolled":
        return f"this object is already enrolled as {name!r}; --force enrols it anyway"
    return f"{name!r} is a different object; if this is another face of it, use --force"
