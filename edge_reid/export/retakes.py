"""As many photos as a fair comparison needs, made from the few that a run keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from edge_reid import images
from edge_reid.data.samples import Sample
from edge_reid.data.scenes import random_pose
from edge_reid.parallel import in_order
from edge_reid.train.run import keep_photo

REACH = 0.08  # of the pose envelope: enough to change every bit that is a toss-up
# All photos of an identity also move together, so that a few objects' quirks average out.
SHARED_REACH = 0.4
EXPOSURE = (0.97, 1.03)  # more would leave nets on raw grey levels guessing, with nothing to lose

Round = tuple[Sample, ...]


def rounds(samples: Sequence[Sample], folder: Path) -> Iterator[Round]:
    """The photos themselves, then without end a seeded variant of each, written under `folder`.

    The order changes, so that every photo of an identity gets its turn as the enrolled one.
    Each round's files replace those of the round before.
    """

    def retake(number: int, position: int) -> Sample:
        rng, sample = np.random.default_rng([number, position]), samples[position]
        pixels = images.load(sample.path)
        height, width = pixels.shape[:2]
        shared = np.random.default_rng([number, *sample.identity.encode()])
        pose = random_pose(shared, width, height, SHARED_REACH)
        pose = pose @ random_pose(rng, width, height, REACH)
        pixels = cv2.warpPerspective(pixels, pose, (width, height), borderMode=cv2.BORDER_REFLECT)
        path = folder / f"{position}.jpg"
        keep_photo(path, cv2.convertScaleAbs(pixels, alpha=rng.uniform(*EXPOSURE)))
        return replace(sample, path=path)

    yield tuple(samples)
    for number in count(1):
        order = np.random.default_rng(number).permutation(len(samples)).tolist()
        yield tuple(in_order(partial(retake, number), order))
