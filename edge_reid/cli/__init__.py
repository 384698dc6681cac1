"""The command line. Each command imports its machinery when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from edge_reid.cli import (
    demo,
    doctor,
    enroll,
    evaluate,
    export,
    gallery,
    match,
    profile,
    serve,
    sightings,
    simulate,
    study,
    sync,
    train,
    watch,
)
from edge_reid.cli.output import say
from edge_reid.errors import EdgeReidError, UsageError

INTERRUPTED = 130  # the status that shells give a Ctrl-C
# These spread photos over the cores, so the libraries' own pools of threads would only spin.
PHOTO_BY_PHOTO = {"enroll", "match", "watch", "serve", "sync", "evaluate", "profile", "gallery"}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    enroll.enroll,
    match.match,
    watch.watch,
    sightings.sightings,
    serve.serve,
    sync.sync,
    doctor.doctor,
    evaluate.evaluate,
    profile.profile,
    train.train,
    export.export,
    study.study,
    simulate.simulate,
):
    app.command()(command)
app.add_typer(gallery.app, name="gallery")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"edge-reid {metadata.version('edge-reid')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Recognise individual objects from one photograph."""
    if context.invoked_subcommand in PHOTO_BY_PHOTO:
        for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(variable, "1")


def main() -> None:
    # Collecting numba's objects on the way out would take longer than the match.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):  # a name that the terminal cannot show is no error
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="edge-reid")
    except EdgeReidError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        say(f"Error: {where}{error.strerror or error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except SystemError as error:  # how a Ctrl-C comes out of a numba kernel
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if not isinstance(cause, KeyboardInterrupt):
            raise
        sys.exit(INTERRUPTED)
