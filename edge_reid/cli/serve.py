import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import GalleryPath, Threads
from edge_reid.cli.output import say
from edge_reid.cli.sync import SyncUrl, syncing
from edge_reid.errors import MissingExtraError, UsageError

TOKEN_VARIABLE = "EDGE_REID_TOKEN"
MAX_UPLOAD_MB = 25.0  # holds a 50-megapixel phone's JPEG
SERVICE_MODULES = ("fastapi", "httptools", "prometheus_client", "pydantic", "starlette", "uvicorn")


def serve(
    path: GalleryPath,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token_file: Annotated[
        Path | None,
        typer.Option(help=f"Holds the token, and is made if missing. Or set {TOKEN_VARIABLE}."),
    ] = None,
    cert: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A PEM certificate, for HTTPS.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Its key, if kept apart.")
    ] = None,
    max_upload_mb: Annotated[
        float, typer.Option(min=0.001, max=1000, help="The largest photo to accept.")
    ] = MAX_UPLOAD_MB,
    sync: SyncUrl = None,
    threads: Threads = None,
) -> None:
    """Offer the gallery over HTTP, with a page for the gate."""
    try:
        from edge_reid.station.service import access, app, server
        from edge_reid.station.service.desk import Desk
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in SERVICE_MODULES:
            raise
        raise MissingExtraError("serve", "serve") from error

    if key and not cert:
        raise UsageError("--key needs --cert")
    token = access.token_in(token_file) if token_file else os.environ.get(TOKEN_VARIABLE) or None
    if token is not None:
        access.check_token(token)
    with ExitStack() as held:
        listener = held.enter_context(server.listening(host, port, token is not None))
        desk = held.enter_context(closing(Desk(path, threads, int(max_upload_mb * 1e6))))
        service = server.server_for(app.application(desk, token), cert, key)
        say(f"Matching with {desk.gallery.model.describe()}.")
        desk.warm_up()
        held.enter_context(syncing(desk.gallery, sync))
        if token is not None:
            say(f"The page asks for the token in {token_file or TOKEN_VARIABLE}.")
        address = server.address_of(listener, secure=cert is not None)
        server.run(service, listener, lambda: say(f"Serving {path} at {address}"))
