from dataclasses import asdict
from typing import Annotated

import typer

from edge_reid.cli.options import DatasetPath, Json, ModelName
from edge_reid.cli.output import Failures, emit, say, table
from edge_reid.errors import DatasetError

LABELS = {"rank1": "Rank-1", "rank5": "Rank-5", "rank10": "Rank-10", "map": "mAP", "minp": "mINP"}


def evaluate(
    path: DatasetPath,
    model_name: ModelName = None,
    shots: Annotated[
        int | None, typer.Option(min=1, help="Enrol the first N photos of each identity.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's accuracy on a data set."""
    from edge_reid.data.layouts import read_dataset
    from edge_reid.evaluate.protocol import make_trial, tested_photos
    from edge_reid.evaluate.scoring import score
    from edge_reid.evaluate.seen import seen_identities
    from edge_reid.model.file import load_model

    dataset, model = read_dataset(path), load_model(model_name)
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
    scores = asdict(score(model.encoder, model.manifest.threshold, trial, failures.add_once))
    if as_json:
        emit(True, scores)
    else:
        named = ((LABELS.get(key, key.replace("_", " ")), value) for key, value in scores.items())
        table([(label, value) for label, value in named if value is not None], decimals=4)
    failures.finish()
