"""Posts a gate's sightings in order, at least once each. The sightings file is the queue."""

import base64
import json
import re
import threading
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

from edge_reid.errors import GalleryError, UsageError
from edge_reid.gallery.sightings import Sighting, Sightings
from edge_reid.station.watch.frames import public_part

# Seconds.
TIMEOUT = 10
POLL = 1.0  # for what a person has assigned in another process
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
# Conflict and Unprocessable speak of one event. To retry it would hold up all later ones for ever.
REFUSED_FOR_GOOD = (409, 422)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one as a GET, without the event, and take the token along."""

    def redirect_request(self, *request: object, **named: object) -> None:
        return None


class Receiver:
    def __init__(self, address: str, token: str | None = None) -> None:
        try:
            parts = urlsplit(address)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not re.fullmatch("[!-~]+", address + (token or "")):
            raise UsageError(
                "--webhook is an http:// or https:// address; it and its token are ASCII, "
                "without spaces"
            )
        self.name = public_part(address)
        self._address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "edge-reid"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        elif parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def post(self, sighting: Sighting) -> None:
        headers = self._headers | {"Idempotency-Key": f"{sighting.id.hex()}-{sighting.revision}"}
        body = json.dumps(sighting.record()).encode()
        request = urllib.request.Request(self._address, body, headers)
        self._opener.open(request, timeout=TIMEOUT).close()


class Webhook:
    """Within `with`, a thread delivers. On leaving, it goes on until done, stopped or refused."""

    def __init__(
        self,
        receiver: Receiver,
        sightings: Sightings,
        gate: str,
        stop: threading.Event,
        say: Callable[[str], None],
    ) -> None:
        self._receiver, self._sightings, self._gate = receiver, sightings, gate
        self._stop, self._say = stop, say
        self._cursor = f"webhook {gate}"  # not by address: a corrected one gets the backlog
        self._news, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        if sightings.cursor(self._cursor) is None:
            sightings.set_cursor(self._cursor, sightings.revision)

    def __enter__(self) -> "Webhook":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._leaving.set()
        self._news.set()
        self._thread.join()

    def notify(self) -> None:
        self._news.set()

    def _run(self) -> None:
        wait, last = 0.0, False
        while not last:
            self._news.clear()
            last = self._leaving.is_set()
            fault = self._deliver()
            if fault and (last or not wait):
                later = "at the next start" if last else "until it takes them"
                self._say(f"{self._receiver.name}: {fault}. Sightings are sent again {later}.")
            elif wait and not fault and not self._stop.is_set():
                self._say(f"{self._receiver.name} takes sightings again.")
            wait = min(max(2 * wait, FIRST_WAIT), LONGEST_WAIT) if fault else 0.0
            if fault:
                self._leaving.wait(wait)
            elif not self._leaving.is_set():
                self._news.wait(POLL)

    def _deliver(self) -> str | None:
        """Send all that is due, or say why not."""
        try:
            while due := self._sightings.after(self._sightings.cursor(self._cursor) or 0):
                for sighting in due:
                    if self._stop.is_set():
                        return None
                    if sighting.gate == self._gate:
                        self._send(sighting)
                    if sighting.gate == self._gate or sighting is due[-1]:
                        self._sightings.set_cursor(self._cursor, sighting.revision)
        except HTTPError as error:
            return f"HTTP status {error.code}"
        except (OSError, GalleryError) as error:
            return str(getattr(error, "reason", error))
        except (HTTPException, ValueError) as error:  # whose text may quote the address
            return type(error).__name__
        return None

    def _send(self, sighting: Sighting) -> None:
        try:
            self._receiver.post(sighting)
        except HTTPError as error:
            error.close()
            if error.code not in REFUSED_FOR_GOOD:
                raise
            self._say(f"{self._receiver.name} refused event {sighting.id.hex()} ({error.code}).")
