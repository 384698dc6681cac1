"""What inflates accuracy: identities that a model has met, and queries that the gallery holds."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from edge_reid import images
from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import DatasetError, PhotoError
from edge_reid.evaluate.protocol import Trial, make_trial, tested_photos
from edge_reid.model.file import SEEN_BYTES

COPIES_NAMED = 5


def report_copies(queries: Sequence[Path], say: Callable[[str], None]) -> None:
    if queries:
        say(f"{len(queries)} queries are copies of a gallery photo, which inflates accuracy:")
    for path in queries[:COPIES_NAMED]:
        say(f"  {path}")


def unseen_trial(
    dataset: Dataset, digests: frozenset[bytes], shots: int | None, say: Callable[[str], None]
) -> Trial:
    """The data set's trial, less the identities that have a photo among a model's `digests`."""
    tested = {sample.identity for sample in tested_photos(dataset)}
    # An identity may have been trained on through other photos than those it is tested with.
    photos = dict.fromkeys(tested_photos(dataset) + dataset.train)
    if seen := seen_identities((s for s in photos if s.identity in tested), digests):
        remaining = len(tested - seen)
        if not remaining:
            raise DatasetError(
                f"the model was trained or calibrated on all {len(seen)} identities of the data "
                "set, so none remain: evaluate on other objects"
            )
        say(
            f"Left out {len(seen)} identities that the model was trained or calibrated on; "
            f"{remaining} remain."
        )
    return make_trial(dataset, shots, keep=lambda sample: sample.identity not in seen)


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
