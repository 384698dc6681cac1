"""`edge-reid sync`, and the option with which other commands sync in the background."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from edge_reid.cli.output import say

if TYPE_CHECKING:
    from edge_reid import Gallery

SyncUrl = Annotated[
    str | None,
    typer.Option(
        "--sync",
        metavar="URL",
        envvar="EDGE_REID_SYNC_URL",
        help="Keep the gallery in sync with this PostgreSQL server.",
    ),
]


@contextmanager
def syncing(gallery: "Gallery", url: str | None) -> Iterator[None]:
    """Sync in the background while inside, if there is a URL."""
    if url is None:
        yield
        return
    from edge_reid.fleet.follow import in_background

    with in_background(gallery, url, say):
        yield


def sync() -> None:
    """Being written."""
