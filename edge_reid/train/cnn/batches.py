"""Augmented batches. Each depends on the seed and the step alone, so a training can resume."""

import math
from functools import lru_cache

import numpy as np

from edge_reid.train import ranks
from edge_reid.train.cnn.recipes import Recipe
from edge_reid.train.pretrained import LEVEL
from edge_reid.train.sampling import Numbers

SHIFT = 10 / 128  # of the shorter side: the usual padding before a random crop
# Zhong et al., Random Erasing Data Augmentation: the share of the area, and the thinnest shape.
ERASED, THINNEST = (0.02, 0.4), 0.3
GREY = np.array(LEVEL, np.uint8)[:, None, None]


class Batches:
    def __init__(self, photos: np.ndarray, labels: Numbers, recipe: Recipe, seed: int) -> None:
        """`photos` is uint8[n, 3, height, width], and `labels` count from 0."""
        self._photos, self._labels, self._recipe, self._seed = photos, labels, recipe, seed
        self.size = min(recipe.batch, len(photos))
        self.per_epoch = len(photos) // self.size
        self._of = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])

    def at(self, step: int) -> tuple[np.ndarray, Numbers]:
        """This process's part of a batch: photos, and their labels."""
        numbers = self._numbers(step)
        places = ranks.own_part(np.arange(len(numbers)))
        photos = np.empty((len(places), *self._photos.shape[1:]), np.uint8)
        for out, place in zip(photos, places, strict=True):
            rng = np.random.default_rng([self._seed, step, place, 1])
            _augment(self._photos[numbers[place]], out, self._recipe.erasing, rng)
        return photos, self._labels[numbers[places]]

    def _numbers(self, step: int) -> Numbers:
        if not (together := self._recipe.together):
            epoch, within = divmod(step, self.per_epoch)
            return _shuffled(len(self._photos), self._seed, epoch)[within * self.size :][
                : self.size
            ]
        rng = np.random.default_rng([self._seed, step])
        chosen = (
            self._of[at] for at in rng.permutation(len(self._of))[: -(-self.size // together)]
        )
        return np.concatenate([rng.choice(own, together, len(own) < together) for own in chosen])


@lru_cache(2)
def _shuffled(count: int, seed: int, epoch: int) -> Numbers:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _augment(photo: np.ndarray, out: np.ndarray, erasing: float, rng: np.random.Generator) -> None:
    """Flip, shift and erase."""
    height, width = photo.shape[1:]
    reach = round(SHIFT * min(height, width))
    down, right = rng.integers(-reach, reach + 1, 2)
    photo = photo[:, :, ::-1] if rng.random() < 0.5 else photo
    out[:] = GREY
    out[:, _span(down), _span(right)] = photo[:, _span(-down), _span(-right)]
    if rng.random() < erasing:
        area, shape = rng.uniform(*ERASED) * height * width, THINNEST ** rng.uniform(-1, 1)
        tall, wide = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        tall, wide = min(tall, height), min(wide, width)
        top, left = rng.integers((height - tall + 1, width - wide + 1))
        noise = rng.integers(256, size=(3, tall, wide), dtype=np.uint8)
        out[:, top : top + tall, left : left + wide] = noise


def _span(shift: int) -> slice:
    return slice(shift, None) if shift >= 0 else slice(shift)
