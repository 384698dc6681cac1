import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_reid.cli.options import (
    CnnBatch,
    CnnEpochs,
    CnnNet,
    CnnSize,
    DatasetPath,
    DeepSteps,
    Members,
    Pattern,
    Preset,
    Seed,
    member_names,
)
from edge_reid.cli.output import Failures, say, table, training_extra

if TYPE_CHECKING:
    from edge_reid.evaluate.scoring import Scores


def train(
    path: DatasetPath,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")] = Path("run"),
    preset: Preset = "default",
    members: Members = None,
    fusion: Annotated[
        str, typer.Option(help="concat, nn-triplet, weighted-triplet, weighted-accuracy or vote.")
    ] = "concat",
    seed: Seed = 0,
    net: CnnNet = None,
    size: CnnSize = None,
    epochs: CnnEpochs = None,
    batch: CnnBatch = None,
    copies: Annotated[
        int | None, typer.Option(min=1, max=32, help="Train so many cnn nets apart, and join them.")
    ] = None,
    deep_steps: DeepSteps = None,
    pattern: Pattern = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a finished run.")] = False,
) -> None:
    """Train a model on your own photos."""
    from edge_reid.data.layouts import read_dataset

    dataset = read_dataset(path, pattern)
    with training_extra("Training"):
        from edge_reid.evaluate.calibration import scarcity_note
        from edge_reid.train import ranks, training
        from edge_reid.train.checkpoints import Checkpoints
        from edge_reid.train.cnn.recipes import Options
        from edge_reid.train.plan import make_plan
        from edge_reid.train.run import check_destination, save_run

    options = Options(net, size, epochs, batch, copies)
    plan = make_plan(preset, member_names(members), fusion, seed, deep_steps, options, dataset)
    check_destination(out, force)
    checkpoints = Checkpoints(Path(f"{out.resolve()}.checkpoints"), say)
    failures = Failures()
    if ranks.is_first():
        say(f"Training {plan.describe()}")
    unreadable = failures.add_once if ranks.is_first() else lambda *_: None
    trained = training.train(dataset, replace(plan, checkpoints=checkpoints), unreadable)
    if trained is None:
        return
    save_run(out, trained.run, trained.held_out, force, fitting=trained.fitting)
    checkpoints.discard()
    kept, held = (
        len({s.identity for s in part}) for part in (trained.trained_on, trained.held_out)
    )
    threshold = trained.run.manifest.threshold.base
    say(f"Trained on {kept} identities, and set the threshold to {threshold:.3f} on {held} others.")
    if note := scarcity_note(trained.held_out):
        say(note)
    rows = training.accuracy_table(trained, seed)
    first = next(iter(rows.values()))
    say(f"On {first.queries} photos of {first.gallery} held-out identities, each enrolled once:")
    show_scores("member", rows)
    say(f"Wrote {out}. Next: edge-reid export {shlex.quote(str(out))} --target onnx")
    failures.finish()


def show_scores(title: str, rows: Mapping[str, "Scores"]) -> None:
    table([
        (title, "Rank-1", "Rank-5", "identified", "false match"),
        *((name, s.rank1, s.rank5, s.identified, s.false_match) for name, s in rows.items()),
    ])  # fmt: skip
