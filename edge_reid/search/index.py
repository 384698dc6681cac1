"""Inverted lists over the `local` member's codes: which enrolled photos look like this one?

A code's leading bits are its key. The net is trained to keep them steady, so the index has
nothing to learn from the gallery, and stays good however the gallery grows.
"""

import numpy as np

from edge_reid.features.ranking import ranks
from edge_reid.jit import kernel, prefetch
from edge_reid.search.hamming import popcount

KEY_BITS = 18  # at most; fewer are used while the gallery is small
LIST_LENGTH = 48  # the mean length above which one more key bit pays for its extra probes
# An entry is 16 bytes: 96 bits of the code, then its cell of a 32×32 grid and its photo's row.
CODE_BITS_IN_TAIL, PLACE_BITS, ROW_BITS = 32, 5, 22
MAX_ROWS = 1 << ROW_BITS
START, SIZE, ROOM = range(3)  # the columns of `lists`

PLACE_STEP = 9.0  # pixels a cell; points beyond the grid count as on its edge

NEIGHBOURS = 12  # kept per query code; the last stands for chance
CROWDED = 16  # a list this many times the mean holds a shared mark: slow to read, and no evidence
NEAR_BITS = 24  # of about 72 confident ones; beyond this a neighbour is surely chance
CLEAR_BITS = 9  # by which a neighbour must beat chance to get a whole vote
LEADERS = 48  # photos returned


