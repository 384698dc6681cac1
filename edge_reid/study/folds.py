"""The paper's cross-validation: one fold is tested, one is never seen, and the others train."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_reid.data.samples import Sample
from edge_reid.errors import DatasetError, UsageError
from edge_reid.train.training import fitting_photos

FEWEST_FOLDS = 3
FEWEST_A_FOLD = 4  # identities: of the unseen fold, two set the threshold and two are strangers
NAMED = 5  # identities in a message


@dataclass(frozen=True)
class Fold:
    """Photos, by their numbers in the data set."""

    trained: np.ndarray
    fitting: np.ndarray  # of the trained ones, those that the fusions learn from
    queries: np.ndarray  # one of each tested identity
    gallery: np.ndarray  # and its others
    calibrating: np.ndarray
    strangers: np.ndarray

    @property
    def encoded(self) -> np.ndarray:
        """Sorted, the photos that the analyses look at."""
        parts = (self.fitting, self.queries, self.gallery, self.calibrating, self.strangers)
        return np.sort(np.concatenate(parts))


def make_folds(samples: Sequence[Sample], count: int, seed: int) -> list[Fold]:
    if count < FEWEST_FOLDS:
        raise UsageError(
            f"--folds must be at least {FEWEST_FOLDS}: one to test, one of strangers, one to train"
        )
    photos = defaultdict(list)
    for number, sample in enumerate(samples):
        photos[sample.identity].append(number)
    _check(samples, photos, count)
    rng, names = np.random.default_rng(seed), sorted(photos)
    shuffled = [photos[names[at]] for at in rng.permutation(len(names))]
    groups = [shuffled[start::count] for start in range(count)]
    numbers = {sample: number for number, sample in enumerate(samples)}

    def fold(at: int) -> Fold:
        tested, unseen, *rest = groups[at:] + groups[:at]
        trained = np.concatenate([own for group in rest for own in group])
        fitting = fitting_photos([samples[number] for number in trained], seed)
        queries = np.array([rng.choice(own) for own in tested])
        return Fold(
            trained,
            np.array([numbers[sample] for sample in fitting]),
            queries,
            gallery=np.setdiff1d(np.concatenate(tested), queries),
            calibrating=np.concatenate(unseen[::2]),
            strangers=np.concatenate(unseen[1::2]),
        )

    return [fold(at) for at in range(count)]


def _check(samples: Sequence[Sample], photos: dict[str, list[int]], count: int) -> None:
    def cameras(own: list[int]) -> int:
        return len({samples[number].camera or number for number in own})

    for needed, size in (("two photos", len), ("photos from two cameras", cameras)):
        if lacking := [name for name, own in photos.items() if size(own) < 2]:
            more = f" and {len(lacking) - NAMED} more" if len(lacking) > NAMED else ""
            raise DatasetError(
                f"a study needs at least {needed} of each identity, for a query and its match: "
                f"add some for {', '.join(lacking[:NAMED])}{more}, or leave them out"
            )
    if len(photos) < FEWEST_A_FOLD * count:
        fewer = len(photos) // FEWEST_A_FOLD
        raise DatasetError(
            f"{count} folds need at least {FEWEST_A_FOLD * count} identities, and there are "
            f"{len(photos)}" + (f": add some, or use --folds {fewer}" * (fewer >= FEWEST_FOLDS))
        )
