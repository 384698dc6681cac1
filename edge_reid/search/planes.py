"""The kernels of Hamming search, on codes stored as bit planes.

A block holds LANES rows, and each of its planes one bit of all of them. With Z(x) for the number of
zeros in x, and C for a row's ones where the query has zeros,

    distance = Z(row) + 2 C - Z(query).

So a query reads only about half of the planes. They are added up bit by bit in every lane at once,
by carry-save adders, which takes no popcount. The sum Z(row) + 2 C is again a few planes.
"""

from typing import Any

import numpy as np

from edge_reid.jit import inlined, kernel, popcount, prefetch, signed, trailing_zeros
from edge_reid.search.lanes import LANES, WORDS, count, load, occupied, opaque, spread, store

HIDDEN = 0xFFFF  # the distance to a hidden row, above any real one
ROW_BITS = 40  # a key is distance << ROW_BITS | row, so that ties go to the lower row
GROUP = 16  # planes added in one step
AHEAD = 48  # planes between asking memory for one and adding it
QUERIES = 64  # that visit a block while it is in the cache

# A block has a plane for each bit of the code. After those come one that is empty, the visible
# rows, and the digits of Z(row).
EMPTY, VISIBLE, ZEROS = 0, 1, 2
# For each value of a byte, the words at which the planes of its zeros begin; 512 bits a row.
ZEROS_OF_BYTE = WORDS * np.argsort(
    (np.arange(256)[:, None] | 0xFF00) >> np.arange(16) & 1, kind="stable"
).astype(np.int32).clip(0, 7)


@kernel
def digits(words: int) -> int:
    """Of a sum, which is at most twice the code's bits."""
    found = 8
    while 128 * words >> found:
        found += 1
    return found


@inlined
def _bits(blocks: np.ndarray) -> int:
    return blocks.shape[1] // 64 * 64


@kernel
def _transpose(square: np.ndarray) -> None:
    """Swap the rows and columns of 64 words of 64 bits, in place."""
    width, mask = 32, np.uint64(0xFFFFFFFF)
    while width:
        shift = np.uint64(width)
        for start in range(0, 64, 2 * width):
            for at in range(start, start + width):
                swapped = (square[at] >> shift ^ square[at + width]) & mask
                square[at] ^= swapped << shift
                square[at + width] ^= swapped
        width //= 2
        mask ^= mask << np.uint64(width)


