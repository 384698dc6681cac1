"""Results go to stdout, and messages to stderr."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from edge_reid.errors import MissingExtraError

TRAINING_MODULES = ("torch", "safetensors")


def plain(text: object) -> str:
    """File names may hold line breaks and escape sequences; they must not reach a terminal."""
    text = str(text)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def emit(as_json: bool, record: Mapping[str, Any], *columns: object) -> None:
    """One line of a result, at once: the record as JSON, or else the columns."""
    print(json.dumps(record) if as_json else "\t".join(map(plain, columns)), flush=True)


def table(rows: Sequence[Sequence[object]], decimals: int = 3) -> None:
    """The first column is aligned left, the others right."""
    cells = [
        [f"{c:.{decimals}f}" if isinstance(c, float) else plain(c) for c in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        padded = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *padded]).rstrip())


class Failures:
    """Photos that fail get a line each, the rest go on, and the command ends with status 1."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self.paths: set[Path] = set()

    def add(self, path: Path, error: Exception) -> None:
        self.paths.add(path)
        if self.as_json:
            emit(True, {"image": str(path), "error": str(error)})
        else:
            say(f"{path}: {error}")

    def add_once(self, sample: Any, error: Exception) -> None:
        """For a data set's photo, which may be read as both gallery and query."""
        if sample.path not in self.paths:
            self.add(sample.path, error)

    def finish(self) -> None:
        if self.paths:
            raise typer.Exit(1)


@contextmanager
def training_extra(job: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_MODULES:
            raise
        raise MissingExtraError(job, "train") from error
