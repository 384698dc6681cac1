import csv
import re
import sys
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from edge_reid.cli.options import GalleryPath, Json
from edge_reid.cli.output import emit, say
from edge_reid.errors import UsageError
from edge_reid.files import staged

COLUMNS = ("time", "gate", "identity", "status", "score", "seen_as", "event")
# Where a spreadsheet would see one begin; in much of Europe it splits cells at semicolons.
FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@＝＋－＠])')

Moment = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Such as 2026-03-01 or 2026-03-01T08:00; local unless Z."),
]


def sightings(
    path: GalleryPath,
    name: Annotated[
        str | None, typer.Argument(metavar="[IDENTITY]", help="Only this one's.")
    ] = None,
    status: Annotated[
        str | None, typer.Option(help="named, unknown, near-miss, unreadable or enrolled.")
    ] = None,
    since: Moment = None,
    until: Moment = None,
    table: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", help="Write CSV here; - is stdout.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List which object passed which gate, and when."""
    from edge_reid.gallery.sightings import Sightings, check_status, path_of
    from edge_reid.gallery.store import Store

    if status is not None:
        check_status(status)
    if table is not None and as_json:
        raise UsageError("give --csv or --json, not both")
    if table is not None and str(table) != "-" and table.suffix.lower() != ".csv":
        raise UsageError("--csv takes a name that ends in .csv, or - for stdout")
    start, end = _timestamp(since), _timestamp(until)
    with closing(Store(path)) as store:
        identity = None if name is None else store.existing(name)[1]
        if not path_of(path).exists():
            say(f"{path} has no sightings yet: `edge-reid watch` records them.")
            _show([], table, as_json)
            return
        sql = "SELECT name FROM identities WHERE id = ?"
        with Sightings(path) as log:
            records = (
                each.record()
                | {"identity": store.database.value(sql, each.identity) or each.name}
                | {"seen_as": each.name}
                for each in log.history(identity=identity, status=status, since=start, until=end)
            )
            _show(records, table, as_json)


def _timestamp(text: str | None) -> str | None:
    from edge_reid.gallery.sightings import timestamp

    if text is None:
        return None
    try:  # Python 3.10 knows no Z
        return timestamp(datetime.fromisoformat(text.strip().upper().replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text[:60]!r} is no time: write 2026-03-01 or 2026-03-01T08:00"
        ) from None


def _show(records: Iterable[dict[str, Any]], table: Path | None, as_json: bool) -> None:
    if table is None:
        for each in records:
            shown = each["identity"] or each["status"]
            emit(as_json, each, each["time"], each["gate"], shown, f"{each['score']:.3f}")
    elif str(table) == "-":
        _write_csv(records, sys.stdout)
    else:  # without the byte order mark, Excel misreads every name that is not ASCII
        with staged(table) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            _write_csv(records, file)
        say(f"Saved {table}.")


def _write_csv(records: Iterable[dict[str, Any]], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows([_inert(record[column]) for column in COLUMNS] for record in records)


def _inert(cell: object) -> object:
    return FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
