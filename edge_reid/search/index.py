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
        if not power_of_two or self.end + BLOCK > len(self.entries) or (size > room).any():
            raise ValueError("the lists do not fit the entries")

    def add(self, row: int, codes: np.ndarray, offsets: np.ndarray, alive: np.ndarray) -> None:
        """File a photo's codes, uint64[n, 2], found at `offsets` in pixels from its centre."""
        new = _pack(codes, offsets, row)
        self.count += len(new)
        if self._key_bits() > self.key_bits:
            self.repack(alive, pending=len(new))
        while True:
            filed, self.end = _insert(self.lists, self.entries, self.end, new)
            if filed == len(new):
                return
            new = new[filed:]
            self.repack(alive, pending=len(new))

    @property
    def key_bits(self) -> int:
        return len(self.lists).bit_length() - 1

    def _key_bits(self) -> int:
        return min(KEY_BITS, (self.count // LIST_LENGTH).bit_length())

    def repack(self, alive: np.ndarray, pending: int = 0) -> None:
        """Close the gaps, drop the entries of removed photos, and lengthen the key if due."""
        lists = _plan(self.lists, self.entries, alive, 1 << self._key_bits())
        end = int(lists[-1, START]) + int(lists[-1, ROOM])
        # Spare room costs no memory until it is written.
        spare = end // 16 + 4 * int(lists[:, ROOM].max()) + 4096
        entries = np.zeros((end + spare, 2), np.uint64)
        _refile(self.lists, self.entries, alive, lists, entries)
        self.lists, self.entries, self.end = lists, entries, end
        self.count = int(lists[:, SIZE].sum()) + pending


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
def _plan(lists: np.ndarray, entries: np.ndarray, alive: np.ndarray, keys: int) -> np.ndarray:
    plan = np.zeros((keys, 3), np.uint32)
    for start, size, _ in lists:
        for at in range(start, start + size):
            if live_row(entries[at, 1], alive) >= 0:
                plan[entries[at, 0] & np.uint64(keys - 1), ROOM] += 1
    end = 0
    for key in range(keys):
        plan[key, START] = end
        plan[key, ROOM] += plan[key, ROOM] // 16 + 3
        end += plan[key, ROOM]
    return plan


@kernel
def _refile(
    lists: np.ndarray, entries: np.ndarray, alive: np.ndarray, plan: np.ndarray, out: np.ndarray
) -> None:
    for start, size, _ in lists:
        for at in range(start, start + size):
            if live_row(entries[at, 1], alive) >= 0:
                key = entries[at, 0] & np.uint64(len(plan) - 1)
                to = plan[key, START] + plan[key, SIZE]
                out[to, 0], out[to, 1] = entries[at, 0], entries[at, 1]
                plan[key, SIZE] += 1
