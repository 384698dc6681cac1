import sys
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_reid.cli.options import GalleryPath, Json
from edge_reid.cli.output import emit, say
from edge_reid.data.spreadsheet import ENCODING, write_table
from edge_reid.errors import UsageError
from edge_reid.files import staged

COLUMNS = ("time", "gate", "identity", "status", "score", "seen_as", "event")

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
    from edge_reid.gallery.sightings import check_status, existing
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
        if (log := existing(path)) is None:
            say(f"{path} has no sightings yet: `edge-reid watch` records them.")
            _show([], table, as_json)
            return
        sql = "SELECT name FROM identities WHERE id = ?"
        with log:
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
    rows = map(itemgetter(*COLUMNS), records)
    if table is None:
        for each in records:
            shown = each["identity"] or each["status"]
            emit(as_json, each, each["time"], each["gate"], shown, f"{each['score']:.3f}")
    elif str(table) == "-":
        write_table(sys.stdout, COLUMNS, rows)
    else:
        with staged(table) as draft, draft.open("w", encoding=ENCODING, newline="") as file:
            write_table(file, COLUMNS, rows)
        say(f"Saved {table}.")
