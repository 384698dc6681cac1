"""Which enrolled photos do a query's codes point to? Neighbours vote, if their places agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from edge_reid.features.ranking import ranks
from edge_reid.jit import (
    inlined,
    intrinsic,
    is_arm,
    kernel,
    popcount,
    prefetch,
    signed,
    trailing_zeros,
)
from edge_reid.search.index import (
    BLOCK,
    CODE_BITS_IN_TAIL,
    KEY_BITS,
    LIST_LENGTH,
    PLACE_BITS,
    PLACE_STEP,
    SIZE,
    START,
    PointIndex,
    cell_of,
    live_row,
)

# A query code's last neighbour stands for chance. More are kept as the gallery grows and as more
# lists are read, so that chance stays about as far off, and a true partner among the neighbours.
FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 8, 512
NEIGHBOURS_A_MILLION = 6.0  # entries, with one list read
GROWTH = 0.75  # the power of the entries
CROWDED = 8  # a list this many times the mean holds a shared mark: slow to read, and no evidence
NEAR_BITS = 21  # of about 72 confident ones; beyond this a neighbour is surely chance
CLEAR_BITS = 7  # by which a neighbour must beat chance to get a whole vote
USUAL_CHANCE = 12  # bits; a code that meets closer ones everywhere lies on a shared mark
# Two votes agree if they shift the photo alike, to within so many pixels and so much of their span.
SLACK, DRIFT = 9.0, 0.17
LEADERS = 32  # photos returned
# Which of a key's most doubtful bits to flip, likeliest first: the nth is about n times as sure.
DOUBTFUL = 8
FLIPS = np.array(
    sorted(
        range(1 << DOUBTFUL), key=lambda f: sum((f >> n & 1) * (n + 1.1) for n in range(DOUBTFUL))
    )
)
STAGES = 3  # times as many lists are read before each tightening of the limit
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
    owners: np.ndarray,
) -> Poll:
    """Each of the net's `outputs` reads `probes` lists, for entries within `reach` of it."""
    packed = confident_bits(outputs)
    longest = CROWDED * max(index.count // len(index.lists), LIST_LENGTH)
    wanted = NEIGHBOURS_A_MILLION * (index.count / 1e6) ** GROWTH * probes**0.5
    kept = min(max(int(wanted), FEWEST_NEIGHBOURS), MOST_NEIGHBOURS)
    tails, gaps = _neighbours(
        index.lists, index.entries, outputs, packed, offsets, float(reach), probes, longest, kept,
        alive,
    )  # fmt: skip
    rows, votes, chance = _tally(tails, gaps, offsets, alive, owners)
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
def _likely_keys(outputs: np.ndarray, packed: np.ndarray, bits: int, probes: int) -> np.ndarray:
    """uint64[n, at most probes]: each code's key, then that key with doubtful bits flipped."""
    count = min(probes, len(FLIPS), 1 << min(bits, DOUBTFUL))
    keys, by_doubt = np.empty((len(outputs), count), np.uint64), np.zeros(KEY_BITS, np.uint64)
    for query in range(len(outputs)):
        for bit in range(bits):
            rank = 0
            for other in range(bits):
                mine, theirs = abs(outputs[query, bit]), abs(outputs[query, other])
                rank += (theirs < mine) | ((theirs == mine) & (other < bit))
            by_doubt[rank] = np.uint64(1) << np.uint64(bit)
        for probe in range(count):
            flips = FLIPS[probe] if bits >= DOUBTFUL else probe
            key = packed[query, 0] & np.uint64((1 << bits) - 1)
            for rank in range(DOUBTFUL):
                key ^= by_doubt[rank] * np.uint64(flips >> rank & 1)
            keys[query, probe] = key
    return keys


@intrinsic
def _closer(
    typing: Any, entries: Any, first: Any, head: Any, tail: Any, head_mask: Any, tail_mask: Any,
    limit: Any, x: Any, y: Any, cells: Any,
) -> Any:  # fmt: skip
    """A bit for each of the BLOCK entries from `first` on that is near in code and in place.

    Its masked distance is below `limit`, and its place within `cells` of `x` and `y`.
    """
    word, lane = ir.IntType(64), ir.IntType(32)
    words = ir.VectorType(word, 2 * BLOCK)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(vector: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(lane, len(lanes))(lanes))

        def repeated(even: Any, odd: Any, pairs: int) -> Any:
            pair = builder.insert_element(ir.VectorType(word, 2)(None), even, lane(0))
            return pick(builder.insert_element(pair, odd, lane(1)), [0, 1] * pairs)

        array, first, head, tail, head_mask, tail_mask, limit, x, y, cells = arguments
        data = context.make_array(entries)(context, builder, array).data
        address = builder.bitcast(
            builder.gep(data, [builder.add(first, first)]), words.as_pointer()
        )
        loaded = builder.load(address, align=8)
        differ = builder.xor(loaded, repeated(head, tail, BLOCK))
        differ = builder.and_(differ, repeated(head_mask, tail_mask, BLOCK))
        # NEON counts in bytes, and adds them in pairs faster than it widens them.
        width = 8 if is_arm(builder) else 64
        parts = ir.VectorType(ir.IntType(width), 128 * BLOCK // width)
        count = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(parts, [parts]), f"llvm.ctpop.v{parts.count}i{width}"
        )
        gaps = builder.call(count, [builder.bitcast(differ, parts)])
        while (size := gaps.type.count) > BLOCK:
            gaps = builder.add(*(pick(gaps, list(range(half, size, 2))) for half in (0, 1)))
        halves = ir.VectorType(lane, BLOCK)

        def each(value: Any) -> Any:
            return builder.trunc(repeated(value, value, BLOCK // 2), halves)

        narrow = gaps.type if width == 8 else halves  # a masked code has under 128 bits
        near = builder.icmp_signed(
            "<", builder.trunc(gaps, narrow), builder.trunc(each(limit), narrow)
        )
        tags = pick(
            builder.bitcast(loaded, ir.VectorType(lane, 4 * BLOCK)), [*range(3, 4 * BLOCK, 4)]
        )
        for shift, middle in ((0, x), (PLACE_BITS, y)):
            cell = builder.and_(
                builder.lshr(tags, each(word(shift))), each(word((1 << PLACE_BITS) - 1))
            )
            beyond = builder.sub(cell, each(builder.sub(middle, cells)))
            within = builder.icmp_unsigned("<=", beyond, each(builder.add(cells, cells)))
            near = builder.and_(near, within)
        return builder.zext(builder.bitcast(near, ir.IntType(BLOCK)), word)

    return types.int64(entries, types.int64, *[types.uint64] * 4, *[types.int64] * 4), generate


@kernel
def _place(tail: np.uint64) -> tuple[np.int64, np.int64]:
    place, side = np.int64(tail >> np.uint64(CODE_BITS_IN_TAIL)), 1 << PLACE_BITS
    return place % side, (place >> PLACE_BITS) % side


@inlined
def _kth_distance(at_distance: np.ndarray, k: int) -> int:
    """NEAR_BITS if fewer than k are nearer."""
    total = distance = 0
    for gap in range(NEAR_BITS):
        total += at_distance[gap]
        distance += total < k
    return distance


@inlined
def _keep_nearest(
    near: np.ndarray, taken: int, at_distance: np.ndarray, entries: np.ndarray, tails: np.ndarray,
    gaps: np.ndarray, query: int,
) -> None:  # fmt: skip
    """A counting sort into one row of `tails` and `gaps`; `near` holds distance << 32 | entry."""
    kept, slot, count = gaps.shape[1], 0, 0
    beyond = min(_kth_distance(at_distance, kept) + 1, NEAR_BITS) << 32
    for which in range(taken):
        near[np.uint64(count)] = near[which]
        count += near[which] < beyond
    gaps[query] = NEAR_BITS
    for gap in range(NEAR_BITS):
        at_distance[gap], slot = slot, slot + at_distance[gap]
    for which in range(count):
        gap = near[which] >> 32
        slot = at_distance[np.uint64(gap)]
        if slot < kept:
            tails[query, slot], gaps[query, slot] = entries[near[which] & 0xFFFFFFFF, 1], gap
            at_distance[np.uint64(gap)] = slot + 1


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
    kept: int,
    alive: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The tails and distances, [n, kept], of each code's nearest entries, up to NEAR_BITS."""
    keys = _likely_keys(outputs, packed, popcount(np.uint64(len(lists) - 1)), probes)
    count = keys.shape[1]
    for key in keys.ravel():
        prefetch(lists, 3 * np.int64(key))
    tails, gaps = (
        np.empty((len(outputs), kept), np.uint64),
        np.empty((len(outputs), kept), np.int32),
    )
    hits, near = np.empty(count * longest + 1, np.int64), np.empty(count * longest, np.int64)
    at_distance, cells = np.empty(NEAR_BITS + 1, np.int64), int(reach / PLACE_STEP)
    for query in range(len(outputs)):
        head, tail, head_mask = packed[query, 0], packed[query, 1], packed[query, 2]
        tail_mask = packed[query, 3] & np.uint64((1 << CODE_BITS_IN_TAIL) - 1)
        x, y = cell_of(offsets[query, 0]), cell_of(offsets[query, 1])
        at_distance[:], limit, taken, first = 0, NEAR_BITS, 0, 0
        # The likeliest lists go first, to set a limit that keeps most of the others out.
        while first < count:
            last, found = min(STAGES * first + 1, count), 0
            for probe in range(first, last):
                # The next code's lists come from memory while this one's are read.
                ahead = keys[min(query + 1, len(keys) - 1), probe]
                for line in range(0, min(signed(lists[ahead, SIZE]), longest), 4):
                    prefetch(entries, 2 * (np.int64(lists[ahead, START]) + line))
                key = keys[query, probe]
                start, size = signed(lists[key, START]), signed(lists[key, SIZE])
                end = start + (min(size, longest) if size <= longest or not probe else 0)
                for block in range(start, end, BLOCK):
                    lanes = _closer(
                        entries, block, head, tail, head_mask, tail_mask, limit, x, y, cells
                    )
                    lanes &= (1 << min(end - block, BLOCK)) - 1
                    hits[np.uint64(found)] = block << BLOCK | lanes
                    found += lanes != 0  # no branch, which would be mispredicted
            while found:  # one lane of each block a round, so that no step waits for the last
                left = 0
                for which in range(found):
                    lanes = hits[np.uint64(which)]
                    at = np.uint64((lanes >> BLOCK) + trailing_zeros(lanes))
                    lanes &= lanes - 1
                    hits[np.uint64(left)] = lanes
                    left += lanes & (1 << BLOCK) - 1 != 0
                    gap = popcount((entries[at, 0] ^ head) & head_mask)
                    gap += popcount((entries[at, 1] ^ tail) & tail_mask)
                    gap = gap if live_row(entries[at, 1], alive) >= 0 else NEAR_BITS
                    near[np.uint64(taken)], taken = gap << 32 | signed(at), taken + 1
                    at_distance[np.uint64(gap)] += 1
                found = left
            first, limit = last, _kth_distance(at_distance, kept)
        _keep_nearest(near, taken, at_distance, entries, tails, gaps, query)
    return tails, gaps


@kernel
def _tally(
    tails: np.ndarray, gaps: np.ndarray, offsets: np.ndarray, alive: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leading rows, their votes, and each code's distance to chance."""
    chance, kept = np.empty(len(gaps), np.int64), gaps.shape[1]
    votes = np.empty((gaps.size + 1, 5), np.float32)  # weight, the query's place, and the shift
    latest, earlier = np.zeros(len(alive), np.int32), np.empty(gaps.size + 1, np.int32)  # chains
    rows, count, voted = np.empty(gaps.size, np.int64), 0, 0
    for query in range(len(gaps)):
        chance[query], first = gaps[query, kept - 1], count
        x, y = cell_of(offsets[query, 0]), cell_of(offsets[query, 1])
        if chance[query] < NEAR_BITS:
            # Many photos of one identity can fill the list, and then its last is not chance.
            last = owners[live_row(tails[query, kept - 1], alive)]
            same = 0
            for slot in range(kept - 1):
                same += owners[live_row(tails[query, slot], alive)] == last
            chance[query] = NEAR_BITS if 2 * same >= kept - 1 else chance[query]
        for slot in range(kept - 1):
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
            votes[count, 0] = (
                min(lead / CLEAR_BITS, 1) ** 2 * min(chance[query] / USUAL_CHANCE, 1) ** 2
            )
            votes[count, 1], votes[count, 2], votes[count, 3], votes[count, 4] = x, y, u - x, v - y

    totals = np.zeros(voted, np.float32)
    for at in range(voted):
        anchor, tried = latest[rows[at]], 0
        while anchor and tried < ANCHORS:
            other, total = latest[rows[at]], 0.0
            while other:
                span = max(
                    abs(votes[other, 1] - votes[anchor, 1]), abs(votes[other, 2] - votes[anchor, 2])
                )
                slip = max(
                    abs(votes[other, 3] - votes[anchor, 3]), abs(votes[other, 4] - votes[anchor, 4])
                )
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
