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
    photos = tested_photos(dataset)
    if seen := seen_identities(photos, model.seen):
        remaining = len({sample.identity for sample in photos} - seen)
        if not remaining:
            raise DatasetError(
                f"the model was trained or calibrated on all {len(seen)} identities in {path}, "
                "so none remain: evaluate on other objects"
            )
        say(f"Left out {len(seen)} identities that the model was trained or calibrated on; {remaining} remain.")
    trial = make_trial(dataset, shots, keep=lambda sample: sample.identity not in seen)
    failures = Failures()
    scores = asdict(score(model.encoder, model.manifest.threshold, trial, failures.add_once))
    if as_json:
        emit(True, scores)
    else:
        table([
            (LABELS.get(key, key.replace("_", " ")), f"{value:.4f}" if isinstance(value, float) else value)
            for key, value in scores.items()
            if value is not None
        ])  # fmt: skip
    failures.finish()
