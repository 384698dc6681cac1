"""Exact Hamming search over bit-packed codes."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_reid.search import planes
from edge_reid.search.lanes import LANES, WORDS
from edge_reid.search.planes import HIDDEN

MAX_WORDS = HIDDEN // 64
THREAD_WORDS = 1 << 22  # word comparisons that repay starting a thread
FEW = 32  # so many nearest rows are always kept as they come

Codes = NDArray[np.uint64]
Nearest = tuple[NDArray[np.int32], NDArray[np.int64]]

_WORD = np.dtype(np.uint64)


class CodeTable:
    """Codes of `words` 64-bit words each, numbered in the order in which they were appended.

    Any number of threads may search at once; `append` and `hide` need the table to themselves.
    """

    def __init__(self, words: int) -> None:
        if not 1 <= words <= MAX_WORDS:
            raise ValueError(f"a code must have 1 to {MAX_WORDS} words, not {words}")
        self.words = words
        self._rows = self._used_blocks = 0
        self._visible_rows = 0
        self._blocks = _aligned_blocks(0, words)

    def __len__(self) -> int:
        """The number of rows, hidden ones included."""
        return self._rows

    def append(self, codes: Codes) -> None:
        """Add uint64[n, words] as the next n rows."""
        codes = self._checked(codes)
        self._reserve(-(-(self._rows + len(codes)) // LANES))
        planes.put(codes, self._rows, self._blocks)
        self._rows += len(codes)
        self._used_blocks = -(-self._rows // LANES)
        self._visible_rows += len(codes)

    def hide(self, rows: ArrayLike) -> None:
        """Leave these rows out of every later search. All rows keep their numbers."""
        self._visible_rows -= planes.hide(self._existing(rows), self._blocks)

    def codes(self) -> Codes:
        """A copy of all rows, hidden or not: uint64[n, words]."""
        codes = np.empty((self._rows, self.words), _WORD)
        planes.get(self._blocks, codes)
        return codes

    def distances(self, query: Codes) -> NDArray[np.int32]:
        """uint64[words] -> int32[n]: the distance to every row, and HIDDEN for a hidden one."""
        found = np.empty((self._used_blocks, LANES), np.int32)
        planes.measure(self._blocks, self._checked(query[np.newaxis]), found)
        return found.ravel()[: self._rows]

    def nearest(self, queries: Codes, k: int, threads: int = 1) -> Nearest:
        """uint64[q, words] -> distances int32[q, k] and rows int64[q, k], nearest first.

        Ties go to the lower row. With fewer than k visible rows, all of them are returned.
        Small searches use fewer threads than allowed.
        """
        queries = self._checked(queries)
        if k < 0 or threads < 1:
            raise ValueError(f"k must be at least 0 and threads at least 1, not {k} and {threads}")
        k = min(k, self._visible_rows)
        if threads > 1:
            threads = min(threads, queries.size * self._rows // THREAD_WORDS)
        # Keeping the k best costs about k² steps, and a radix sort one for each row.
        if k > FEW and k * k > self._rows:
            return self._nearest_by_sorting(queries, k)
        if threads > 1:
            return self._nearest_in_threads(queries, k, threads)
        return self._nearest_in(queries, k, 0, self._used_blocks)

    def _nearest_in(self, queries: Codes, k: int, start: int, stop: int) -> Nearest:
        shape = len(queries), k
        distances, rows = np.empty(shape, np.int32), np.empty(shape, np.int64)
        if k:
            planes.search(self._blocks, start, stop, queries, distances, rows)
        return distances, rows

    def _nearest_in_threads(self, queries: Codes, k: int, threads: int) -> Nearest:
        first, *others = pairwise(self._used_blocks * n // threads for n in range(threads + 1))
        # A pool for each call, because an idle one would not survive a fork.
        with ThreadPoolExecutor(len(others)) as pool:
            jobs = [pool.submit(self._nearest_in, queries, k, *span) for span in others]
            parts = [self._nearest_in(queries, k, *first), *(job.result() for job in jobs)]
        distances, rows = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(distances, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)

    def _nearest_by_sorting(self, queries: Codes, k: int) -> Nearest:
        shape = len(queries), k
        distances, rows = np.empty(shape, np.int32), np.empty(shape, np.int64)
        for index, query in enumerate(queries):
            every = self.distances(query).astype(np.uint16)  # which numpy sorts by radix
            rows[index] = np.argsort(every, kind="stable")[:k]
            distances[index] = every[rows[index]]
        return distances, rows

    def _reserve(self, count: int) -> None:
        held = len(self._blocks)
        if count > held:
            # Growing by half makes appending O(1) a row; spare pages cost nothing until written.
            blocks = _aligned_blocks(max(count, held + held // 2), self.words)
            blocks[:held] = self._blocks
            self._blocks = blocks

    def _checked(self, codes: Codes) -> Codes:
        if codes.ndim != 2 or codes.shape[1] != self.words or codes.dtype != _WORD:
            raise ValueError(
                f"codes must be uint64[n, {self.words}], not {codes.dtype}{list(codes.shape)}"
            )
        return np.ascontiguousarray(codes)

    def _existing(self, rows: ArrayLike) -> NDArray[np.int64]:
        rows = np.ravel(rows)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(self)):
            raise IndexError(f"rows must be integers, at least 0 and below {len(self)}")
        return rows.astype(np.int64)


def _aligned_blocks(count: int, words: int) -> NDArray[np.uint64]:
    """Each plane on one cache line: a vector that straddles two loads at half the speed."""
    shape = count, planes.ZEROS + planes.digits(words) + 64 * words, WORDS
    memory = np.zeros(math.prod(shape) + WORDS, _WORD)
    start = -memory.ctypes.data // 8 % WORDS
    return memory[start : start + math.prod(shape)].reshape(shape)
