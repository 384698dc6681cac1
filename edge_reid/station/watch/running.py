"""The loop of `watch`. Passes are found in one thread and matched in another, so that a slow
match, a slow disk or an enrolment never hides the next object."""

import queue
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager

from edge_reid.station.watch.frames import Frame, Source
from edge_reid.station.watch.passes import Pass, PassFinder

# Passes that wait to be matched. A recording can wait instead; a camera cannot.
LIVE_BACKLOG, RECORDED_BACKLOG = 24, 1


class Stop(threading.Event):
    by: int | None = None  # the signal


@contextmanager
def stopping_on_signals() -> Iterator[Stop]:
    """The first SIGTERM or Ctrl-C lets what has passed be stored. A second ends the process."""
    stop, numbers = Stop(), (signal.SIGINT, signal.SIGTERM)

    def handle(number: int, _: object) -> None:
        stop.by = number
        signal.signal(number, signal.SIG_DFL)
        # From another thread, since this one may hold the event's lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def passes_in(
    frames: Generator[Frame, None, None],
    finder: PassFinder,
    source: Source,
    stop: threading.Event,
    say: Callable[[str], None],
) -> Generator[Pass, None, None]:
    """Every pass, in order. The frames must end once `stop` is set."""
    found: queue.Queue[Pass | Exception | None]
    found = queue.Queue(LIVE_BACKLOG if source.live else RECORDED_BACKLOG)

    def find() -> None:
        end = None
        try:
            with closing(frames):
                for frame in frames:
                    for each in finder.feed(frame):
                        if source.live and found.full():
                            say("Objects pass faster than they are matched: some will be missed.")
                        found.put(each)
        except Exception as error:  # raised again below
            end = error
        try:
            for each in finder.finish():
                found.put(each)
        finally:
            found.put(end)

    threading.Thread(target=find, daemon=True).start()
    item = found.get()
    try:
        while isinstance(item, Pass):
            yield item
            item = found.get()
    finally:
        while isinstance(item, Pass):  # the caller has failed: let the camera close
            stop.set()
            item = found.get()
    if item is not None:
        raise item
