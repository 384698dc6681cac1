"""Exact Hamming search over bit-packed codes.

Codes are cut into 16-bit pieces and stored in blocks of 32 rows, piece by piece. One cache line
then holds the same piece of 32 codes, and their distances add up in the lanes of one vector with
no sum across lanes. The vectors are LLVM's portable ones: on NEON a step is eor, cnt, uadalp.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import ArrayLike, NDArray

from edge_reid.jit import intrinsic, kernel

HIDDEN = 0xFFFF  # the distance to a hidden row: the most that a lane holds, and above any real one
MAX_WORDS = HIDDEN // 64

LANES = 32  # rows in a block
PIECES = 4  # in a word
LINE_BYTES = 64  # a vector that straddles two cache lines loads at half the speed
TILE = 4  # queries that share each load; their sums fill half of NEON's registers
CHUNK_BYTES = 1 << 18  # codes that all queries visit in turn; fits a Raspberry Pi's L2 cache
CHUNK_BLOCKS = 64  # at most, so that a tile's distances stay in the L1 cache
AHEAD_LINES = 64  # a page, at whose edge the processor's own prefetching stops
THREAD_WORDS = 1 << 21  # word comparisons that repay starting a thread
ROW_BITS = 40  # a key is distance << ROW_BITS | row, so that ties go to the lower row

Codes = NDArray[np.uint64]
Blocks = NDArray[np.uint16]  # [blocks, pieces, LANES]
Masks = NDArray[np.uint32]  # a bit for each row of a block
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
        self._rows = 0
        self._visible_rows = 0
        self._blocks = _aligned_blocks(0, words)
        self._visible: Masks = np.zeros(0, np.uint32)

    def __len__(self) -> int:
        """The number of rows, hidden ones included."""
        return self._rows

    def append(self, codes: Codes) -> None:
        """Add uint64[n, words] as the next n rows."""
        codes = self._checked(codes)
        self._reserve(-(-(self._rows + len(codes)) // LANES))
        _store(codes.view(np.uint16), self._rows, self._blocks, self._visible)
        self._rows += len(codes)
        self._visible_rows += len(codes)

    def hide(self, rows: ArrayLike) -> None:
        """Leave these rows out of every later search. All rows keep their numbers."""
        self._visible_rows -= _hide(self._existing(rows), self._visible)

    def codes(self, rows: ArrayLike | None = None) -> Codes:
        """A copy of these rows, or of all, hidden or not: uint64[n, words]."""
        wanted = np.arange(self._rows) if rows is None else self._existing(rows)
        return np.ascontiguousarray(self._blocks[wanted // LANES, :, wanted % LANES]).view(_WORD)

    def distances(self, query: Codes) -> NDArray[np.int32]:
        """uint64[words] -> int32[n]: the distance to every row, and HIDDEN for a hidden one."""
        return self._distances(self._checked(query[np.newaxis])).astype(np.int32)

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
        if k > LANES and k * k > self._rows:
            return self._nearest_by_sorting(queries, k)
        if threads > 1:
            return self._nearest_in_threads(queries, k, threads)
        return self._nearest_between(queries, k, 0, self._rows)

    def _nearest_between(self, queries: Codes, k: int, start: int, stop: int) -> Nearest:
        shape = len(queries), k
        distances, rows = np.empty(shape, np.int32), np.empty(shape, np.int64)
        if k:
            _search(self._blocks, self._visible, start, stop, queries, distances, rows)
        return distances, rows

    def _nearest_in_threads(self, queries: Codes, k: int, threads: int) -> Nearest:
        edges = [self._rows * part // threads // LANES * LANES for part in range(threads)]
        first, *others = pairwise([*edges, self._rows])
        # A pool for each call, because an idle one would not survive a fork.
        with ThreadPoolExecutor(len(others)) as pool:
            jobs = [pool.submit(self._nearest_between, queries, k, *span) for span in others]
            parts = [self._nearest_between(queries, k, *first), *(job.result() for job in jobs)]
        distances, rows = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(distances, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)

    def _nearest_by_sorting(self, queries: Codes, k: int) -> Nearest:
        shape = len(queries), k
        distances, rows = np.empty(shape, np.int32), np.empty(shape, np.int64)
        for index in range(len(queries)):
            every = self._distances(queries[index : index + 1])
            rows[index] = np.argsort(every, kind="stable")[:k]
            distances[index] = every[rows[index]]
        return distances, rows

    def _distances(self, queries: Codes) -> NDArray[np.uint16]:
        found = np.empty((1, -(-self._rows // LANES), LANES), np.uint16)
        _measure(self._blocks, self._visible, queries, found)
        return found.ravel()[: self._rows]

    def _reserve(self, count: int) -> None:
        held = len(self._blocks)
        if count > held:
            # Growing by half makes appending O(1) a row; spare pages cost nothing until written.
            blocks = _aligned_blocks(max(count, held + held // 2), self.words)
            blocks[:held] = self._blocks
            self._blocks = blocks
            self._visible = np.pad(self._visible, (0, len(blocks) - held))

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


def _aligned_blocks(count: int, words: int) -> Blocks:
    size = count * words * PIECES * LINE_BYTES
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    return memory[start : start + size].view(np.uint16).reshape(count, words * PIECES, LANES)


@kernel
def _store(pieces: NDArray[np.uint16], first_row: int, blocks: Blocks, visible: Masks) -> None:
    for index in range(len(pieces)):
        block, lane = divmod(first_row + index, LANES)
        for piece in range(pieces.shape[1]):
            blocks[block, piece, lane] = pieces[index, piece]
        visible[block] |= 1 << lane


@kernel
def _hide(rows: NDArray[np.int64], visible: Masks) -> int:
    """Returns how many of the rows were visible."""
    count = 0
    for row in rows:
        block, lane = divmod(row, LANES)
        if visible[block] >> lane & 1:
            visible[block] ^= 1 << lane
            count += 1
    return count


@kernel
def _doubled(queries: Codes) -> NDArray[np.uint32]:
    """Each piece twice over, because x86 broadcasts 32 bits for free and 16 bits at a cost."""
    doubled = np.empty((len(queries), queries.shape[1] * PIECES), np.uint32)
    pieces = queries.view(np.uint16)
    for query in range(len(queries)):
        for piece in range(pieces.shape[1]):
            doubled[query, piece] = pieces[query, piece] * 0x10001
    return doubled


@kernel
def _measure(blocks: Blocks, visible: Masks, queries: Codes, found: NDArray[np.uint16]) -> None:
    pieces = _doubled(queries)
    for block in range(found.shape[1]):
        _count(1, blocks, block, visible[block], pieces, 0, found, block)


@kernel
def _search(
    blocks: Blocks,
    visible: Masks,
    start: int,
    stop: int,
    queries: Codes,
    distances: NDArray[np.int32],
    keys: NDArray[np.int64],
) -> None:
    """Search rows from start, a block's first, to stop. `keys` ends up holding the rows."""
    pieces = _doubled(queries)
    end = -(-stop // LANES)
    chunk = min(CHUNK_BLOCKS, max(1, CHUNK_BYTES // (blocks.shape[1] * LINE_BYTES)))
    found = np.empty((TILE, chunk + 1, LANES), np.uint16)  # the last line is for _first_limit
    keys[:] = HIDDEN << ROW_BITS
    for first in range(start // LANES, end, chunk):
        count = min(chunk, end - first)
        query = 0
        while query < len(queries):
            tile = TILE if query + TILE <= len(queries) else 1
            for line in range(count):
                block = first + line
                if tile == TILE:
                    _count(TILE, blocks, block, visible[block], pieces, query, found, line)
                else:
                    _count(1, blocks, block, visible[block], pieces, query, found, line)
            for slot in range(tile):
                _keep_best(found, slot, count, first * LANES, keys, query + slot)
            query += tile
    for query in range(len(queries)):
        for rank in range(keys.shape[1]):
            distances[query, rank] = keys[query, rank] >> ROW_BITS
            keys[query, rank] &= (1 << ROW_BITS) - 1


@kernel
def _keep_best(
    found: NDArray[np.uint16],
    slot: int,
    count: int,
    first_row: int,
    keys: NDArray[np.int64],
    query: int,
) -> None:
    """Merge the distances found[slot, :count] into the sorted keys[query]."""
    k = keys.shape[1]
    limit = keys[query, k - 1] >> ROW_BITS
    if limit == HIDDEN:
        limit = _first_limit(found, slot, count, k)
    for line in range(count):
        lanes = _below(found, slot, line, limit)
        while lanes:
            lane = popcount(~lanes & (lanes - 1))  # the lowest set bit
            lanes &= lanes - 1
            key = np.int64(found[slot, line, lane]) << ROW_BITS | first_row + line * LANES + lane
            # An insertion without branches, which would be mispredicted.
            previous = 0
            for rank in range(k):
                held = keys[query, rank]
                keys[query, rank] = min(held, max(previous, key))
                previous = held
            limit = min(limit, keys[query, k - 1] >> ROW_BITS)


@kernel
def _first_limit(found: NDArray[np.uint16], slot: int, count: int, k: int) -> int:
    """Just above the kth smallest of the lanes' minima: it lets few more than k rows through."""
    spare = found.shape[1] - 1
    _store_minima(found, slot, count, spare)
    limit = 0 if k <= LANES else HIDDEN
    for lane in range(LANES):
        value = found[slot, spare, lane]
        limit = max(limit, value + 1 if popcount(_below(found, slot, spare, value)) < k else 0)
    return min(limit, HIDDEN)


_PIECE, _INT = ir.IntType(16), ir.IntType(32)
_LINE = ir.VectorType(_PIECE, LANES)


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """For kernels: the set bits of a uint64. Signed, so that numba keeps sums of it integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return (types.int64(types.uint64), generate) if isinstance(word, types.Integer) else None


@intrinsic(prefer_literal=True)
def _count(
    typing: Any, tile: Any, blocks: Any, block: Any, visible: Any, pieces: Any, query: Any,
    found: Any, line: Any,
) -> Any:  # fmt: skip
    """found[i, line] = the distances from pieces[query + i] to blocks[block], for i below tile."""
    size = tile.literal_value
    chains = TILE // size  # sums for each query, so that no addition waits for the one before

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, codes, block, visible, queries, query, found, line = _unpacked(
            context, builder, signature, arguments
        )
        count_bits = _function(builder, f"llvm.ctpop.v{LANES}i16", _LINE, [_LINE])
        sums = [cgutils.alloca_once_value(builder, _LINE(None)) for _ in range(TILE)]
        length = builder.extract_value(codes.shape, 1)
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(PIECES)) as loop:
            for step in range(PIECES):
                piece = builder.add(loop[0], length.type(step))
                address = _at(builder, codes, block, piece)
                stored = builder.load(address, align=2)
                if size == 1:  # a tile has work enough to hide the wait for memory
                    _prefetch(builder, builder.gep(address, [_INT(AHEAD_LINES)]))
                for slot in range(size):
                    row = builder.add(query, query.type(slot))
                    wanted = builder.load(_at(builder, queries, row, piece, _INT))
                    bits = builder.call(count_bits, [builder.xor(stored, _spread(builder, wanted))])
                    total = sums[slot * chains + step % chains]
                    builder.store(builder.add(builder.load(total), bits), total)
        shown = builder.bitcast(visible, ir.VectorType(ir.IntType(1), LANES))
        for slot in range(size):
            total = _LINE(None)
            for chain in sums[slot * chains : (slot + 1) * chains]:
                total = builder.add(total, builder.load(chain))
            total = builder.select(shown, total, _LINE([HIDDEN] * LANES))
            builder.store(total, _at(builder, found, line.type(slot), line), align=2)

    index = types.intp
    return types.void(tile, blocks, index, types.uint32, pieces, index, found, index), generate


@intrinsic
def _below(typing: Any, found: Any, slot: Any, line: Any, limit: Any) -> Any:
    """A bit for each lane of found[slot, line] that is below the limit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found, slot, line, limit = _unpacked(context, builder, signature, arguments)
        values = builder.load(_at(builder, found, slot, line), align=2)
        below = builder.icmp_unsigned("<", values, _spread(builder, limit))
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(found, types.intp, types.intp, types.uint16), generate


@intrinsic
def _store_minima(typing: Any, found: Any, slot: Any, count: Any, line: Any) -> Any:
    """found[slot, line] = found[slot, :count].min(axis=0)"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found, slot, count, line = _unpacked(context, builder, signature, arguments)
        minima = cgutils.alloca_once_value(builder, _LINE([HIDDEN] * LANES))
        with cgutils.for_range(builder, count) as loop:
            new = builder.load(_at(builder, found, slot, loop.index), align=2)
            old = builder.load(minima)
            builder.store(builder.select(builder.icmp_unsigned("<", new, old), new, old), minima)
        builder.store(builder.load(minima), _at(builder, found, slot, line), align=2)

    return types.void(found, types.intp, types.intp, types.intp), generate


def _unpacked(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _function(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, arguments), name)


def _prefetch(builder: Any, address: Any) -> None:
    """A hint to read data into every cache. It never faults, even past an array's end."""
    hint = _function(builder, "llvm.prefetch.p0", ir.VoidType(), [cgutils.voidptr_t, *[_INT] * 3])
    builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), _INT(0), _INT(3), _INT(1)])


def _at(builder: Any, array: Any, row: Any, column: Any, kind: Any = _LINE) -> Any:
    """The address of array[row, column], a line unless told otherwise, for a C-ordered array."""
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [offset])


def _spread(builder: Any, value: Any) -> Any:
    """A line filled with copies of an integer."""
    copies = LANES * _PIECE.width // value.type.width
    vector = builder.insert_element(ir.VectorType(value.type, copies)(None), value, _INT(0))
    vector = builder.shuffle_vector(vector, vector, ir.VectorType(_INT, copies)(None))
    return builder.bitcast(vector, _LINE)
