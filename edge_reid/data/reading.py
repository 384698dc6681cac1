"""Work through a data set's photos, past those that cannot be read."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from edge_reid.data.samples import Sample
from edge_reid.errors import PhotoError
from edge_reid.parallel import in_order
from edge_reid.progress import progress

Result = TypeVar("Result")
Unreadable = Callable[[Sample, PhotoError], None]


def stop(sample: Sample, error: PhotoError) -> None:
    raise PhotoError(f"{sample.path}: {error}") from error


def each_readable(
    work: Callable[[Sample], Result], samples: Sequence[Sample], title: str, unreadable: Unreadable
) -> Iterator[tuple[Sample, Result]]:
    """Each sample with its result, in order, computed on every core under a progress bar."""

    def attempt(sample: Sample) -> Result | PhotoError:
        try:
            return work(sample)
        except PhotoError as error:
            return error

    results = progress(in_order(attempt, samples), title, len(samples))
    for sample, result in zip(samples, results, strict=True):
        if isinstance(result, PhotoError):
            unreadable(sample, result)
        else:
            yield sample, result
