"""Tables in which a spreadsheet runs no cell as a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

ENCODING = "utf-8-sig"  # without the byte order mark, Excel misreads every name that is not ASCII
# Where a spreadsheet would see one begin; in much of Europe it splits cells at semicolons.
FORMULA = r"""(?='*[ "]*[-=+@＝＋－＠])"""


def write_table(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file)
    writer.writerow(header)
    writer.writerows(map(_inert, row) for row in rows)


def as_typed(cell: str) -> str:
    """Without the apostrophes that keep a cell from being a formula."""
    return re.sub(f"(^|;)'{FORMULA}", r"\1", cell) if "'" in cell else cell


def _inert(cell: object) -> object:
    return re.sub(f"(^|;){FORMULA}", r"\1'", cell) if isinstance(cell, str) else cell
