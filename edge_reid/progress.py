"""Progress bars, on stderr, and only where that is a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # its import takes longer than a match

    return tqdm(items, title, total, leave=False, delay=0.5)
