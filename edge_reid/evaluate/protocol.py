"""Which photos of a data set are enrolled, and which ask."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_reid.data.samples import Dataset, Sample
from edge_reid.data.splits import split_identities
from edge_reid.errors import DatasetError, UsageError

WITHHELD_SHARE = 0.2  # of the identities, who stand in for strangers where there are none


@dataclass(frozen=True)
class Trial:
    gallery: tuple[Sample, ...]
    queries: tuple[Sample, ...]  # one that is in the gallery too never meets itself
    withheld: frozenset[str]  # identities whose queries ask again, with their photos not enrolled


class Masks:
    """The scoring rule: a query never meets itself, nor its object as seen by its own camera."""

    def __init__(self, gallery: Sequence[Sample]) -> None:
        self._numbers: dict[object, int] = {}
        rows = [
            [self._numbers.setdefault(value, len(self._numbers)) for value in vars(sample).values()]
            for sample in gallery
        ]
        self._fields = np.array(rows, int).reshape(-1, 3).T.copy()

    def of(self, query: Sample) -> tuple[np.ndarray, np.ndarray]:
        """By row: the photos of the query's identity, and those that it must not meet."""
        itself, own, camera = (
            field == self._numbers.get(value, -1)
            for field, value in zip(self._fields, vars(query).values(), strict=True)
        )
        return own, itself if query.camera is None else itself | own & camera


def tested_photos(dataset: Dataset) -> tuple[Sample, ...]:
    return dataset.gallery + dataset.query or dataset.unsplit or dataset.train


def make_trial(
    dataset: Dataset, shots: int | None = None, keep: Callable[[Sample], bool] = lambda _: True
) -> Trial:
    """The data set's own split, else each photo against all others, or the first `shots`."""
    if shots is not None and shots < 1:
        raise UsageError(f"--shots must be at least 1, not {shots}")
    if bool(dataset.query) != bool(dataset.gallery):
        has, lacks = ("query", "gallery") if dataset.query else ("gallery", "query")
        raise DatasetError(f"the data set has a {has} split, so it needs a {lacks} split too")
    if dataset.query:
        queries = tuple(filter(keep, dataset.query))
        gallery = _first(tuple(filter(keep, dataset.gallery)), shots)
    else:
        queries = tuple(filter(keep, tested_photos(dataset)))
        gallery = _first(queries, shots)
        if shots is not None:
            enrolled = set(gallery)
            queries = tuple(sample for sample in queries if sample not in enrolled)
    known = {sample.identity for sample in gallery}
    has_strangers = any(sample.identity not in known for sample in queries)
    withheld = () if has_strangers else split_identities(queries, WITHHELD_SHARE, seed=0)[1]
    return Trial(gallery, queries, frozenset(sample.identity for sample in withheld))


def _first(samples: Sequence[Sample], shots: int | None) -> tuple[Sample, ...]:
    counts: Counter[str] = Counter()
    kept = []
    for sample in samples:
        counts[sample.identity] += 1
        if shots is None or counts[sample.identity] <= shots:
            kept.append(sample)
    return tuple(kept)
