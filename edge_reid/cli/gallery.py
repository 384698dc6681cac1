"""Housekeeping. Most of it needs no model, and opens only the store."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import GalleryPath, Json, ModelName
from edge_reid.cli.output import Failures, emit, plain, say
from edge_reid.errors import UsageError
from edge_reid.gallery import conflicts
from edge_reid.gallery.store import Store

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]

app = typer.Typer(no_args_is_help=True, help="Look after a gallery.")


@app.command()
def info(path: GalleryPath, as_json: Json = False) -> None:
    """Show how much a gallery holds, and its model."""
    from edge_reid.gallery.mirror import current_model

    with closing(Store(path)) as store, store.database.snapshot():
        (identities, photos), any_rotation = store.counts(), store.settings()[1]
        manifest = current_model(store).manifest
    record = {
        "identities": identities,
        "photos": photos,
        "bytes": path.stat().st_size,
        "model": manifest.describe(),
        "threshold": round(manifest.threshold.at(photos), 4),
        "any_rotation": any_rotation,
    }
    if as_json:
        emit(True, record)
    else:
        for key, value in record.items():
            print(f"{key.replace('_', ' '):<13}{plain(value)}")


@app.command("list")
def list_identities(path: GalleryPath, as_json: Json = False) -> None:
    """List the identities, each with its number of photos."""
    with closing(Store(path)) as store:
        for name, photos in store.identities():
            emit(as_json, {"identity": name, "photos": photos}, name, photos)


@app.command()
def remove(
    path: GalleryPath,
    names: Annotated[list[str], typer.Argument(metavar="NAME")],
    yes: Yes = False,
) -> None:
    """Erase identities and their photos."""
    from edge_reid import Gallery

    with closing(Store(path)) as store:
        count = len({store.existing(name) for name in names})
    if not yes:
        typer.confirm(
            plain(f"Erase {', '.join(names)} from {path} for good?"), abort=True, err=True
        )
    with Gallery(path, create=False) as gallery:
        gallery.remove(*names)
    say(f"Removed {count} {'identity' if count == 1 else 'identities'} from {path}.")


@app.command()
def rename(path: GalleryPath, old: str, new: str) -> None:
    """Give an identity another name."""
    with closing(Store(path)) as store:
        store.rename(old, new)
    say(f"Renamed {old} to {new}.")


@app.command()
def merge(
    path: GalleryPath,
    name: str,
    into: Annotated[str, typer.Argument(help="The identity whose name is kept.")],
    yes: Yes = False,
) -> None:
    """Join two identities that are one object."""
    from edge_reid import Gallery

    with closing(Store(path)) as store:
        store.pair(name, into)
    if not yes:
        typer.confirm(plain(f"Make {name} part of {into} for good?"), abort=True, err=True)
    with Gallery(path, create=False) as gallery:
        gallery.merge(name, into)
    say(f"Merged {name} into {into}.")


@app.command("conflicts")
def list_conflicts(path: GalleryPath, as_json: Json = False) -> None:
    """List what gates did while apart that a person must settle."""
    with closing(Store(path)) as store:
        for conflict in conflicts.standing(store):
            emit(as_json, vars(conflict), conflict.advice(path))


@app.command()
def check(path: GalleryPath) -> None:
    """Read the whole gallery, and report any damage."""
    from edge_reid.gallery import upkeep

    with closing(Store(path)) as store:
        problems, (identities, photos) = upkeep.check(store), store.counts()
    for problem in problems:
        print(plain(problem))
    if problems:
        raise typer.Exit(1)
    print(f"ok: {identities} identities, {photos} photos")


@app.command()
def backup(
    path: GalleryPath,
    destination: Path,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Copy a gallery, even one that is in use."""
    with closing(Store(path)) as store:
        store.backup(destination, force)
    say(f"Copied {path} to {destination}.")


@app.command("export")
def export_photos(
    path: GalleryPath, folder: Annotated[Path, typer.Argument(help="A new folder.")]
) -> None:
    """Write the stored photos as JPEG files, and their names as a CSV that `enroll` reads."""
    from edge_reid.data.unpacking import TABLE, unpack

    failures = Failures()
    with closing(Store(path)) as store:
        if folder.exists():
            raise UsageError(f"{folder} exists: name a new folder")
        count = unpack(store, folder, partial(failures.add, path))
    say(f"Wrote {count} photos, which {folder / TABLE} lists.")
    failures.finish()


@app.command()
def rebuild(path: GalleryPath, model: ModelName = None) -> None:
    """Encode the stored photos anew. With --model, switch to that model."""
    from edge_reid import Gallery

    with Gallery(path, create=False) as gallery:
        gallery.rebuild(model)
        say(f"Rebuilt with {gallery.model.describe()}.")


@app.command("set")
def change_settings(
    path: GalleryPath,
    any_rotation: Annotated[
        bool, typer.Option("--any-rotation/--upright", help="Whether objects may lie at any angle.")
    ],
) -> None:
    """Change how a gallery matches."""
    with closing(Store(path)) as store:
        store.set_any_rotation(any_rotation)
    say(f"{path} now matches objects {'at any angle' if any_rotation else 'that are upright'}.")