@kernel
def put(codes: np.ndarray, first_row: int, blocks: np.ndarray) -> None:
    """Write uint64[n, words] to unused rows of blocks, uint64[blocks, planes, WORDS]."""
    words, square = codes.shape[1], np.empty(64, np.uint64)
    for start in range(-(first_row % 64), len(codes), 64):
        block, column = divmod((first_row + start) // 64, WORDS)
        rows, zeros = range(max(start, 0), min(start + 64, len(codes))), np.full(64, 64 * words)
        for word in range(words + 1):
            square[:] = 0
            for row in rows:
                if word < words:
                    square[row - start] = codes[row, word]
                    zeros[row - start] -= popcount(codes[row, word])
                else:
                    square[row - start] = zeros[row - start] << ZEROS | 1 << VISIBLE
            _transpose(square)
            for plane in range(min(64, blocks.shape[1] - 64 * word)):
                blocks[block, 64 * word + plane, column] |= square[plane]


@kernel
def get(blocks: np.ndarray, codes: np.ndarray) -> None:
    """Fill `codes` with the first rows."""
    square = np.empty(64, np.uint64)
    for start in range(0, len(codes), 64):
        block, column = divmod(start // 64, WORDS)
        for word in range(codes.shape[1]):
            for plane in range(64):
                square[plane] = blocks[block, 64 * word + plane, column]
            _transpose(square)
            for row in range(start, min(start + 64, len(codes))):
                codes[row, word] = square[row - start]


@kernel
def hide(rows: np.ndarray, blocks: np.ndarray) -> int:
    """Returns how many of the rows were visible."""
    hidden, visible = 0, _bits(blocks) + VISIBLE
    for row in rows:
        block, column = divmod(row // 64, WORDS)
        bit = blocks[block, visible, column] & np.uint64(1) << np.uint64(row % 64)
        blocks[block, visible, column] ^= bit
        hidden += bit != 0
    return hidden


@kernel
def _plans(queries: np.ndarray, planes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the words at which the planes to add begin in a block, and Z(query).

    Empty planes fill the last GROUP, and after those the next block's planes follow, to prefetch.
    """
    bits = 64 * queries.shape[1]
    plans, zeros = (
        np.empty((len(queries), bits + AHEAD), np.int32),
        np.empty(len(queries), np.int64),
    )
    for query in range(len(queries)):
        size, row = 0, query * plans.shape[1]
        for word in range(queries.shape[1]):
            for byte in range(8):
                value = signed(queries[query, word]) >> 8 * byte & 255
                first = (64 * word + 8 * byte) * WORDS * 0x1_0000_0001  # in each half of a word
                store(plans, row + size, load(ZEROS_OF_BYTE, 16 * value) | spread(first))
                size += 8 - popcount(value)
        zeros[query], end = size, -(-size // GROUP) * GROUP
        store(plans, row + size, spread((bits + EMPTY) * WORDS * 0x1_0000_0001))
        for at in range(AHEAD if end and len(queries) == 1 else 0):
            plans[query, np.uint64(end + at)] = plans[query, np.uint64(at)] + planes * WORDS
    return plans, zeros


@inlined
def _add(total: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """A full adder in each lane: the new total, and the carry."""
    odd = opaque(first ^ second)
    return odd ^ total, odd & total | ~odd & first


@inlined
def _add_four(
    ones: Any, twos: Any, blocks: np.ndarray, start: int, plans: np.ndarray, query: int, at: int
) -> tuple[Any, Any, Any]:
    here = np.uint64(at)
    a, b = plans[query, here], plans[query, here + np.uint64(1)]
    c, d = plans[query, here + np.uint64(2)], plans[query, here + np.uint64(3)]
    ones, first = _add(ones, load(blocks, start + a), load(blocks, start + b))
    ones, second = _add(ones, load(blocks, start + c), load(blocks, start + d))
    twos, carry = _add(twos, first, second)
    return ones, twos, carry


@inlined
def _sum(
    blocks: np.ndarray, block: int, plans: np.ndarray, query: int, size: int, sums: np.ndarray
) -> None:
    """Fill sums, uint64[digits, WORDS], with the block's Z(row) + 2 C."""
    start = block * blocks.shape[1] * WORDS
    for digit in range(len(sums)):
        store(sums, digit * WORDS, load(blocks, start + (_bits(blocks) + ZEROS + digit) * WORDS))
    ones, twos = load(sums, WORDS), load(sums, 2 * WORDS)
    fours, eights = load(sums, 3 * WORDS), load(sums, 4 * WORDS)
    for at in range(0, size, GROUP):
        if len(plans) == 1:  # a batch finds its planes in the cache
            for ahead in range(GROUP):
                prefetch(blocks, start + plans[0, np.uint64(at + AHEAD + ahead)])
        ones, twos, first = _add_four(ones, twos, blocks, start, plans, query, at)
        ones, twos, second = _add_four(ones, twos, blocks, start, plans, query, at + 4)
        fours, early = _add(fours, first, second)
        ones, twos, first = _add_four(ones, twos, blocks, start, plans, query, at + 8)
        ones, twos, second = _add_four(ones, twos, blocks, start, plans, query, at + 12)
        fours, late = _add(fours, first, second)
        eights, carry = _add(eights, early, late)
        for digit in range(5, len(sums)):
            before = load(sums, digit * WORDS)
            store(sums, digit * WORDS, before ^ carry)
            carry = before & carry
    store(sums, WORDS, ones)
    store(sums, 2 * WORDS, twos)
    store(sums, 3 * WORDS, fours)
    store(sums, 4 * WORDS, eights)


@kernel
def measure(blocks: np.ndarray, queries: np.ndarray, distances: np.ndarray) -> None:
    """Fill int32[blocks, LANES] with the distances from the one query."""
    plans, zeros = _plans(queries, blocks.shape[1])
    sums = np.empty((digits(queries.shape[1]), WORDS), np.uint64)
    for block in range(len(distances)):
        _sum(blocks, block, plans, 0, zeros[0], sums)
        for column in range(WORDS):
            out = distances[block, 64 * column :]
            shown = signed(blocks[block, _bits(blocks) + VISIBLE, column])
            for lane in range(64):
                out[lane] = -zeros[0]
            for digit in range(len(sums)):
                word = signed(sums[digit, column])
                for lane in range(64):
                    out[lane] += (word >> lane & 1) << digit
            for lane in range(64):
                out[lane] = out[lane] if shown >> lane & 1 else HIDDEN


@inlined
def _kth_smallest(sums: np.ndarray, among: Any, k: int) -> int:
    """Found digit by digit; the highest possible sum if there are fewer than k."""
    value = 0
    for digit in range(len(sums) - 1, -1, -1):
        plane = load(sums, digit * WORDS)
        lower = count(among & ~plane)
        bit = signed(lower < k)
        among, k, value = among & ~(plane ^ spread(-bit)), k - bit * lower, value | bit << digit
    return value


@inlined
def _at_most(sums: np.ndarray, limit: int) -> Any:
    within = spread(-signed(limit >= 0))
    for digit in range(len(sums) if limit >= 0 else 0):
        plane, bit = load(sums, digit * WORDS), spread(-(limit >> digit & 1))
        within = within & bit | ~plane & (within | bit)
    return within


@inlined
def _insert(keys: np.ndarray, query: np.uint64, key: int) -> None:
    """Into a sorted row, without branches, which would be mispredicted."""
    previous = 0
    for rank in range(keys.shape[1]):
        held = keys[query, rank]
        keys[query, rank], previous = min(held, max(previous, key)), held


@kernel
def search(
    blocks: np.ndarray, start: int, stop: int, queries: np.ndarray, distances: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Search some blocks for the k nearest rows, [queries, k]. `keys` ends up holding them."""
    k, sums = keys.shape[1], np.empty((digits(queries.shape[1]), WORDS), np.uint64)
    nearer = np.empty(WORDS, np.int64)
    keys[:] = HIDDEN << ROW_BITS
    for first in range(0, len(queries), QUERIES):
        plans, zeros = _plans(queries[first : first + QUERIES], blocks.shape[1])
        for block in range(start, stop):
            visible = load(blocks, (block * blocks.shape[1] + _bits(blocks) + VISIBLE) * WORDS)
            for query in range(len(plans)):
                _sum(blocks, block, plans, query, zeros[query], sums)
                worst = keys[first + query, k - 1] >> ROW_BITS
                full = worst != HIDDEN
                limit = worst - 1 + zeros[query] if full else _kth_smallest(sums, visible, k)
                found = _at_most(sums, limit) & visible
                store(nearer, 0, found)
                columns = occupied(found)
                while columns:
                    column = np.uint64(trailing_zeros(columns))
                    lane = trailing_zeros(nearer[column])
                    nearer[column] &= nearer[column] - 1
                    columns ^= (nearer[column] == 0) << signed(column)
                    total = 0
                    for digit in range(len(sums) - 1, -1, -1):
                        total = 2 * total + (signed(sums[np.uint64(digit), column]) >> lane & 1)
                    row = block * LANES + 64 * signed(column) + lane
                    _insert(keys, np.uint64(first + query), total - zeros[query] << ROW_BITS | row)
    for query in range(len(queries)):
        for rank in range(k):
            distances[query, rank] = keys[query, rank] >> ROW_BITS
            keys[query, rank] &= (1 << ROW_BITS) - 1
