"""Real inputs for each net, taken from the photos that a run keeps."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from edge_reid.data.scenes import degrade
from edge_reid.export.retakes import Round
from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.features.points import cut_patches
from edge_reid.model.encoder import UPRIGHT, Encoder
from edge_reid.model.members import JUDGE, LOCAL

PHOTOS = 240  # half calibrate int8, and half measure what it lost
EVERY = 16  # of the points, one in so many gives a patch
JUDGED_PHOTOS = 32  # each gives a true pair and a false one, at half a megabyte a pair
TEST_TILE = 32  # the judge's self-test repeats a tile, so that it compresses


def net_inputs(encoder: Encoder, rounds: Iterable[Round]) -> dict[str, np.ndarray]:
    """float32[n, ...] by net. Either half of the rows is a fair sample."""
    rng = np.random.default_rng(0)
    samples = (each[at] for each in rounds for at in rng.permutation(len(each)))
    photos = [Photo(sample.path) for sample in islice(samples, PHOTOS)]
    inputs = {
        m.name: np.stack([m.feature(photo) for photo in photos]) for m in encoder.global_members
    }
    if encoder.has_local:
        patches = [
            cut_patches(p.patch_maps.samples, p.points[::EVERY].copy(), UPRIGHT) for p in photos
        ]
        inputs[LOCAL] = np.concatenate(patches)
        judged = []
        for position, photo in enumerate(photos[:JUDGED_PHOTOS]):
            for other in (_degraded(photo, position), photos[position - 1]):
                judged.append(pairs.pair_maps(photo.canvas, other.canvas))
        inputs[JUDGE] = np.stack(judged)
    return inputs


def _degraded(photo: Photo, seed: int) -> Photo:
    return Photo(degrade(np.random.default_rng(seed), photo.pixels.astype(np.float32), 2, 3))


def self_test_rows(name: str, inputs: np.ndarray) -> np.ndarray:
    """A few rows that exercise a net. A model is passed around, so they show nobody's photo."""
    rng = np.random.default_rng(0)
    if name == JUDGE:
        tile = rng.normal(0, 1.5, (2, TEST_TILE, TEST_TILE)).clip(-3, 3).astype(np.float32)
        tile[1, : TEST_TILE // 2] = tile[0, : TEST_TILE // 2]
        repeats = (1, pairs.HEIGHT // TEST_TILE, pairs.WIDTH // TEST_TILE)
        return pairs.pair_maps(*np.tile(tile, repeats))[None]
    rows = 8 if name == LOCAL else 2
    mixtures = rng.normal(0, len(inputs) ** -0.5, (rows, len(inputs)))
    mean = inputs.mean(axis=0)
    return np.asarray(mean + np.tensordot(mixtures, inputs - mean, 1), np.float32)
