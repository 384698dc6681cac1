"""Would enrolling this photo harm the gallery?"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_reid import images
from edge_reid.features.photo import Photo
from edge_reid.features.texture import has_texture
from edge_reid.model.codes import Codes
from edge_reid.model.encoder import Encoder
from edge_reid.model.members import JUDGE
from edge_reid.model.threshold import Threshold
from edge_reid.parallel import in_order
from edge_reid.search.matcher import Matcher
from edge_reid.search.verify import compare

# A second photo is never in quite the same place.
NUDGE = np.array([[1, 0, 1.5], [0, 1, 1.5], [0, 0, 1]])


@dataclass(frozen=True)
class Conflict:
    kind: Literal["enrolled", "different"]  # as `owner`; from what `owner` has been so far
    owner: int


def is_findable(photo: Photo, codes: Codes, encoder: Encoder, threshold: Threshold) -> bool:
    """Whether there is texture of its own, beyond noise and marks, to know the object by."""
    if not encoder.has_local:
        return bool(photo.grey.min() < photo.grey.max())
    if not len(codes.offsets) or not has_texture(photo.grey):
        return False
    own_copy = images.decode_grey(photo.stored_copy)
    return compare(photo, own_copy, NUDGE, encoder.nets[JUDGE])[0] >= threshold.base


def conflict(
    matcher: Matcher,
    photo: Photo,
    owner: int,
    established: bool,
    any_rotation: bool = False,
    among: np.ndarray | None = None,
) -> Conflict | None:
    """How enrolling `photo` as `owner` would contradict the gallery, if it would.

    An `established` owner has photos from an earlier command, one of which this must match.
    """
    # The global members alone tell objects apart too poorly to overrule the user.
    if not matcher.encoder.has_local or not matcher.photos:
        return None
    threshold = matcher.threshold.at(matcher.photos)
    own = matcher.owners == owner
    visible = matcher.alive if among is None else among
    # Its own photos are left out, so that finding them does not end the search for a twin.
    others = visible & ~own if own.any() else among
    if others is None or others.any():
        found = matcher.match(photo, 1, any_rotation=any_rotation, among=others, pad=False)
        if found.candidates and found.candidates[0].score >= threshold:
            return Conflict("enrolled", found.candidates[0].owner)
    if established:
        found = matcher.match(photo, any_rotation=any_rotation, among=visible & own, pad=False)
        if found.owner is None:
            return Conflict("different", owner)
    return None


def conflicts(
    matcher: Matcher,
    photos: Mapping[int, Photo],
    accepted: np.ndarray,
    established: Container[int] = (),
    any_rotation: bool = False,
    threads: int | None = None,
) -> Callable[[int], Conflict | None]:
    """`conflict` for rows that are added already, each with the `accepted` rows before it.

    All are searched at once, on several threads. Ask for the rows in order, and clear in `accepted`
    each that you refuse: a later verdict that may have rested on it is then made again.
    """
    owners, assumed = matcher.owners, accepted.copy()

    def search(row: int) -> Conflict | None:
        owner, earlier = int(owners[row]), accepted.copy()
        earlier[row:] = False
        return conflict(matcher, photos[row], owner, owner in established, any_rotation, earlier)

    found = dict(zip(photos, in_order(search, photos, threads), strict=True))

    def verdict(row: int) -> Conflict | None:
        involved = [owners[row], *([known.owner] if (known := found[row]) else [])]
        return search(row) if np.isin(owners[assumed & ~accepted], involved).any() else known

    return verdict
