"""`edge-reid sync`, and the option with which other commands sync in the background."""

import re
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_reid.cli.options import GalleryPath, Json, ModelName
from edge_reid.cli.output import emit, say
from edge_reid.errors import MissingExtraError, UsageError

if TYPE_CHECKING:
    from edge_reid import Gallery

URL_VARIABLE = "EDGE_REID_SYNC_URL"

SyncUrl = Annotated[
    str | None,
    typer.Option(
        "--sync",
        metavar="URL",
        envvar=URL_VARIABLE,
        help="Keep the gallery in sync with this PostgreSQL server.",
    ),
]


@contextmanager
def syncing(gallery: "Gallery", url: str | None) -> Iterator[Callable[[], bool]]:
    """As `in_background`, if there is a URL."""
    if url is None:
        yield lambda: True
        return
    _require_psycopg()
    from edge_reid.fleet.follow import in_background

    with in_background(gallery, url, say) as complete:
        say(f"Keeping {gallery.path} in sync.")
        yield complete


def sync(
    path: GalleryPath,
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="[URL]",
            envvar=URL_VARIABLE,
            help="Such as postgresql://user@host/database. By default, the last one used.",
        ),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep syncing until stopped.")] = False,
    model: ModelName = None,
    offer: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Also upload this export, for other runtimes."),
    ] = None,
    join: Annotated[
        bool, typer.Option("--join", help="Pool this gallery with an unrelated one on the server.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Share a gallery with other devices, through PostgreSQL."""
    if re.match(r"postgres(ql)?:/|.*\bpassword *=", str(path)):  # errors would print it
        raise UsageError("the gallery comes before the URL: edge-reid sync GALLERY URL")
    if follow and offer:
        raise UsageError("--offer is for a single sync, without --follow")
    _require_psycopg()
    from edge_reid import Gallery
    from edge_reid.fleet import follow as following
    from edge_reid.fleet import once
    from edge_reid.fleet.replica import Replica
    from edge_reid.fleet.server import connected
    from edge_reid.gallery import conflicts
    from edge_reid.model.file import load_model

    address, offers = once.address_for(path, url), [load_model(each) for each in offer or ()]
    first = model if model or path.exists() else once.fleet_model(address)
    with Gallery(path, first) as gallery, closing(Replica(gallery, say, join)) as replica:
        if follow:
            stop = threading.Event()
            signal.signal(signal.SIGTERM, lambda *_: stop.set())
            say(f"Keeping {path} in sync. Ctrl-C stops.")
            following.follow(replica, address, stop, lambda tally: _show(as_json, vars(tally)))
            return
        with connected(address) as server:
            result = once.sync(replica, server, offers)
        for conflict in conflicts.standing(replica.store):
            say(conflict.advice(path))
    _show(as_json, result)
    if result["read_only"] and result["unsent"]:
        say(f"The role may only read, so {result['unsent']} changes made here are not sent.")
    if result["old_model"] or (result["read_only"] and result["unsent"]):
        raise typer.Exit(1)


def _show(as_json: bool, result: Mapping[str, Any]) -> None:
    text = (
        "photos: {sent} sent, {received} received; identities removed: {removed}; "
        "sightings sent: {sightings}"
    )
    emit(as_json, result, text.format_map(result))


def _require_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError as error:  # also what it raises when it finds no libpq
        raise MissingExtraError("syncing", "fleet") from error
