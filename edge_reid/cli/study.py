from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import (
    DatasetPath,
    DeepSteps,
    Members,
    Pattern,
    Preset,
    Seed,
    member_names,
)
from edge_reid.cli.output import Failures, say, table, training_extra


def study(
    path: DatasetPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to work, and to resume.")],
    preset: Preset = "paper",
    folds: Annotated[int, typer.Option(help="The paper has 5 for pallets, 6 for metal.")] = 5,
    first_folds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Test only the first N of the folds.")
    ] = None,
    members: Members = None,
    seed: Seed = 0,
    deep_steps: DeepSteps = None,
    pattern: Pattern = None,
) -> None:
    """Cross-validate the paper's members and fusions, and draw its tables and figures."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.model.fusion import CONCAT
    from edge_reid.model.members import GLOBAL_MEMBERS

    dataset, names = read_dataset(path, pattern), member_names(members)
    with training_extra("A study"):
        from edge_reid.study.findings import findings
        from edge_reid.study.report import SPACES, spread, write_report
        from edge_reid.study.study import REPORT, RESULTS, run_study
        from edge_reid.train.plan import make_plan

    plan = make_plan(preset, GLOBAL_MEMBERS if names is None else names, CONCAT, seed, deep_steps)
    failures = Failures()
    results = run_study(dataset, plan, folds, out, say, failures.add_once, first_folds)
    write_report(out / REPORT, results, str(path))
    rows = [
        (name, *(spread(row[space]["rank1"]) for space in SPACES), spread(row["seconds"], 1))
        for name, row in (results["members"] | results["fusions"]).items()
    ]
    table([("Rank-1", *SPACES.values(), "seconds to train"), *rows])
    for found in findings(results):
        say(f"{found.claim}: {'yes' if found.holds else 'no'} ({found.evidence}).")
    say(f"Wrote {out / REPORT} and {out / RESULTS}.")
    failures.finish()
