from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import Json, Pattern, Shots
from edge_reid.cli.output import Failures, emit, say, table

SIMULATED_GALLERY = 1000
LARGEST_GALLERY = 1_000_000


def profile(
    path: Annotated[
        Path | None, typer.Argument(metavar="[DATASET]", help="Photos to time, and to score.")
    ] = None,
    model_names: Annotated[
        list[str] | None, typer.Option("--model", help="A .reid file; repeat it to compare.")
    ] = None,
    budget_ms: Annotated[
        float | None, typer.Option(min=0, help="Choose the best subset whose p95 is within this.")
    ] = None,
    gallery_size: Annotated[
        int | None,
        typer.Option(
            min=1, max=LARGEST_GALLERY, help="Photos; by default the data set's, or 1,000."
        ),
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Photos matched at once.")] = 1,
    shots: Shots = None,
    pattern: Pattern = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also draw the Pareto front.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time every subset of a model's members on this machine, and weigh it against accuracy."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.evaluate.machine import machine
    from edge_reid.evaluate.page import check_report_path
    from edge_reid.evaluate.profile.advice import export_command
    from edge_reid.evaluate.profile.report import KEY, rows, write_report
    from edge_reid.evaluate.profile.subsets import best_within, measure, simulated_trial, with_front
    from edge_reid.evaluate.seen import unseen_trial
    from edge_reid.model.file import load_model

    check_report_path(report)
    models = {name: load_model(name) for name in model_names or ["builtin"]}
    seen = frozenset().union(*(model.seen for model in models.values()))
    given = None if path is None else unseen_trial(read_dataset(path, pattern), seen, shots, say)
    size = gallery_size or (len(given.gallery) if given else SIMULATED_GALLERY)
    notes = [
        f"Profiling {' and '.join(model.describe() for model in models.values())}, on {machine()}.",
        f"A gallery of {size:,} photos, {threads} matched at a time, and one in five a stranger; "
        + (f"from {path}." if given else "simulated. Give a data set to measure accuracy too."),
    ]
    for note in notes:
        say(note)
    failures = Failures()
    with nullcontext(given) if given else simulated_trial() as trial:
        subsets = with_front([
            subset
            for name, model in models.items()
            for subset in measure(
                name, model, trial, bool(given), size, threads, failures.add_once, say
            )
        ])  # fmt: skip

    record = {"machine": machine(), "gallery": size, "threads": threads}
    command = None
    if budget_ms is not None:
        if best := best_within(subsets, budget_ms):
            command = export_command(best, models[best.model].manifest, budget_ms)
            verdict = f"The best subset within {budget_ms:g} ms takes {best.p95_ms:.2f} ms at p95:"
        else:
            fastest = min(subset.p95_ms for subset in subsets)
            verdict = f"No subset fits {budget_ms:g} ms: the fastest takes {fastest:.2f} ms at p95."
        notes += [verdict, command] if command else [verdict]
        record["budget"] = {"ms": budget_ms, "members": best and best.members, "command": command}
    if as_json:
        emit(True, record | {"subsets": list(map(asdict, subsets))})
    else:
        table(rows(subsets))
        say(KEY)
    for note in notes[2:]:
        (say if as_json else print)(note)
    if report is not None:
        write_report(report, subsets, notes)
        say(f"Wrote {report}.")
    failures.finish()
