"""Which enrolled photos do a query's codes point to? Neighbours vote, if their places agree."""

from dataclasses import dataclass

import numpy as np

from edge_reid.features.ranking import ranks
from edge_reid.jit import kernel, prefetch
from edge_reid.search.hamming import popcount
from edge_reid.search.index import (
    CODE_BITS_IN_TAIL,
    LIST_LENGTH,
    PLACE_BITS,
    PLACE_STEP,
    SIZE,
    START,
    PointIndex,
    cell_of,
    live_row,
)

NEIGHBOURS = 12  # kept per query code; the last stands for chance
CROWDED = 8  # a list this many times the mean holds a shared mark: slow to read, and no evidence
NEAR_BITS = 21  # of about 72 confident ones; beyond this a neighbour is surely chance
CLEAR_BITS = 7  # by which a neighbour must beat chance to get a whole vote
USUAL_CHANCE = 12  # bits; a code that meets closer ones everywhere lies on a shared mark
# Two votes agree if they shift the photo alike, to within so many pixels and so much of their span.
SLACK, DRIFT = 9.0, 0.17
LEADERS = 32  # photos returned
ANCHORS = 12  # votes of one photo that the others are measured against


@dataclass(frozen=True)
class Poll:
    leaders: list[tuple[int, float]]  # rows and their votes, most first
    packed: np.ndarray  # the query's codes, from `confident_bits`
    chance: np.ndarray  # for each, the distance at which it meets unrelated codes


def poll(
    index: PointIndex,
    outputs: np.ndarray,
    offsets: np.ndarray,
    reach: float,
    probes: int,
    alive: np.ndarray,
) -> Poll:
    """Each of the net's `outputs` reads `probes` lists, for entries within `reach` of its offset."""
    packed = confident_bits(outputs)
    longest = CROWDED * max(index.count // len(index.lists), LIST_LENGTH)
    tails, gaps = _neighbours(
        index.lists, index.entries, outputs, packed, offsets, float(reach), probes, longest, alive
    )
    rows, votes, chance = _tally(tails, gaps, offsets, alive)
    return Poll(list(zip(rows.tolist(), votes.tolist(), strict=True)), packed, chance)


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
def _place(tail: np.uint64) -> tuple[int, int]:
    place, side = np.int64(tail >> np.uint64(CODE_BITS_IN_TAIL)), 1 << PLACE_BITS
    return place % side, (place >> PLACE_BITS) % side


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
    """The tails and distances, [n, NEIGHBOURS], of each code's nearest entries, up to NEAR_BITS."""
    key_mask, flat = np.uint64(len(lists) - 1), entries.ravel()
    keys, costs = np.empty((len(outputs), probes), np.uint64), np.empty(probes, np.float32)
    count = 0
    for query in range(len(outputs)):
        key = packed[query, 0] & key_mask
        count = _likely_keys(outputs[query], key, popcount(key_mask), keys[query], costs)
        for probe in range(count):
            prefetch(lists, 3 * np.int64(keys[query, probe]))
    tails = np.empty((len(outputs), NEIGHBOURS), np.uint64)
    gaps = np.full((len(outputs), NEIGHBOURS), NEAR_BITS, np.int64)
    near = np.empty(longest + 1, np.int64)
    for query in range(len(outputs)):
        head, tail, head_mask = packed[query, 0], packed[query, 1], packed[query, 2]
        tail_mask = packed[query, 3] & np.uint64((1 << CODE_BITS_IN_TAIL) - 1)
        x, y, cells = cell_of(offsets[query, 0]), cell_of(offsets[query, 1]), int(reach / PLACE_STEP)
        worst = NEAR_BITS
        for probe in range(count):
            # The next code's lists come from memory while this one's are read.
            ahead = keys[min(query + 1, len(keys) - 1), probe]
            for line in range(0, min(lists[ahead, SIZE], 48), 4):
                prefetch(entries, 2 * (np.int64(lists[ahead, START]) + line))
            start, size = np.int64(lists[keys[query, probe], START]), lists[keys[query, probe], SIZE]
            found = 0
            for at in range(start, start + (min(size, longest) if size <= longest or not probe else 0)):
                gap = popcount((flat[np.uint64(2 * at)] ^ head) & head_mask)
                gap += popcount((flat[np.uint64(2 * at + 1)] ^ tail) & tail_mask)
                near[np.uint64(found)] = at << 8 | gap  # no branch, which would be mispredicted
                found += gap < worst
            for which in range(found):
                gap, entry = near[which] & 255, flat[2 * (near[which] >> 8) + 1]
                u, v = _place(entry)
                if (gap >= worst) | (max(abs(u - x), abs(v - y)) > cells) or live_row(entry, alive) < 0:
                    continue
                slot = NEIGHBOURS - 1
                while slot > 0 and gaps[query, slot - 1] > gap:
                    gaps[query, slot], tails[query, slot] = gaps[query, slot - 1], tails[query, slot - 1]
                    slot -= 1
                gaps[query, slot], tails[query, slot] = gap, entry
                worst = gaps[query, NEIGHBOURS - 1]
    return tails, gaps


@kernel
def _tally(
    tails: np.ndarray, gaps: np.ndarray, offsets: np.ndarray, alive: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leading rows, their votes, and each code's distance to chance."""
    chance = np.empty(len(gaps), np.int64)
    votes = np.empty((gaps.size + 1, 5), np.float32)  # weight, the query's place, and the shift
    latest, earlier = np.zeros(len(alive), np.int32), np.empty(gaps.size + 1, np.int32)  # chains
    rows, count, voted = np.empty(gaps.size, np.int64), 0, 0
    for query in range(len(gaps)):
        chance[query], first = gaps[query, NEIGHBOURS - 1], count
        x, y = cell_of(offsets[query, 0]), cell_of(offsets[query, 1])
        for slot in range(NEIGHBOURS - 1):
            lead = chance[query] - gaps[query, slot]
            if lead < 2:
                break
            row = live_row(tails[query, slot], alive)
            if latest[row] > first:  # one vote a code for each photo
                continue
            rows[voted] = row
            voted += latest[row] == 0
            count += 1
            earlier[count], latest[row] = latest[row], count
            u, v = _place(tails[query, slot])
            votes[count, 0] = min(lead / CLEAR_BITS, 1) ** 2 * min(chance[query] / USUAL_CHANCE, 1) ** 2
            votes[count, 1], votes[count, 2], votes[count, 3], votes[count, 4] = x, y, u - x, v - y

    totals = np.zeros(voted, np.float32)
    for at in range(voted):
        anchor, tried = latest[rows[at]], 0
        while anchor and tried < ANCHORS:
            other, total = latest[rows[at]], 0.0
            while other:
                span = max(abs(votes[other, 1] - votes[anchor, 1]), abs(votes[other, 2] - votes[anchor, 2]))
                slip = max(abs(votes[other, 3] - votes[anchor, 3]), abs(votes[other, 4] - votes[anchor, 4]))
                # Neighbouring points share most of their patch, and so their luck.
                fresh = 1.0 if span > 1 or other == anchor else 0.4
                total += votes[other, 0] * fresh * (slip <= SLACK / PLACE_STEP + DRIFT * span)
                other = earlier[other]
            totals[at] = max(totals[at], total)
            anchor, tried = earlier[anchor], tried + 1
    leaders = ranks(totals, LEADERS)
    most = np.empty(len(leaders), np.float32)
    for rank, at in enumerate(leaders):
        leaders[rank], most[rank] = rows[at], totals[at]
    return leaders, most, chance
