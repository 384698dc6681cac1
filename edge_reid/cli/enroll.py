from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import GalleryPath, Json, ModelName, Pattern, Threads
from edge_reid.cli.output import Failures, emit, say


def enroll(
    path: GalleryPath,
    photos: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH", readable=False, help="Photos, a folder of folders, or a CSV."
        ),
    ],
    model: ModelName = None,
    name: Annotated[str | None, typer.Option("--id", help="One name for all the photos.")] = None,
    id_from: Annotated[
        str | None, typer.Option(metavar="file|folder", help="Name each photo after this.")
    ] = None,
    pattern: Pattern = None,
    force: Annotated[
        bool, typer.Option("--force", help="Enrol photos that contradict the gallery.")
    ] = False,
    any_rotation: Annotated[
        bool, typer.Option("--any-rotation", help="Set the gallery to match at any angle.")
    ] = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Add photos to a gallery, making it if need be."""
    from edge_reid import Gallery
    from edge_reid.data.photos import apart_where_names_recur, named_photos

    failures, added = Failures(as_json), 0
    failed = failures.add if len(photos) > 1 else None
    samples = named_photos(photos, name, id_from, failed, pattern)
    if not samples:
        failures.finish()
    with Gallery(path, model) as gallery:
        say(f"Enrolling with {gallery.model.describe()}.")  # refuses damage before any change
        if any_rotation:
            gallery.any_rotation = True
        results = (
            result
            for run in (apart_where_names_recur(samples) if id_from else [samples])
            for result in gallery.enroll_many(
                ((sample.identity, sample.path) for sample in run), force=force, threads=threads
            )
        )
        for sample, result in zip(samples, results, strict=True):
            if result.error is not None:
                failures.add(sample.path, result.error)
                continue
            added += result.added
            record = {"image": str(sample.path), "identity": result.identity, "added": result.added}
            emit(
                as_json,
                record,
                sample.path,
                result.identity,
                *([] if result.added else ["already enrolled"]),
            )
    say(f"Added {added} of {len(samples)} photos to {path}.")
    failures.finish()