class PointIndex:
    """Each list lies in one piece in `entries`, with room to grow; a full one moves to the end."""

    def __init__(self, lists: np.ndarray | None = None, entries: np.ndarray | None = None) -> None:
        self.lists = np.zeros((1, 3), np.uint32) if lists is None else lists
        self.entries = np.empty((0, 2), np.uint64) if entries is None else entries
        start, size, room = self.lists.astype(np.int64).T
        self.count = int(size.sum())
        self.end = int((start + room).max())
        power_of_two = len(self.lists).bit_count() == 1
        if not power_of_two or self.end > len(self.entries) or (size > room).any():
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
        spare = end // 16 + 4 * int(lists[:, ROOM].max()) + 65_536
        entries = np.empty((end + spare, 2), np.uint64)
        _refile(self.lists, self.entries, alive, lists, entries)
        self.lists, self.entries, self.end = lists, entries, end
        self.count = int(lists[:, SIZE].sum()) + pending

    def vote(
        self,
        outputs: np.ndarray,
        packed: np.ndarray,
        offsets: np.ndarray,
        reach: float,
        probes: int,
        alive: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The leading rows, their votes, and for each query code its distance to chance matches.

        `packed` is `confident_bits(outputs)`. Each code reads `probes` lists, and only entries
        within `reach` pixels of its offset count.
        """
        longest = CROWDED * max(self.count // len(self.lists), LIST_LENGTH)
        rows, gaps = _neighbours(
            self.lists, self.entries, outputs, packed, offsets, reach, probes, longest, alive
        )
        return _tally(rows, gaps, len(alive))


@kernel
def _cell(offset: float) -> int:
    side = 1 << PLACE_BITS
    return int(min(max(offset / PLACE_STEP + side / 2, 0), side - 1))


@kernel
def _pack(codes: np.ndarray, offsets: np.ndarray, row: int) -> np.ndarray:
    entries = np.empty((len(codes), 2), np.uint64)
    for at in range(len(codes)):
        x, y = _cell(offsets[at, 0]), _cell(offsets[at, 1])
        tag = np.uint64(((row << PLACE_BITS | y) << PLACE_BITS | x) << CODE_BITS_IN_TAIL)
        entries[at, 0] = codes[at, 0]
        entries[at, 1] = tag | codes[at, 1] & np.uint64((1 << CODE_BITS_IN_TAIL) - 1)
    return entries


@kernel
def _live_row(tail: np.uint64, alive: np.ndarray) -> int:
    """The row that an entry belongs to, or -1 if that photo is gone."""
    row = np.int64(tail >> np.uint64(64 - ROW_BITS))
    return int(row) if row < len(alive) and alive[row] else -1


@kernel
def _insert(lists: np.ndarray, entries: np.ndarray, end: int, new: np.ndarray) -> tuple[int, int]:
    """File entries until there is no room. Returns how many were filed, and the new end."""
    for at in range(len(new)):
        key = new[at, 0] & np.uint64(len(lists) - 1)
        start, size = np.int64(lists[key, START]), np.int64(lists[key, SIZE])
        if size == lists[key, ROOM]:
            room = size + size // 4 + 8
            if end + room > len(entries):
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
            if _live_row(entries[at, 1], alive) >= 0:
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
            if _live_row(entries[at, 1], alive) >= 0:
                key = entries[at, 0] & np.uint64(len(plan) - 1)
                to = plan[key, START] + plan[key, SIZE]
                out[to, 0], out[to, 1] = entries[at, 0], entries[at, 1]
                plan[key, SIZE] += 1


@kernel
def confident_bits(outputs: np.ndarray) -> np.ndarray:
    """float32[n, 128] -> uint64[n, 4]: each code, then a mask of the bits that are not toss-ups."""
    packed = np.zeros((len(outputs), 4), np.uint64)
    for at in range(len(outputs)):
        total = np.float32(0)
        for bit in range(128):
            total += abs(outputs[at, bit])
        doubt = total * np.float32(0.4 / 128)  # about a quarter of the bits lie below
        for word in range(2):
            code, mask = np.uint64(0), np.uint64(0)
            half = outputs[at, 64 * word :]
            for bit in range(64):
                code |= np.uint64(half[bit] > 0) << np.uint64(bit)
                mask |= np.uint64(abs(half[bit]) > doubt) << np.uint64(bit)
            packed[at, word], packed[at, 2 + word] = code, mask
    return packed


@kernel
def _likely_keys(
    output: np.ndarray, key: np.uint64, bits: int, keys: np.ndarray, costs: np.ndarray
) -> int:
    """Fill `keys` with the likeliest keys of the true match, by flipping doubtful bits."""
    keys[0], costs[0] = key, 0
    count, most = 1, len(keys)
    for bit in range(bits):
        price, flip = abs(output[bit]), np.uint64(1) << np.uint64(bit)
        if count == most and price >= costs[most - 1]:
            continue
        # Merge the sorted list with its flipped copy, from the back, so that it works in place.
        kept, flipped = count - 1, count - 1
        for to in range(2 * count - 1, -1, -1):
            if flipped < 0:
                break
            if kept >= 0 and costs[kept] > costs[flipped] + price:
                cost, value = costs[kept], keys[kept]
                kept -= 1
            else:
                cost, value = costs[flipped] + price, keys[flipped] ^ flip
                flipped -= 1
            if to < most:
                costs[to], keys[to] = cost, value
        count = min(2 * count, most)
    return count


@kernel
def _neighbours(
    lists: np.ndarray,
    entries: np.ndarray,
    outputs: np.ndarray,
    packed: np.ndarray,
    offsets: np.ndarray,
    reach: float,
    probes: int,
    longest: int,
    alive: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and distances, [n, NEIGHBOURS], of each code's nearest entries; row -1 is none."""
    side, key_mask = 1 << PLACE_BITS, np.uint64(len(lists) - 1)
    key_bits = popcount(key_mask)
    keys, costs = np.empty(probes, np.uint64), np.empty(probes, np.float32)
    starts, sizes = np.empty(probes, np.int64), np.empty(probes, np.int64)
    rows = np.full((len(outputs), NEIGHBOURS), -1, np.int64)
    gaps = np.full((len(outputs), NEIGHBOURS), NEAR_BITS, np.int64)
    for query in range(len(outputs)):
        head, tail, head_mask = packed[query, 0], packed[query, 1], packed[query, 2]
        tail_mask = packed[query, 3] & np.uint64((1 << CODE_BITS_IN_TAIL) - 1)
        x, y = _cell(offsets[query, 0]), _cell(offsets[query, 1])
        count = _likely_keys(outputs[query], head & key_mask, key_bits, keys, costs)
        for probe in range(count):  # all fetches start before any is waited for
            starts[probe], sizes[probe] = lists[keys[probe], START], lists[keys[probe], SIZE]
            if sizes[probe] > longest:
                sizes[probe] = longest if probe == 0 else 0
            for ahead in range(0, min(sizes[probe], 32), 4):
                prefetch(entries, 2 * (starts[probe] + ahead))
        worst = NEAR_BITS
        for probe in range(count):
            span = entries[starts[probe] : starts[probe] + sizes[probe]].ravel()
            for at in range(sizes[probe]):
                gap = popcount((span[2 * at] ^ head) & head_mask)
                gap += popcount((span[2 * at + 1] ^ tail) & tail_mask)
                if gap >= worst:
                    continue
                place = np.int64(span[2 * at + 1] >> np.uint64(CODE_BITS_IN_TAIL))
                apart = max(abs(place % side - x), abs((place >> PLACE_BITS) % side - y))
                if apart * PLACE_STEP > reach:
                    continue
                row = _live_row(span[2 * at + 1], alive)
                if row < 0:
                    continue
                slot = NEIGHBOURS - 1
                while slot > 0 and gaps[query, slot - 1] > gap:
                    gaps[query, slot], rows[query, slot] = gaps[query, slot - 1], rows[query, slot - 1]
                    slot -= 1
                gaps[query, slot], rows[query, slot] = gap, row
                worst = gaps[query, NEIGHBOURS - 1]
    return rows, gaps


@kernel
def _tally(
    rows: np.ndarray, gaps: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A neighbour's vote is its lead over chance, so a code that every object has gives none."""
    chance = gaps[:, NEIGHBOURS - 1].copy()
    votes = np.zeros(length, np.float32)
    voted, count = np.empty(rows.size, np.int64), 0
    for query in range(len(rows)):
        for slot in range(NEIGHBOURS - 1):
            row, lead = rows[query, slot], chance[query] - gaps[query, slot]
            for earlier in range(slot):  # one vote a code for each photo
                lead = 0 if rows[query, earlier] == row else lead
            if row >= 0 and lead > 0:
                voted[count] = row
                count += votes[row] == 0
                votes[row] += min(lead / CLEAR_BITS, 1) ** 3
    totals = np.empty(count, np.float32)
    for at in range(count):
        totals[at] = votes[voted[at]]
    leaders = ranks(totals, LEADERS)
    for rank in range(len(leaders)):
        leaders[rank] = voted[leaders[rank]]
    totals = np.empty(len(leaders), np.float32)
    for rank, row in enumerate(leaders):
        totals[rank] = votes[row]
    return leaders, totals, chance
