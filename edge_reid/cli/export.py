from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from edge_reid.cli.options import Members, member_names
from edge_reid.cli.output import say, table, training_extra
from edge_reid.cli.train import show_scores
from edge_reid.errors import UsageError


def export(
    run: Annotated[
        Path | None, typer.Argument(help="A run, or builtin. By default ./run, or else builtin.")
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="onnx|tflite", help="The runtime.")] = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar="fp32|fp16|int8", help="By default int8, where it is safe."),
    ] = None,
    members: Members = None,
    heads: Annotated[str | None, typer.Option(help="Of a cnn, such as 1,2,9-16.")] = None,
    fusion: Annotated[str | None, typer.Option(help="By default the run's.")] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="BOARD", help="Such as pi4: sets runtime, precision and threads."),
    ] = None,
    recipe_file: Annotated[
        Path | None, typer.Option("--recipe", metavar="FILE", help="Settings in TOML.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The model file to write.")] = Path("model.reid"),
) -> None:
    """Turn a run into a model file for the device, checked against the trained model."""
    with training_extra("Export"):
        from edge_reid.export.recipe import read_recipe

        recipe = read_recipe(
            recipe_file,
            target=target,
            precision=precision,
            fusion=fusion,
            heads=heads,
            device=device,
            members=member_names(members),
        )
        from edge_reid.evaluate.boards import check_memory, named_board
        from edge_reid.export import exporting
        from edge_reid.files import staged
        from edge_reid.train.run import BUILT_IN_RUN

    if out.is_dir() or (out.exists() and out.suffix != ".reid"):
        raise UsageError(f"{out} exists and is not a .reid file: choose another --out")
    if run is None:
        run = Path("run") if Path("run").exists() else BUILT_IN_RUN
    elif run == Path("builtin") and not run.exists():
        run = BUILT_IN_RUN
    source = "the built-in model's run" if run == BUILT_IN_RUN else f"the run {run}"
    say(f"Exporting {source} to {recipe.target}.")
    with TemporaryDirectory() as scratch:  # until it is known to fit the board
        result = exporting.export(run, recipe, Path(scratch, "model.reid"))
    model = result.model
    room = recipe.device and check_memory(model, named_board(recipe.device))
    with staged(out) as draft:
        draft.write_bytes(model.blob)
    model.origin = str(out)
    table([("net", "bit agreement"), *result.agreement.items()])
    print()
    before, after = result.comparison.trained, result.comparison.exported
    show_scores(f"{after.queries:,} queries", {"trained": before, "exported": after})
    if result.note:
        say(result.note)
    size, threshold = len(model.blob) // 1000, model.manifest.threshold.base
    say(f"Wrote {model.describe()}: {size:,} kB, threshold {threshold:.3f}.")
    if room:
        say(room)
