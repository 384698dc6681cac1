"""The socket, and uvicorn on it."""

import signal
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from edge_reid.errors import EdgeReidError, UsageError
from edge_reid.station.service.access import is_loopback

GRACE = 10  # seconds for the requests in hand, once told to stop
KEEP_ALIVE = 75  # seconds; longer than proxies and browsers wait, so that they are first to close
MAX_HEADERS = 65_536  # bytes


class BoundedProtocol(HttpToolsProtocol):
    """httptools is uvicorn's fast parser, but it would keep headers of any length in memory."""

    pending = 0  # bytes read since the last that were body, or that ended a request's headers

    def data_received(self, data: bytes | memoryview) -> None:
        self.pending += len(data)
        super().data_received(data)
        if self.pending > MAX_HEADERS:
            self.transport.close()

    def on_headers_complete(self) -> None:
        self.pending = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self.pending = 0
        super().on_body(body)


def listening(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4, if a name has both
        if not has_token and not is_loopback(str(address[0])):
            raise UsageError(
                f"other machines could reach {host}, so it needs a token: add --token-file FILE, "
                "which makes one if there is no such file"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise EdgeReidError(f"cannot listen on {host}, port {port}: {cause}") from error
    # asyncio sets this only on sockets that it made. Without it an answer can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket, secure: bool) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http{'s' if secure else ''}://{f'[{host}]' if ':' in host else host}:{port}/"


def server_for(app: ASGIApp, cert: Path | None = None, key: Path | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app, lifespan="off", ws="none", access_log=False, log_config=None, proxy_headers=False,
        server_header=False, timeout_keep_alive=KEEP_ALIVE, timeout_graceful_shutdown=GRACE,
        ssl_certfile=cert, ssl_keyfile=key, workers=1, http=BoundedProtocol,
    )  # fmt: skip
    try:
        config.load()
    except ssl.SSLError as error:
        raise UsageError(
            f"{cert} and {key or cert} are not a PEM certificate and its key"
        ) from error
    return uvicorn.Server(config)


def run(server: uvicorn.Server, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Until Ctrl-C or SIGTERM, and then return, so that the gallery is closed."""
    # uvicorn raises the signal again when it has stopped, for the handler that it found.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    ready()
    server.run([listener])
