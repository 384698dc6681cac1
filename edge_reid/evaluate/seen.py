"""Identities that a model has met in training or calibration say nothing about new ones."""

from collections.abc import Iterable
from contextlib import suppress

from edge_reid import images
from edge_reid.data.samples import Sample
from edge_reid.errors import PhotoError
from edge_reid.model.file import SEEN_BYTES


def seen_identities(samples: Iterable[Sample], seen: frozenset[bytes]) -> set[str]:
    identities: set[str] = set()
    for sample in samples if seen else ():
        # An unreadable photo is reported when it is scored.
        with suppress(PhotoError):
            if (
                sample.identity not in identities
                and images.digest(sample.path)[:SEEN_BYTES] in seen
            ):
                identities.add(sample.identity)
    return identities
