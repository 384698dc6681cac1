from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_reid.cli.options import GalleryPath, Json, Threads
from edge_reid.cli.output import Failures, emit, say
from edge_reid.errors import DatasetError, PhotoError

if TYPE_CHECKING:
    from edge_reid import Match


def match(
    path: GalleryPath,
    photos: Annotated[
        list[Path], typer.Argument(metavar="PATH", readable=False, help="Photos and folders.")
    ],
    top: Annotated[
        int | None, typer.Option(help="Candidates to list; 5 in JSON by default.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The score that earns a name, instead of the model's.")
    ] = None,
    explain: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the evidence for each answer here.")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Name the object in each photo, or answer unknown."""
    from edge_reid import Gallery
    from edge_reid.data.folders import find_photos
    from edge_reid.gallery.pictures import picture_names, save_picture
    from edge_reid.parallel import in_order
    from edge_reid.search.matcher import DEFAULT_TOP

    with Gallery(path, create=False) as gallery:
        files = find_photos(photos)
        if not files:
            raise DatasetError(f"no photos in {', '.join(map(str, photos))}")
        model = gallery.model
        say(f"Matching with {model.describe()}.")
        names = picture_names(files) if explain else {}
        wanted = DEFAULT_TOP if top is None else top

        def answer(file: Path) -> "Match | PhotoError":
            try:
                if explain is None:
                    return gallery.match(file, wanted, threshold)
                found, picture = gallery.explain(file, wanted, threshold)
            except PhotoError as error:
                return error
            save_picture(explain / names[file], picture)
            return found

        failures, answers = Failures(as_json), in_order(answer, files, threads or model.threads)
        for file, found in zip(files, answers, strict=True):
            if isinstance(found, PhotoError):
                failures.add(file, found)
            else:
                show(file, found, as_json, listed=top is not None)
    failures.finish()


def show(file: Path, found: "Match", as_json: bool, listed: bool) -> None:
    candidates = [{"identity": c.identity, "score": round(c.score, 4)} for c in found.candidates]
    record = {
        "image": str(file),
        "identity": found.identity,
        "score": round(found.score, 4),
        "candidates": candidates,
        "ms": round(found.ms, 3),
    }
    columns = [file, "unknown" if found.identity is None else found.identity, f"{found.score:.3f}"]
    shown = [c for c in found.candidates if listed or (found.identity is None and c.score > 0)]
    emit(as_json, record, *columns, *(f"{c.identity} ({c.score:.3f})" for c in shown))
