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
from edge_reid.errors import UsageError

if TYPE_CHECKING:
    from edge_reid.study.folder import Figures

FOLDS = 5


def study(
    path: DatasetPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to work, and to resume.")],
    preset: Preset = "paper",
    folds: Annotated[
        int | None, typer.Option(help="By default 5, as the paper has for pallets; 6 for metal.")
    ] = None,
    first_folds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Test only the first N of the folds.")
    ] = None,
    members: Members = None,
    seed: Seed = 0,
    parts: Annotated[
        str | None, typer.Option(help="Of cnn's study: main, erasing, copies, sizes, resnet.")
    ] = None,
    net: CnnNet = None,
    size: CnnSize = None,
    epochs: CnnEpochs = None,
    batch: CnnBatch = None,
    copies: Annotated[
        int | None, typer.Option(min=2, max=32, help="Of each cnn net, to join; by default 9.")
    ] = None,
    deep_steps: DeepSteps = None,
    pattern: Pattern = None,
) -> None:
    """Run a paper's protocol, and draw its tables and figures. With cnn, the one on people."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.model.fusion import CONCAT
    from edge_reid.model.members import CNN, GLOBAL_MEMBERS

    dataset, names = read_dataset(path, pattern), member_names(members)
    with training_extra("A study"):
        from edge_reid.study import report
        from edge_reid.study import study as surfaces
        from edge_reid.study.cnn import design
        from edge_reid.study.cnn import report as cnn_report
        from edge_reid.study.cnn import study as cnn
        from edge_reid.study.folder import REPORT, RESULTS
        from edge_reid.train.cnn.recipes import Options
        from edge_reid.train.plan import make_plan

    options, failures = Options(net, size, epochs, batch), Failures()
    plan = make_plan(preset, names, CONCAT, seed, deep_steps, options, dataset, GLOBAL_MEMBERS)
    if plan.cnn is None:
        if parts is not None or copies is not None:
            raise UsageError(f"--parts and --copies are for a study of {CNN}: add --members {CNN}")
        count = FOLDS if folds is None else folds
        results = surfaces.run_study(dataset, plan, count, out, say, failures.add_once, first_folds)
        report.write_report(out / REPORT, results, str(path))
        _show_members(results)
    else:
        if len(plan.members) > 1 or folds is not None or first_folds is not None:
            raise UsageError(f"{CNN} is studied on one split, with no other members and no folds")
        wanted = member_names(parts) or design.PARTS
        rows = design.rows(plan.cnn, options, wanted, copies or design.PAPERS_COPIES)
        results = cnn.run_study(dataset, plan, rows, out, say, failures.add_once)
        cnn_report.write_report(out / REPORT, results, str(path))
        table([cnn_report.HEADINGS, *cnn_report.main_rows(results)])
    say(f"Wrote {out / REPORT} and {out / RESULTS}.")
    failures.finish()


def _show_members(results: "Figures") -> None:
    from edge_reid.study.findings import findings
    from edge_reid.study.report import SPACES, spread

    rows = [
        (name, *(spread(row[space]["rank1"]) for space in SPACES), spread(row["seconds"], 1))
        for name, row in (results["members"] | results["fusions"]).items()
    ]
    table([("Rank-1", *SPACES.values(), "seconds to train"), *rows])
    for found in findings(results):
        say(f"{found.claim}: {'yes' if found.holds else 'no'} ({found.evidence}).")
