"""The peers: upright SIFT and ORB over a faiss IVF index, with RANSAC and a texture check.

They are what one would build from OpenCV and faiss alone, tuned on the same sets as edge-reid, and
they use nothing of it.
"""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import faiss
import numpy as np
from PIL import Image

PIXELS = 35_000  # the same working size as edge-reid's
POINTS = 300
QUERY_ZOOMS = (0.89, 1.13)  # at one size, crops that differ by a quarter are lost
POINTS_PER_ZOOM = 200  # 150 lose more such crops, and 300 save hardly any
CANDIDATES = 8
BORDER = 6  # OpenCV's default of 31 would give up over half of so small a photo
ORB_PATCH = 23  # a little better on zinc and gate than the default of 31
SIFT_SIZE = 2.0  # better and faster than 3
SIFT_DIMENSIONS = 64  # PCA halves the cost of a search
LISTS_PER_ROOT = 2.0  # × √codes: balances choosing the lists against scanning them
SAMPLE_PER_LIST = 30  # with few k-means rounds, this keeps a large build short
PROBES = {"sift": 3, "orb": 6}  # fewer lose gate blocks, and more find hardly any
NEIGHBOURS = 16  # 48 add a point on zinc, for a quarter more time
REACH = 0.27  # how far a point may move between photos, as a share of the frame
MATCHES = 40  # the nearest codes are the purest, so RANSAC needs few rounds
RANSAC_ROUNDS = 100
RANSAC_PIXELS = 2.5  # leaves room for the perspective that an affine map lacks
MIN_INLIERS = 6  # twice what any affine map fits
MAX_DISTORTION = 0.45  # beyond any real change of crop
TILE = 16
QUANTILE = 0.35  # lower loses zinc, higher lets the gate's brand score
DECODE_FLAGS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 4)  # the offset tames noise in the dark


@dataclass(frozen=True)
class Features:
    texture: np.ndarray  # uint8[height, width], centred on 128
    points: np.ndarray  # float32[n, 2], x and y in `texture`
    codes: np.ndarray  # uint8[n, 32] for ORB, uint8[n, 128] for SIFT

    @property
    def places(self) -> np.ndarray:
        """complex64[n]: the points as shares of the frame."""
        return (self.points / np.float32(self.texture.shape[::-1])).view(np.complex64)[:, 0]


@contextmanager
def _one_thread() -> Iterator[None]:
    before = cv2.getNumThreads(), faiss.omp_get_max_threads()
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before[0])
        faiss.omp_set_num_threads(before[1])


def _load(path: Path) -> np.ndarray:
    """Grey and at most about PIXELS, shrunk by the JPEG decoder as far as it can."""
    with Image.open(path) as header:
        excess = math.sqrt(header.width * header.height / PIXELS)
    flags = (flag for factor, flag in DECODE_FLAGS.items() if factor <= 1.1 * excess)
    grey = cv2.imread(str(path), next(flags, cv2.IMREAD_GRAYSCALE))
    scale = math.sqrt(PIXELS / grey.size)
    if scale < 0.9:
        return cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return grey


def _normalise(grey: np.ndarray) -> np.ndarray:
    """Band-passed and divided by the local contrast, so that exposure and shading drop out."""
    fine = cv2.GaussianBlur(cv2.LUT(grey, LOGARITHM), (5, 5), 0.7)
    band = fine - cv2.GaussianBlur(fine, (11, 11), 2.2)
    return band / (cv2.blur(np.abs(band), (15, 15)) + 1e-3)


def _blobs(texture: np.ndarray, count: int) -> np.ndarray:
    """The strongest peaks of the Hessian's determinant, on which lines score nothing."""
    xx, yy, xy = (cv2.Sobel(texture, cv2.CV_32F, *order) for order in ((2, 0), (0, 2), (1, 1)))
    strength = xx * yy - xy * xy
    peaks = (strength == cv2.dilate(strength, None)) & (strength > 0)
    peaks[:BORDER] = peaks[-BORDER:] = peaks[:, :BORDER] = peaks[:, -BORDER:] = False
    found = np.flatnonzero(peaks)
    rows, cols = np.divmod(found[np.argsort(-strength.flat[found])[:count]], texture.shape[1])
    return np.column_stack([cols, rows]).astype(np.float32)


def _agreement(query: np.ndarray, stored: np.ndarray, warp: np.ndarray) -> float:
    """A low quantile of the tiles' correlations, since a shared mark lifts only some tiles."""
    rows, cols = query.shape[0] // TILE, query.shape[1] // TILE
    size, flags = (cols * TILE, rows * TILE), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(stored, warp, size, flags=flags)
    a = query[: size[1], : size[0]].astype(np.float32) - 128
    b = warped.astype(np.float32) - 128
    ab, aa, bb, outside = (
        cv2.resize(plane, (cols, rows), interpolation=cv2.INTER_AREA)
        for plane in (a * b, a * a, b * b, (warped == 0).astype(np.float32))
    )
    tiles = np.sort((ab / np.sqrt(aa * bb + 1))[outside < 0.1])
    return float(tiles[int(QUANTILE * len(tiles))]) if 3 * len(tiles) > rows * cols else 0.0


