from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import DatasetPath, Json, ModelName, Pattern, Shots
from edge_reid.cli.output import Failures, emit, say, table


def evaluate(
    path: DatasetPath,
    model_name: ModelName = None,
    shots: Shots = None,
    pattern: Pattern = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write charts and mistakes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's accuracy on a data set."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.evaluate.page import check_report_path
    from edge_reid.evaluate.report import write_report
    from edge_reid.evaluate.scoring import examine
    from edge_reid.evaluate.seen import report_copies, unseen_trial
    from edge_reid.model.file import load_model

    check_report_path(report)
    dataset, model = read_dataset(path, pattern), load_model(model_name)
    say(f"Evaluating {model.describe()}.")
    trial = unseen_trial(dataset, model.seen, shots, say)
    failures = Failures()
    examination = examine(model.encoder, model.manifest.threshold, trial, failures.add_once)
    scores = examination.scores
    report_copies([each.query.path for each in examination.outcomes if each.copied], say)
    if as_json:
        emit(True, asdict(scores))
    else:
        table([(label, value) for _, label, value in scores.labelled()], decimals=4)
    if report is not None:
        write_report(report, examination, f"Of {model.describe()}, on {path}.")
        say(f"Wrote {report}.")
    failures.finish()
