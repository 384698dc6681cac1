from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import Json
from edge_reid.cli.output import emit, plain, say
from edge_reid.errors import ModelError


def doctor(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Where the gallery is to be.")
    ] = Path(),
    compile_kernels: Annotated[
        bool, typer.Option("--compile", help="First compile the kernels, and try a match.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the board, runtimes, cameras, cache and disk, and say how to fix each problem."""
    from edge_reid.evaluate.boards import board_of
    from edge_reid.evaluate.machine import machine
    from edge_reid.station.doctor import libraries, system

    if compile_kernels:
        _compile()
    board, problems = board_of(machine()), 0
    for finding in chain(
        system.board_finding(machine(), board),
        system.health(),
        libraries.numba(),
        libraries.onnx(board),
        libraries.tflite(board),
        libraries.opencv(),
        libraries.gstreamer(board),
        libraries.pi_camera(board),
        system.video_devices(),
        system.kernels(),
        system.disk(folder.resolve()),
    ):
        problems += finding.problem
        if as_json:
            emit(True, asdict(finding))
            continue
        mark = "PROBLEM" if finding.problem else "note" if finding.fix else "ok"
        print(f"{mark:8} {finding.topic:12} {plain(finding.found)}", flush=True)
        if finding.fix:
            print(f"{'':21} Fix: {plain(finding.fix)}", flush=True)
    say(f"Problems: {problems or 'none'}.")
    if problems:
        raise typer.Exit(1)


def _compile() -> None:
    say("Compiling the kernels for this machine, which on a board takes some minutes.")
    try:
        from edge_reid.model.file import load_model
        from edge_reid.station.warmup import warm_up

        right = warm_up(load_model())
    except ImportError as error:
        raise ModelError(f"{error}: `edge-reid doctor` without --compile says more") from error
    if not right:
        raise ModelError("simulated blocks get wrong answers here, so do not rely on this machine")
