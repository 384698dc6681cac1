"""Coarse-to-fine search of long codes: a few words of every code, then all of the nearest ones."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_reid.jit import kernel, popcount, prefetch
from edge_reid.search.hamming import Codes, CodeTable, Nearest
from edge_reid.search.planes import HIDDEN

SIFTED_BITS = 4096  # shorter codes are searched whole
COARSE_WORDS = 16  # spread evenly, so that every head has its say
SHORTLIST, FOR_EACH = 256, 8  # rows that are compared whole, and so many more for each one wanted
AHEAD = 2  # rows between asking memory for one and comparing it


class Sieve:
    """Stands in for a CodeTable. Distances are exact; `nearest` may miss a row, though rarely."""

    def __init__(self, words: int) -> None:
        self._sample = np.arange(COARSE_WORDS) * words // COARSE_WORDS
        self._coarse = CodeTable(COARSE_WORDS)
        self._whole, self._hidden = np.zeros((0, words), np.uint64), np.zeros(0, np.bool_)

    def append(self, codes: Codes) -> None:
        first, end = len(self._coarse), len(self._coarse) + len(codes)
        if end > len(self._whole):
            whole = np.zeros((max(end, first + first // 2), self._whole.shape[1]), np.uint64)
            whole[:first] = self._whole[:first]
            self._whole, self._hidden = whole, np.pad(self._hidden[:first], (0, len(whole) - first))
        self._whole[first:end] = codes
        self._coarse.append(codes[:, self._sample])

    def hide(self, rows: ArrayLike) -> None:
        self._coarse.hide(rows)
        self._hidden[np.asarray(rows, np.int64)] = True

    def codes(self) -> Codes:
        return self._whole[: len(self._coarse)].copy()

    def distances(self, query: Codes) -> NDArray[np.int32]:
        found = self._apart(query, np.arange(len(self._coarse)))
        found[self._hidden[: len(found)]] = HIDDEN
        return found

    def nearest(self, queries: Codes, k: int) -> Nearest:
        found = []
        for query in queries:
            rows = _lowest(self._coarse.distances(query[self._sample]), SHORTLIST + FOR_EACH * k)
            distances = self._apart(query, rows)
            best = np.argsort(distances, kind="stable")[:k]
            found.append((distances[best], rows[best]))
        return np.stack([each[0] for each in found]), np.stack([each[1] for each in found])

    def _apart(self, query: Codes, rows: NDArray[np.int64]) -> NDArray[np.int32]:
        if query.shape != self._whole.shape[1:]:
            raise ValueError(f"a code must have {self._whole.shape[1]} words, not {query.shape}")
        return _compare(self._whole, np.ascontiguousarray(query), rows)


@kernel
def _lowest(distances: np.ndarray, wanted: int) -> np.ndarray:
    """In order, the `wanted` nearest visible rows, with all that tie with the last of them."""
    counts = np.zeros(64 * COARSE_WORDS + 2, np.int32)
    for distance in distances:
        counts[min(np.uint32(distance), np.uint32(len(counts) - 1))] += 1
    limit, size = 0, counts[0]
    while size < wanted and limit < len(counts) - 2:
        limit += 1
        size += counts[limit]
    rows, size = np.empty(size, np.int64), 0
    for row in range(len(distances)):
        if distances[row] <= limit:
            rows[size] = row
            size += 1
    return rows


@kernel
def _compare(whole: np.ndarray, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    found, words = np.empty(len(rows), np.int32), len(query)
    for at in range(len(rows)):
        coming = rows[min(at + AHEAD, len(rows) - 1)]
        for word in range(0, words, 8):
            prefetch(whole, coming * words + word)
        code, total = whole[rows[at]], 0
        for word in range(words):
            total += popcount(code[word] ^ query[word])
        found[at] = total
    return found
