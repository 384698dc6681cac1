"""The CSV layout, as spreadsheets save it. Every cell stays text."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from edge_reid.data.samples import SPLITS, Sample
from edge_reid.data.spreadsheet import as_typed
from edge_reid.errors import DatasetError
from edge_reid.names import clean_name, name_fault

REQUIRED = ("image", "identity")
COLUMNS = (*REQUIRED, "camera", "split")
DELIMITERS = ",;\t"
HEADER_REACH = 100  # lines of title and notes that may stand above the header
MAX_TABLE_BYTES = 500_000_000  # millions of photos

SCIENTIFIC = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
GROUPED_LONG_NUMBER = re.compile(r"\d{1,3}([,.'\s]\d{3}){5,}")
FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0)!|#{2,})")
# Spreadsheets keep 15 digits of a number and write zeros for the rest. Three or more such zeros
# in every long identity of a file are no chance.
LONG_NUMBER = re.compile(r"[1-9]\d{14}(\d{3,})")
RETYPE = "format the column as text and enter the identities again"


def read_table(path: Path) -> list[tuple[Sample, str | None]]:
    """Each row's sample and split, in the file's order. A repeated row counts once."""
    lines: dict[tuple[Sample, str | None], int] = {}
    named: dict[Path, tuple[str, int]] = {}
    for line, cells in _rows(path):
        if fault := _row_fault(cells):
            raise _error(path, line, fault)
        photo = _photo_path(path.parent, cells["image"])
        if not photo.suffix and not os.path.lexists(photo):  # such as a row of totals
            raise _error(path, line, f"{cells['image']!r} is not the name of a photo file")
        name = clean_name(as_typed(cells["identity"]))
        sample = Sample(photo, name, clean_name(cells["camera"]) or None)
        identity, earlier = named.setdefault(photo, (sample.identity, line))
        if identity != sample.identity:
            fault = f"{cells['image']} is {sample.identity!r}, but {identity!r} on line {earlier}"
            raise _error(path, line, fault)
        lines.setdefault((sample, cells["split"].lower() or None), line)
    if not lines:
        raise DatasetError(f"{path} has a header but lists no photos")
    _refuse_rounded(path, list(named.values()))
    return list(lines)


def _error(path: Path, line: int, fault: str) -> DatasetError:
    return DatasetError(f"{path}, line {line}: {fault}")


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DatasetError(f"{path} is too large: a CSV may have {MAX_TABLE_BYTES:,} bytes")
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _error(path, line, "not UTF-8 text: save the table as 'CSV UTF-8'") from error
    return io.StringIO(text, newline=None).readlines()


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter, and its column names in lower case."""
    for number, line in enumerate(islice(lines, HEADER_REACH), 1):
        for delimiter in DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            names = [cell.strip().lower() for cell in cells]
            if set(REQUIRED) <= set(names):
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise _error(path, number, f"two columns are named '{twice[0]}'")
                return number, delimiter, names
    raise DatasetError(
        f"{path} has no header with the columns 'image' and 'identity', "
        "separated by commas, semicolons or tabs"
    )


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the stripped cells, by column, of each row that holds something."""
    lines = _read_lines(path)
    header_line, delimiter, names = _find_header(path, lines)
    width = max(index for index, name in enumerate(names, 1) if name)
    # Strict, or an unclosed quote would swallow the rows below it.
    reader = csv.reader(
        lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[width:]):
                fault = f"more cells than columns: put quotes around a name with {delimiter!r}"
                raise _error(path, line, fault)
            # Joined files repeat their header.
            if any(cells) and [cell.lstrip("\ufeff").lower() for cell in cells] != names:
                yield line, dict.fromkeys(COLUMNS, "") | dict(zip(names, cells, strict=False))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise _error(path, line, f"a quote is misplaced or not closed ({error})") from error


def _row_fault(cells: dict[str, str]) -> str | None:
    identity = cells["identity"]
    for column in REQUIRED:
        if fault := name_fault(cells[column]):
            return f"the {column} {fault}"
    if SCIENTIFIC.fullmatch(identity) or GROUPED_LONG_NUMBER.fullmatch(identity):
        return f"a spreadsheet has turned the identity into the number {identity}: {RETYPE}"
    if FORMULA_ERROR.fullmatch(identity):
        return f"the identity is the spreadsheet error {identity}"
    if cells["split"].lower() not in ("", *SPLITS):
        return f"unknown split {cells['split']!r}: choose from {', '.join(SPLITS)}"
    return None


def _refuse_rounded(path: Path, identities: list[tuple[str, int]]) -> None:
    long = [(found, line) for name, line in identities if (found := LONG_NUMBER.fullmatch(name))]
    if len(long) > 1 and not any(found[1].strip("0") for found, _ in long):
        found, line = long[0]
        fault = f"a spreadsheet has rounded long identities such as {found[0]} to 15 digits"
        raise _error(path, line, f"{fault}: {RETYPE}")


def _photo_path(folder: Path, cell: str) -> Path:
    cell = cell.replace("\\", "/")
    if not cell.isascii():
        # Files that came from macOS spell accents differently from a typed table.
        for spelling in (cell, clean_name(cell), unicodedata.normalize("NFD", cell)):
            if os.path.lexists(folder / spelling):
                return folder / spelling
    return folder / cell
