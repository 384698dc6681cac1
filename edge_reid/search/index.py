"""Inverted lists over the `local` member's codes, which take photos one at a time.

A code's leading bits are its key. The net is trained to keep them steady, so the index has
nothing to learn from the gallery, and stays good however the gallery grows.
"""

import numpy as np

from edge_reid.jit import kernel, signed

KEY_BITS = 18  # at most; fewer are used while the gallery is small
LIST_LENGTH = 48  # the mean length above which one more key bit pays for its extra probes
# An entry is 16 bytes: 96 bits of the code, then its cell of a 32×32 grid and its photo's row.
CODE_BITS_IN_TAIL, PLACE_BITS, ROW_BITS = 32, 5, 22
MAX_ROWS = 1 << ROW_BITS
BLOCK = 16  # entries are read so many at a time, so that many always lie beyond the last list
START, SIZE, ROOM = range(3)  # the columns of `lists`

PLACE_STEP = 9.0  # pixels a cell; points beyond the grid count as on its edge


class PointIndex:
    """Each list lies in one piece in `entries`, with room to grow; a full one moves to the end."""

    def __init__(self, lists: np.ndarray | None = None, entries: np.ndarray | None = None) -> None:
        self.lists = np.zeros((1, 3), np.uint32) if lists is None else lists
        self.entries = np.zeros((BLOCK, 2), np.uint64) if entries is None else entries
        if self.lists.shape[1:] != (3,) or self.entries.shape[1:] != (2,):
            raise ValueError("the arrays have the wrong shape")
        start, size, room = self.lists.astype(np.int64).T
        self.count = int(size.sum())
        self.end = int((start + room).max())
        power_of_two = len(self.lists).bit_count() == 1 and self.key_bits <= KEY_BITS
        within = room.sum() <= self.end <= len(self.entries) - BLOCK
        if not (power_of_two and within and (size <= room).all()):
            raise ValueError("the lists do not fit the entries")
        self._limit = self.end + self._leeway()

    def add(self, row: int, codes: np.ndarray, offsets: np.ndarray, alive: np.ndarray) -> None:
        """File a photo's codes, uint64[n, 2], found at `offsets` in pixels from its centre."""
        new = _pack(codes, offsets, row)
        self.count += len(new)
        if self._key_bits() > self.key_bits:
            self.repack(alive, pending=len(new))
        while True:
            filed, self.end = _insert(self.lists, self.entries[: self._limit], self.end, new)
            if filed == len(new):
                return
            new = new[filed:]
            self.repack(alive, pending=len(new))

    @property
    def key_bits(self) -> int:
        return len(self.lists).bit_length() - 1

    def _key_bits(self) -> int:
        return min(KEY_BITS, (self.count // LIST_LENGTH).bit_length())

    def _leeway(self) -> int:
        """Entries for full lists to move to, until the gaps that they leave are worth closing."""
        return self.end // 16 + 4 * int(self.lists[:, ROOM].max()) + 4096

    def repack(self, alive: np.ndarray, pending: int = 0) -> None:
        """Close the gaps, erase the entries of removed photos, and lengthen the key if due.

        It works in place, since a board has no memory for a second copy.
        """
        _squeeze(self.lists, self.entries, self.lists[:, START].argsort(kind="stable"), alive)
        while self.key_bits < self._key_bits():
            self.lists = _split(self.lists, self.entries)
        size, order = self.lists[:, SIZE], self.lists[:, START].argsort(kind="stable")
        self.lists[:, ROOM] = size + size // 16 + 3
        held, stale, self.end = int(size.sum()), self.end, int(self.lists[:, ROOM].sum())
        self.count, self._limit = held + pending, self.end + self._leeway()
        if self._limit > len(self.entries):
            entries = with_headroom(self._limit)
            entries[:held] = self.entries[:held]
            self.entries = entries
        self.entries[self.end : stale] = 0
        _spread(self.lists, self.entries, order, self.end)


def with_headroom(entries: int) -> np.ndarray:
    """Room for so many entries and half as many more, which cost no memory until written."""
    return np.zeros((entries + entries // 2, 2), np.uint64)


@kernel
def cell_of(offset: float) -> int:
    side = 1 << PLACE_BITS
    return int(min(max(offset / PLACE_STEP + side / 2, 0), side - 1))


@kernel
def _pack(codes: np.ndarray, offsets: np.ndarray, row: int) -> np.ndarray:
    entries = np.empty((len(codes), 2), np.uint64)
    for at in range(len(codes)):
        x, y = cell_of(offsets[at, 0]), cell_of(offsets[at, 1])
        tag = np.uint64(((row << PLACE_BITS | y) << PLACE_BITS | x) << CODE_BITS_IN_TAIL)
        entries[at, 0] = codes[at, 0]
        entries[at, 1] = tag | codes[at, 1] & np.uint64((1 << CODE_BITS_IN_TAIL) - 1)
    return entries


@kernel
def live_row(tail: np.uint64, alive: np.ndarray) -> int:
    """The row that an entry belongs to, or -1 if that photo is gone."""
    row = np.int64(tail >> np.uint64(64 - ROW_BITS))
    known = row < len(alive)
    # With a branch, numba would count references to `alive` atomically, at each call.
    return int((row + 1) * (known & alive[np.uint64(row * known)]) - 1)


@kernel
def _insert(lists: np.ndarray, entries: np.ndarray, end: int, new: np.ndarray) -> tuple[int, int]:
    """File entries until there is no room. Returns how many were filed, and the new end."""
    for at in range(len(new)):
        key = new[at, 0] & np.uint64(len(lists) - 1)
        start, size = signed(lists[key, START]), signed(lists[key, SIZE])
        if size == lists[key, ROOM]:
            room = size + size // 4 + 8
            if end + room + BLOCK > len(entries):
                return at, end
            for moved in range(size):
                entries[end + moved, 0] = entries[start + moved, 0]
                entries[end + moved, 1] = entries[start + moved, 1]
            lists[key, START], lists[key, ROOM] = end, room
            start, end = end, end + room
        entries[start + size, 0], entries[start + size, 1] = new[at, 0], new[at, 1]
        lists[key, SIZE] = size + 1
    return len(new), end


@kernel
def _squeeze(lists: np.ndarray, entries: np.ndarray, order: np.ndarray, alive: np.ndarray) -> None:
    """Move the live entries to the front, with no room between the lists."""
    end = 0
    for key in order:
        start, size = signed(lists[key, START]), signed(lists[key, SIZE])
        lists[key, START] = end
        for at in range(start, start + size):
            entries[end, 0], entries[end, 1] = entries[at, 0], entries[at, 1]
            end += live_row(entries[at, 1], alive) >= 0
        lists[key, SIZE] = end - lists[key, START]


@kernel
def _split(lists: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Part each list, where it lies, by the next bit of the key."""
    halves = np.zeros((2 * len(lists), 3), np.uint32)
    for key in range(len(lists)):
        end = signed(lists[key, START])
        held = entries[end : end + lists[key, SIZE]].copy()
        for bit in (0, len(lists)):
            halves[key + bit, START] = end
            for at in range(len(held)):
                if signed(held[at, 0]) & len(lists) == bit:
                    entries[end, 0], entries[end, 1] = held[at, 0], held[at, 1]
                    end += 1
            halves[key + bit, SIZE] = end - halves[key + bit, START]
    return halves


@kernel
def _spread(lists: np.ndarray, entries: np.ndarray, order: np.ndarray, end: int) -> None:
    """Give each of the squeezed lists its room, blank, from the last one down."""
    for key in order[::-1]:
        start, size = signed(lists[key, START]), signed(lists[key, SIZE])
        for at in range(signed(lists[key, ROOM]) - 1, -1, -1):
            end -= 1
            entries[end, 0] = entries[start + at, 0] if at < size else np.uint64(0)
            entries[end, 1] = entries[start + at, 1] if at < size else np.uint64(0)
        lists[key, START] = end
