"""What SOURCE names, and its frames: every one of a recording, and the newest of a live camera."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import numpy as np

from edge_reid.data.folders import PHOTO_SUFFIXES
from edge_reid.errors import UsageError
from edge_reid.station.watch import cameras
from edge_reid.station.watch.cameras import SourceError, Stream

FIRST_WAIT, LONGEST_WAIT = 0.5, 5.0  # seconds before reconnecting; objects pass unseen meanwhile
BACKLOG = 4  # frames: a network delivers a few at once, and none of those is stale yet
GLANCE = 0.2  # seconds between looks at whether to stop


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # BGR
    clock: float  # seconds, which never go back
    time: datetime
    seconds: float | None = None  # how far into a recording


@dataclass(frozen=True)
class Source:
    name: str  # fit for a log: it holds no password
    open: Callable[[], Stream]
    live: bool = True


def public_part(address: str) -> str:
    """The scheme and the host. Cameras take passwords in paths and queries too."""
    scheme, _, rest = address.partition("://")
    authority, *tail = re.split("[/?#]", rest, maxsplit=1)
    host = authority.rpartition("@")[2]
    # An @ further on may end a password that holds a slash.
    plain = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?", host) and "@" not in "".join(tail)
    return f"{scheme}://{host if plain else '...'}"


def source_named(text: str, size: tuple[int, int] = cameras.SIZE) -> Source:
    cameras.silence_opencv()
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        if text.lower().endswith(PHOTO_SUFFIXES):
            raise UsageError(f"{text} is one photo: watch its folder, or use `edge-reid match`")
        return Source(text, partial(cameras.video, str(Path(text).absolute())), live=False)
    if re.fullmatch("[0-9]{1,3}", text):
        return Source(f"camera {text}", partial(cameras.usb, int(text), size))
    if text.startswith("/dev/"):
        return Source(text, partial(cameras.usb, text, size))
    if found := re.fullmatch("picamera2?(?::([0-9]))?", text):
        return Source("the Pi camera", partial(cameras.pi_camera, int(found[1] or 0), size))
    if found := re.match("(?i)(rtsps?|rtmps?|https?)(://.*)", text):
        address = found[1].lower() + found[2]
        return Source(public_part(address), partial(cameras.network, address))
    if re.match(r"\s*\w+(\s.*)?!", text, re.DOTALL):
        live = not re.match(r"\s*(multi)?filesrc\b", text)
        return Source("the GStreamer pipeline", partial(cameras.pipeline, text), live)
    shown = "SOURCE" if re.search("[@=:]", text) else text  # perhaps a mistyped address
    raise SourceError(
        f"{shown} is no video or folder, nor a camera such as 0, /dev/video0, picamera, "
        "rtsp://host/path or a GStreamer pipeline"
    )


def frames_of(
    source: Source, stop: threading.Event, say: Callable[[str], None], reconnect: bool = True
) -> Generator[Frame, None, None]:
    """Until the source ends or `stop` is set. One that never gives a frame is an error."""
    try:
        yield from _newest(source, stop, say, reconnect) if source.live else _every(source, stop)
    except SourceError as error:
        raise SourceError(f"cannot read {source.name}: {error}") from None


def _every(source: Source, stop: threading.Event) -> Generator[Frame, None, None]:
    pixels = None
    with closing(source.open()) as stream:
        for pixels, seconds in stream:
            if stop.is_set():
                return
            yield Frame(pixels, seconds, datetime.now(timezone.utc), seconds)
    if pixels is None:
        raise SourceError("it holds no frames")


def _newest(
    source: Source, stop: threading.Event, say: Callable[[str], None], reconnect: bool
) -> Generator[Frame, None, None]:
    reader = _Reader(source, say, reconnect)
    reader.start()
    try:
        while not stop.is_set():
            reader.arrived.wait(GLANCE)
            reader.arrived.clear()
            ended = not reader.is_alive()
            while reader.frames and not stop.is_set():
                yield reader.frames.popleft()
            if ended:
                break
        if reader.error:
            raise reader.error
    finally:
        reader.done.set()
        reader.join(cameras.PATIENCE + 1)  # to exit in the middle of OpenCV's call would abort


class _Reader(threading.Thread):
    """Empties the camera's buffers as fast as they fill, so that no frame waits in them."""

    def __init__(self, source: Source, say: Callable[[str], None], reconnect: bool) -> None:
        super().__init__(daemon=True)
        self.source, self.say, self.reconnect = source, say, reconnect
        self.frames: deque[Frame] = deque(maxlen=BACKLOG)
        self.arrived, self.done = threading.Event(), threading.Event()
        self.error: Exception | None = None
        self._worked = self._lost = False

    def run(self) -> None:
        wait = FIRST_WAIT
        try:
            while not self.done.is_set():
                try:
                    self._read()
                except SourceError:
                    if not (self._worked and self.reconnect):
                        raise
                if self.done.is_set() or not self.reconnect:
                    return
                if not self._lost:
                    self._lost, wait = True, FIRST_WAIT
                    self.say(f"Lost {self.source.name}; reconnecting.")
                self.done.wait(wait)
                wait = min(2 * wait, LONGEST_WAIT)
        except Exception as error:  # raised again by the thread that takes the frames
            self.error = error

    def _read(self) -> None:
        with closing(self.source.open()) as stream:
            for pixels, _ in stream:
                if self.done.is_set():
                    return
                if self._lost:
                    self.say(f"Reconnected to {self.source.name}.")
                self._worked, self._lost = True, False
                self.frames.append(Frame(pixels, time.monotonic(), datetime.now(timezone.utc)))
                self.arrived.set()
        if not self._worked:
            raise SourceError("it opens, but gives no frames")
