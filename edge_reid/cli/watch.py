import os
import re
import signal
import socket
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_reid.cli.options import GalleryPath, Json
from edge_reid.cli.output import Failures, emit, say
from edge_reid.cli.sync import SyncUrl, syncing
from edge_reid.errors import DatasetError, UsageError
from edge_reid.names import clean_name, name_fault

if TYPE_CHECKING:
    from edge_reid.station.watch.frames import Source
    from edge_reid.station.watch.region import Region

SOURCES = (
    "A USB camera (0, /dev/video0), picamera, rtsp://..., a GStreamer pipeline, a video file, "
    "or a folder into which photos arrive."
)


def watch(
    path: GalleryPath,
    text: Annotated[str, typer.Argument(metavar="SOURCE", envvar="EDGE_REID_SOURCE", help=SOURCES)],
    roi: Annotated[
        str | None,
        typer.Option(metavar="X,Y,W,H", help="The pixels that one object fills; by default, all."),
    ] = None,
    setup: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jpg", help="Only save a frame, with the region and advice."),
    ] = None,
    size: Annotated[
        str, typer.Option(metavar="WxH", help="What to ask of a USB or Pi camera.")
    ] = "1280x720",
    gate_name: Annotated[
        str | None, typer.Option("--gate", help="This gate's name; by default, the machine's.")
    ] = None,
    auto_enroll: Annotated[
        bool, typer.Option("--auto-enroll", help="Enrol clear strangers under new names.")
    ] = False,
    webhook: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="EDGE_REID_WEBHOOK", help="Post each sighting here."),
    ] = None,
    keep_mb: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, help="The size cap of the sightings, 1000 until changed."),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="End with the stream, or with the folder's photos.")
    ] = False,
    sync: SyncUrl = None,
    as_json: Json = False,
) -> None:
    """Name each object that passes a camera, and keep the sighting."""
    from edge_reid.data.folders import is_folder
    from edge_reid.gallery.sightings import Receipt, Sightings
    from edge_reid.station.watch import folder, frames, running
    from edge_reid.station.watch.gate import Gate, GateGallery
    from edge_reid.station.watch.passes import Pass, PassFinder
    from edge_reid.station.watch.region import Region
    from edge_reid.station.watch.webhook import Receiver, Webhook

    if not text:
        raise UsageError("SOURCE is empty")
    region = None if roi is None else Region.parse(roi)
    source = Path(text) if is_folder(Path(text)) else frames.source_named(text, _size(size))
    if setup is not None:
        _set_up(setup, source, region, as_json)
        return
    name = clean_name(socket.gethostname() if gate_name is None else gate_name)
    if fault := name_fault(name):
        raise UsageError(f"the gate's name {fault}")
    receiver = Receiver(webhook, os.environ.get("EDGE_REID_WEBHOOK_TOKEN")) if webhook else None
    failures = Failures(as_json)

    with ExitStack() as stack:
        gallery = GateGallery(path, create=False)
        stack.enter_context(gallery)
        complete = stack.enter_context(syncing(gallery, sync))
        sightings = stack.enter_context(Sightings(path))
        if keep_mb is not None:
            sightings.limit(keep_mb * 1_000_000)
        gate = Gate(name, gallery, sightings, complete if auto_enroll else None)
        stop = stack.enter_context(running.stopping_on_signals())
        hook = receiver and stack.enter_context(Webhook(receiver, sightings, name, stop, say))

        def report(found: Pass, receipt: Receipt | None = None, **more: object) -> None:
            sighting = gate.report(found, receipt)
            if hook:
                hook.notify()
            shown = (sighting.time, sighting.name or sighting.status, f"{sighting.score:.3f}")
            emit(as_json, sighting.record() | more, *shown, *more.values())

        label = source if isinstance(source, Path) else source.name
        say(f"Watching {label} as the gate {name}, with {gallery.model.describe()}.")
        if isinstance(source, Path):
            for each in folder.arrivals(source, region, sightings, stop, failures.add, once):
                report(each.found, each.receipt, image=str(each.path))
        else:
            seen = frames.frames_of(source, stop, say, reconnect=not once)
            passes = running.passes_in(seen, PassFinder(region, gate.knows, say), source, stop, say)
            for found in stack.enter_context(closing(passes)):
                position = {} if found.seconds is None else {"seconds": round(found.seconds, 3)}
                report(found, None, **position)
    if stop.by == signal.SIGINT:
        raise KeyboardInterrupt
    if stop.by is None:
        failures.finish()


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch("([1-9][0-9]{1,3})[xX×]([1-9][0-9]{1,3})", text.strip())
    if found is None:
        raise UsageError(f"--size is WxH in pixels, such as 1920x1080, not {text[:60]!r}")
    return int(found[1]), int(found[2])


def _set_up(out: Path, source: "Source | Path", region: "Region | None", as_json: bool) -> None:
    from edge_reid import images
    from edge_reid.data.folders import find_photos
    from edge_reid.station.watch import aiming, frames

    aiming.check_name(out)
    if not isinstance(source, Path):
        with closing(frames.frames_of(source, threading.Event(), say, reconnect=False)) as seen:
            frame = aiming.most_detailed(seen, region)
    elif source.resolve() in out.resolve().parents:
        raise UsageError(f"save the picture outside {source}, where it would count as an object")
    elif photos := find_photos([source]):
        frame = images.load_whole(max(photos, key=os.path.getmtime))
    else:
        raise DatasetError(f"no photos in {source} yet")
    record = aiming.save_advice(out, frame, region)
    if as_json:
        emit(True, record)
    else:
        print(record["summary"], *record["advice"], sep="\n")
    say(f"Saved {out}.")