class Peer:
    """A gallery of `paths`, one photo per object. Building uses every core, matching one."""

    def __init__(self, kind: Literal["sift", "orb"], paths: Sequence[Path]) -> None:
        if kind not in PROBES:
            raise ValueError(f"unknown peer '{kind}': choose from {', '.join(PROBES)}")
        self.kind = kind
        with _one_thread(), ThreadPoolExecutor(os.cpu_count()) as pool:
            self.photos = list(pool.map(lambda path: self._describe(path, (1,), POINTS), paths))
        counts = [len(photo.points) for photo in self.photos]
        if not sum(counts):
            raise ValueError("a peer needs at least one photo with some texture")
        self.owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        self.places = np.concatenate([photo.places for photo in self.photos])
        self.index = self._build(np.concatenate([photo.codes for photo in self.photos]))

    def match(self, path: Path) -> tuple[int, float]:
        """The best photo's position in `paths` and its score, which is 0 if nothing aligns."""
        with _one_thread():
            query = self._describe(path, QUERY_ZOOMS, POINTS_PER_ZOOM)
            if len(query.points) < MIN_INLIERS:
                return 0, 0.0
            candidates = self._vote(query)
            scores = [self._verify(query, self.photos[position]) for position in candidates]
        return int(candidates[np.argmax(scores)]), max(scores)

    def _describe(self, path: Path, zooms: Sequence[float], count: int) -> Features:
        # 0 is kept for what lies outside the photo once it is warped.
        texture = np.clip(128 + 40 * _normalise(_load(path)), 1, 255).astype(np.uint8)
        points, codes = [], []
        for zoom in zooms:
            found, described = self._detect(cv2.resize(texture, None, fx=zoom, fy=zoom), count)
            points.append((found + 0.5) / zoom - 0.5)
            codes.append(described)
        return Features(texture, np.vstack(points), np.vstack(codes))

    def _detect(self, texture: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` upright points, and their codes."""
        if self.kind == "orb":
            describer = cv2.ORB_create(count, nlevels=1, edgeThreshold=BORDER, patchSize=ORB_PATCH)
            keypoints = describer.detect(texture)
            for keypoint in keypoints:
                keypoint.angle = 0
        else:
            # SIFT's own detector would build a whole pyramid, of which one level is needed.
            describer = cv2.SIFT_create(count, 1, 0.04, 10, 0.8, cv2.CV_8U)
            blobs = _blobs(texture, count).tolist()
            keypoints = [cv2.KeyPoint(x, y, SIFT_SIZE, 0) for x, y in blobs]
        if not keypoints:
            return np.empty((0, 2), np.float32), np.empty((0, describer.descriptorSize()), np.uint8)
        keypoints, codes = describer.compute(texture, keypoints)
        return cv2.KeyPoint_convert(keypoints), codes

    def _build(self, codes: np.ndarray) -> faiss.Index | faiss.IndexBinary:
        lists = max(1, min(int(LISTS_PER_ROOT * math.sqrt(len(codes))), len(codes) // 64))
        sample = codes[np.random.default_rng(0).permutation(len(codes))[: SAMPLE_PER_LIST * lists]]
        if self.kind == "orb":
            index = ivf = faiss.index_binary_factory(256, f"BIVF{lists}")
        else:
            index = faiss.index_factory(128, f"PCA{SIFT_DIMENSIONS},IVF{lists},SQ8")
            ivf = faiss.extract_index_ivf(index)
        ivf.cp.niter, ivf.cp.min_points_per_centroid, ivf.nprobe = 6, 1, PROBES[self.kind]
        index.train(sample)
        for start in range(0, len(codes), 100_000):  # faiss copies SIFT codes as floats
            index.add(codes[start : start + 100_000])
        return index

    def _vote(self, query: Features) -> np.ndarray:
        """The photos with most votes. A code that many photos have gives each of them little."""
        distances, found = self.index.search(query.codes, NEIGHBOURS)
        distances = np.where(found >= 0, distances, 0).astype(np.float32)
        # The last neighbour shows how near a code comes by chance.
        margins = (distances.max(axis=1, keepdims=True) + 1) / (distances + 1) - 1
        plausible = (found >= 0) & (np.abs(self.places[found] - query.places[:, None]) < REACH)
        weights = margins * plausible
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 0.5)
        votes = np.bincount(self.owners[found].ravel(), weights.ravel(), len(self.photos))
        return np.argpartition(-votes, min(CANDIDATES, len(votes)) - 1)[:CANDIDATES]

    def _verify(self, query: Features, stored: Features) -> float:
        if len(stored.points) < MIN_INLIERS:
            return 0.0
        search = faiss.knn_hamming if self.kind == "orb" else faiss.knn
        distances, found = search(query.codes, stored.codes, 1)
        nearest = found[:, 0]
        plausible = np.flatnonzero(np.abs(stored.places[nearest] - query.places) < REACH)
        best = plausible[np.argsort(distances[plausible, 0])[:MATCHES]]
        if len(best) < MIN_INLIERS:
            return 0.0
        source, target = query.points, stored.points[nearest]
        affine, inliers = cv2.estimateAffine2D(
            source[best], target[best], None, cv2.RANSAC, RANSAC_PIXELS, RANSAC_ROUNDS, 0.99, 0
        )
        if affine is None or inliers.sum() < MIN_INLIERS:
            return 0.0
        if np.abs(affine[:, :2] - np.eye(2)).max() > MAX_DISTORTION:
            return 0.0
        warp = np.vstack([affine, (0, 0, 1)])
        for slack in (2, 1):  # each fit takes in matches that the one before could not reach
            errors = cv2.perspectiveTransform(source[None], warp)[0] - target
            close = np.hypot(*errors.T) < slack * RANSAC_PIXELS
            if close.sum() < 2 * MIN_INLIERS:
                break
            refined, _ = cv2.findHomography(source[close], target[close])
            if refined is None:
                break
            warp = refined
        return max(_agreement(query.texture, stored.texture, warp), 0.0)
