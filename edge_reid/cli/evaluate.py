from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.options import DatasetPath, Json, ModelName, Pattern
from edge_reid.cli.output import Failures, emit, say, table
from edge_reid.errors import DatasetError, UsageError

COPIES_NAMED = 5


def evaluate(
    path: DatasetPath,
    model_name: ModelName = None,
    shots: Annotated[
        int | None, typer.Option(min=1, help="Enrol the first N photos of each identity.")
    ] = None,
    pattern: Pattern = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write charts and mistakes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's accuracy on a data set."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.evaluate.protocol import make_trial, tested_photos
    from edge_reid.evaluate.report import write_report
    from edge_reid.evaluate.scoring import examine
    from edge_reid.evaluate.seen import seen_identities
    from edge_reid.model.file import load_model

    if report is not None and (report.is_dir() or report.suffix.lower() not in (".html", ".htm")):
        raise UsageError(f"--report takes a file name that ends in .html, not {report}")
    dataset, model = read_dataset(path, pattern), load_model(model_name)
    say(f"Evaluating {model.describe()}.")
    tested = {sample.identity for sample in tested_photos(dataset)}
    # An identity may have been trained on through other photos than those it is tested with.
    photos = (
        s for s in dict.fromkeys(tested_photos(dataset) + dataset.train) if s.identity in tested
    )
    if seen := seen_identities(photos, model.seen):
        remaining = len(tested - seen)
        if not remaining:
            raise DatasetError(
                f"the model was trained or calibrated on all {len(seen)} identities in {path}, "
                "so none remain: evaluate on other objects"
            )
        say(
            f"Left out {len(seen)} identities that the model was trained or calibrated on; "
            f"{remaining} remain."
        )
    trial = make_trial(dataset, shots, keep=lambda sample: sample.identity not in seen)
    failures = Failures()
    examination = examine(model.encoder, model.manifest.threshold, trial, failures.add_once)
    scores = examination.scores
    if scores.copies:
        say(f"{scores.copies} queries are copies of a gallery photo, which inflates accuracy:")
        for query in [o.query for o in examination.outcomes if o.copied][:COPIES_NAMED]:
            say(f"  {query.path}")
    if as_json:
        emit(True, asdict(scores))
    else:
        table([(label, value) for _, label, value in scores.labelled()], decimals=4)
    if report is not None:
        write_report(report, examination, f"Of {model.describe()}, on {path}.")
        say(f"Wrote {report}.")
    failures.finish()
