"""Spread a batch over the cores. Kernels, decoders and runtimes release the GIL, so threads do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 4  # items in hand for each thread, which bounds memory


def cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)  # Linux alone knows a process's share
    return len(usable(0)) if usable else os.cpu_count() or 1


def in_order(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    ahead: int = 0,
) -> Iterator[Result]:
    """Like `map`, on `threads` threads or on every core, with `ahead` more items in hand."""
    threads = threads or cores()
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= AHEAD * threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the items in hand


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
