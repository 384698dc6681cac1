"""Who may use the service.

With a token, a request must carry it in a header. No browser adds that header by itself, so
another site has nothing to borrow. Without one, the service listens on loopback alone, and turns
away whatever a browser sends on another site's behalf.
"""

import hmac
import ipaddress
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge_reid.errors import UsageError

TOKEN = re.compile(r"[!-~]{16,256}")  # too long to guess, and fit for a header
HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9.-]+))(?::\d+)?")
PUBLIC = re.compile(r"/(|docs|health|openapi\.json|page/[\w.-]+)")  # none tells of the gallery
POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # so that a removed photo stays on no phone
]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_token(token: str) -> None:
    if not TOKEN.fullmatch(token):
        raise UsageError("a token is 16 to 256 ASCII letters, digits or signs, without spaces")


def token_in(path: Path) -> str:
    """The token in this file. If there is no file, it is made, for its owner's eyes alone."""
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "w") as file:
            file.write(f"{secrets.token_urlsafe(18)}\n")
            file.flush()
            os.fsync(descriptor)
    return path.read_text("utf-8-sig", errors="replace").strip()


class Guard:
    """ASGI middleware. It decides from the headers, before any of the body is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        headers, public = Headers(scope=scope), bool(PUBLIC.fullmatch(scope["path"]))
        if self.token is None:
            refusal = _from_elsewhere(headers, public)
        else:
            refusal = None if public else _without_token(headers, self.token)
        await (refusal or self.app)(scope, receive, send_guarded)


def _without_token(headers: Headers, token: str) -> Response | None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode()):
        return None
    error = "the token is wrong" if given else "send the header 'Authorization: Bearer TOKEN'"
    return JSONResponse({"error": error}, 401, {"WWW-Authenticate": "Bearer"})


def _from_elsewhere(headers: Headers, public: bool) -> Response | None:
    host = headers.get("host", "").lower()
    parts = HOST.fullmatch(host)
    # A site can point its own name at 127.0.0.1, and the browser then takes this for that site.
    own_name = parts is not None and is_loopback(parts["v6"] or parts["name"])
    if not own_name or "x-forwarded-for" in headers or "forwarded" in headers:
        error = "under another name than localhost, or through a proxy, `serve` needs a token"
        return JSONResponse({"error": error}, 403)
    origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
    own_site = site in ("same-origin", "none") and origin in (
        None, f"http://{host}", f"https://{host}",
    )  # fmt: skip
    if public or own_site:
        return None
    return JSONResponse({"error": "another site may not use this gallery"}, 403)
