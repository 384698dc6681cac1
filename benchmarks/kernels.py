"""The numba kernels beside OpenCV and faiss, each on one thread and at its best settings."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray

from benchmarks.references import plain_graph, plain_quantiles
from benchmarks.sources import Sources
from benchmarks.targets import Target
from benchmarks.timing import best_seconds
from edge_reid.data.simulate import photograph, surface
from edge_reid.features.graph import spot_graph
from edge_reid.features.photo import DENSE_GRAPH, Photo
from edge_reid.features.quantiles import column_quantiles
from edge_reid.features.windows import CELL, HEIGHT, WIDTH, window_maps
from edge_reid.jit import kernel
from edge_reid.search.hamming import CodeTable

BITS = (256, 512, 2048, 8192)
ROWS = (1_000, 10_000, 100_000, 1_000_000)
TOP = 10
BATCH = 64
FAISS_BATCH = 32  # its default, tried beside the whole batch at once
IN_CACHE_BYTES = 16e6  # at most: half of a workstation's last cache
BEYOND_CACHE_BYTES = 64e6  # at least: twice that cache; galleries in between are partly in it


@dataclass(frozen=True)
class Timing:
    """One search of one gallery, in seconds."""

    bits: int
    rows: int
    ours: float
    peer: float
    reading: float  # only reading as many bytes, which no exact scan can beat

    @property
    def size(self) -> int:
        return self.rows * self.bits // 8

    @property
    def speedup(self) -> float:
        return self.peer / self.ours

    @property
    def bandwidth_share(self) -> float:
        return self.reading / self.ours

    @property
    def bandwidths(self) -> str:
        ours, reading = self.size / self.ours / 1e9, self.size / self.reading / 1e9
        return f"{ours:.0f} GB/s, where reading alone gives {reading:.0f} GB/s"


def run(sources: Sources) -> Iterator[Target]:
    threads = cv2.getNumThreads(), faiss.omp_get_max_threads()
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)
    try:
        yield _windows()
        yield from _hamming()
        yield from _further_features()
    finally:
        cv2.setNumThreads(threads[0])
        faiss.omp_set_num_threads(threads[1])


def _windows() -> Target:
    pixels = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    peers = [partial(_integral_maps, pixels, depth) for depth in (cv2.CV_32S, cv2.CV_64F)]
    for peer in peers:
        np.testing.assert_allclose(peer(), window_maps(pixels), rtol=1e-4)
    ours, *theirs = best_seconds(partial(window_maps, pixels), *peers, budget=0.3)
    detail = f"{ours * 1e6:.1f} µs against {min(theirs) * 1e6:.0f} µs"
    return Target("window statistics, × OpenCV", min(theirs) / ours, 10, detail=detail)


def _further_features() -> Iterator[Target]:
    """As each recipe asks for them."""
    photo = Photo(photograph("lab", 0, 0, surface("lab", 0)))
    grey, patches = photo.grey_strip, (photo.relief[0], photo.half_strip)
    for name, kernel_form, plain_form, *cases in (
        ("quantiles, × NumPy", column_quantiles, plain_quantiles, (grey,), (grey, HEIGHT // CELL)),
        ("graph, × SciPy", spot_graph, plain_graph, patches, (*patches, *DENSE_GRAPH)),
    ):
        times = [
            best_seconds(partial(kernel_form, *c), partial(plain_form, *c), budget=0.3)
            for c in cases
        ]
        detail = "; ".join(
            f"{recipe} recipe {ours * 1e6:.0f} µs against {plain * 1e6:,.0f} µs"
            for recipe, (ours, plain) in zip(("the paper's", "our"), times, strict=True)
        )
        yield Target(name, min(plain / ours for ours, plain in times), 5, detail=detail)


def _window_sums(integral: NDArray) -> NDArray[np.float32]:
    corners = integral[::CELL, ::CELL]
    corners = cv2.copyMakeBorder(corners, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    bands = corners[2:] - corners[:-2]
    return (bands[:, 2:] - bands[:, :-2]).astype(np.float32)


_SHARES = 1 / _window_sums(cv2.integral(np.ones((HEIGHT, WIDTH, 3), np.uint8)))


def _integral_maps(pixels: NDArray[np.uint8], depth: int) -> NDArray[np.float32]:
    """`window_maps` from integral images. 32-bit squares wrap, but their differences are right."""
    sums, squares = cv2.integral2(pixels, sdepth=cv2.CV_32S, sqdepth=depth)
    means = _window_sums(sums) * _SHARES
    deviations = np.sqrt(np.maximum(_window_sums(squares) * _SHARES - means * means, 0))
    brightness = (means[..., :1] + means[..., 1:2] + means[..., 2:]) / 3
    return np.concatenate([brightness, means, deviations], axis=2).transpose(2, 0, 1)


def _hamming() -> Iterator[Target]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    batches, singles = [], []
    for bits, rows in product(BITS, ROWS):
        if rows * bits // 8 <= memory / 5:  # three copies of the codes are held at once
            batch, single = _time_searches(bits, rows)
            batches.append(batch)
            singles.append(single)
    yield _worst(f"Hamming top-{TOP}, {BATCH} queries, × faiss", batches, 3)
    cached = [timing for timing in singles if timing.size <= IN_CACHE_BYTES]
    slowest = min(cached, key=lambda timing: timing.speedup)
    yield _worst("one query in cache, × faiss", cached, 2, f"; {slowest.bandwidths}")
    large = min(BEYOND_CACHE_BYTES, max(timing.size for timing in singles))
    uncached = [timing for timing in singles if timing.size >= large]
    yield _worst("one query beyond cache, × faiss", uncached, 1)
    uncached.sort(key=lambda timing: timing.bandwidth_share)
    least, most = uncached[0].bandwidth_share, uncached[-1].bandwidth_share
    detail = f"{least:.2f} to {most:.2f}; at worst {uncached[0].bandwidths}"
    yield Target("one query beyond cache, share of bandwidth", least, 0.8, detail=detail)


def _worst(name: str, timings: list[Timing], target: float, remark: str = "") -> Target:
    ranked = sorted(timings, key=lambda timing: timing.speedup)
    worst = ranked[0]
    met = sum(timing.speedup >= target for timing in timings)
    detail = (
        f"{worst.speedup:.1f}× to {ranked[-1].speedup:.1f}×, met on {met} of {len(timings)} "
        f"galleries; the worst has {worst.rows:,} codes of {worst.bits:,} bits: "
        f"{worst.ours * 1e6:,.1f} µs against {worst.peer * 1e6:,.1f} µs{remark}"
    )
    return Target(name, worst.speedup, target, detail=detail)


def _time_searches(bits: int, rows: int) -> list[Timing]:
    """A batch of queries, then a single one."""
    random = np.random.default_rng(0)
    words = random.integers(0, 2**64, rows * bits // 64 + 8, np.uint64)
    words = words[-words.ctypes.data % 64 // 8 :][: len(words) - 8]  # aligned, to read fastest
    codes = words.reshape(rows, -1)
    table = CodeTable(bits // 64)
    index: Any = faiss.IndexBinaryFlat(bits)  # its type hints lack the settings
    table.append(codes)
    index.add(codes.view(np.uint8))
    timings = []
    for count in (BATCH, 1):
        queries = random.integers(0, 2**64, (count, bits // 64), np.uint64)
        ours = partial(table.nearest, queries, TOP)
        theirs = partial(index.search, queries.view(np.uint8), TOP)
        np.testing.assert_array_equal(ours()[0], theirs()[0])
        seconds = []
        # Settings change between timings, so that faiss is not charged for setting them.
        for use_heap, batch in product((True, False), {min(count, FAISS_BATCH), count}):
            index.use_heap, index.query_batch_size = use_heap, batch
            seconds.append(best_seconds(ours, theirs, partial(_read, words), budget=0.06))
        timings.append(Timing(bits, rows, *np.min(seconds, axis=0).tolist()))
    return timings


@kernel
def _read(words: NDArray[np.uint64]) -> np.uint64:
    total = np.uint64(0)
    for index in range(len(words)):
        total ^= words[index]
    return total
