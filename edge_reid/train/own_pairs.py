"""Pairs of patches from the user's photos: by warping one, and by aligning two of one identity."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from edge_reid.data.samples import Sample
from edge_reid.data.scenes import degrade, random_pose
from edge_reid.features.photo import Photo
from edge_reid.features.points import POINTS
from edge_reid.features.surface import scaling
from edge_reid.model.encoder import Encoder
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.search.geometry import agreeing_points
from edge_reid.search.voting import NEAR_BITS, confident_bits
from edge_reid.train.patches import patch_pairs

PHOTOS = 1200  # at most; more do not help so gentle a tuning
ALIGNED_PAIRS, WARPED_PAIRS = 100, 20  # a photo; real pairs teach what a warp cannot, such as light
SURE_POINTS = 12  # that agree on a pose, which chance does not reach
REACH = 90.0  # pixels


def own_pairs(samples: Sequence[Sample], encoder: Encoder, seed: int) -> np.ndarray:
    """The input of `patches.fit`. `encoder` finds the pose between two photos."""
    by_identity = defaultdict(list)
    for sample in samples:
        by_identity[sample.identity].append(sample)

    def pairs_of(position: int) -> np.ndarray:
        rng, sample = np.random.default_rng([seed, position]), samples[position]
        photo = Photo(sample.path)
        height, width = photo.grey.shape
        pose = random_pose(rng, width, height, 0.5)
        moved = cv2.warpPerspective(
            photo.grey, pose, (width, height), borderMode=cv2.BORDER_REFLECT
        )
        moved = degrade(rng, moved.astype(np.float32), width / 300, rng.uniform(0, 2))
        found = [patch_pairs(photo.grey, moved, pose, rng, WARPED_PAIRS)]
        if others := [other for other in by_identity[sample.identity] if other != sample]:
            other = Photo(others[rng.integers(len(others))].path)
            if (between := _pose_between(photo, other, encoder)) is not None:
                found.append(patch_pairs(photo.grey, other.grey, between, rng, ALIGNED_PAIRS))
        return np.concatenate(found)

    chosen = np.random.default_rng(seed).permutation(len(samples))[:PHOTOS].tolist()
    return np.concatenate(list(progress(in_order(pairs_of, chosen), "patches", len(chosen))))


def _pose_between(first: Photo, second: Photo, encoder: Encoder) -> np.ndarray | None:
    """The homography from one photo's pixels to the other's, if their points agree on one."""
    query = confident_bits(encoder.local_outputs(first, POINTS))
    codes, chance = encoder.encode(second), np.full(len(query), NEAR_BITS)
    offsets = first.offsets[:POINTS]
    pairs = agreeing_points(query, offsets, chance, codes.local, codes.offsets, REACH)[2]
    if len(pairs) < SURE_POINTS:
        return None
    pose = cv2.findHomography(first.points[pairs[:, 0]], second.points[pairs[:, 1]])[0]
    if pose is None:
        return None
    enlarge = scaling(second.log.shape, second.grey.shape)
    return np.asarray(enlarge @ pose @ scaling(first.grey.shape, first.log.shape))
