"""Run a study in a folder of its own, or take it up where it stopped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from edge_reid.data.reading import Unreadable
from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import UsageError
from edge_reid.evaluate.seen import report_copies
from edge_reid.model.members import LOCAL
from edge_reid.progress import progress
from edge_reid.study.analyses import BASELINE, analyse, example
from edge_reid.study.ensembles import Bench
from edge_reid.study.folder import RESULTS, Figures, claim, digests_of, read_json, write_json
from edge_reid.study.folds import Fold, make_folds
from edge_reid.study.trainings import Trainings, resized
from edge_reid.train.plan import Plan

PAPER = "heterogeneous"

Say = Callable[[str], None]


def run_study(
    dataset: Dataset,
    plan: Plan,
    count: int,
    folder: Path,
    say: Say,
    unreadable: Unreadable,
    first: int | None = None,
) -> Figures:
    """Write the results of `count` folds, or of their `first` few, and return them.

    A data set's own split is ignored.
    """
    if any(member.name == LOCAL for member in plan.members):
        raise UsageError(f"a study is of the paper's members: measure {LOCAL} with `evaluate`")
    pooled = (dataset.train, dataset.gallery, dataset.query, dataset.unsplit)
    samples = list({sample.path: sample for part in pooled for sample in part}.values())
    make_folds(samples, count, plan.seed)  # what it refuses is refused before any photo is read
    digests = digests_of(samples, unreadable)
    samples = list(digests)
    folds = make_folds(samples, count, plan.seed)[:first]
    tested = range(len(folds))
    settings = claim(folder, digests, paper=PAPER, preset=plan.preset, folds=count, seed=plan.seed)
    copies = _copies(samples, list(digests.values()), folds)
    report_copies(copies, say)

    trainings, names = Trainings(folder, samples, folds, plan), [m.name for m in plan.members]
    if BASELINE in names and trainings.load(tested[-1], BASELINE) is None:
        plan.download()
    say(f"Studying {plan.describe()}")
    for member in plan.members:
        trainings.complete(member, say)
    kept = {name: [trainings.get(at, name).seconds for at in tested] for name in names}
    order = sorted(set(names) - {BASELINE}, key=lambda name: sum(kept[name]))
    each = [_fold_results(trainings, plan, at, order) for at in progress(tested, "analysing")]
    results = settings | {
        "tested_folds": len(folds),
        "deep_steps": plan.deep_steps,
        "identities": len({sample.identity for sample in samples}),
        "photos": len(samples),
        "devices": sorted({device for fold in each for device in fold["devices"]}),
        "copies": [str(path) for path in copies],
        "example": each[0]["example"],
        **_over_folds([fold["figures"] for fold in each]),
    }
    write_json(folder / RESULTS, results)
    return results


def _fold_results(trainings: Trainings, plan: Plan, at: int, order: Sequence[str]) -> Figures:
    names = [member.name for member in plan.members]
    every = {*names, *(name for member in plan.members for name in resized(member).values())}
    kept = {name: trainings.get(at, name) for name in every}
    outputs = {name: training.outputs for name, training in kept.items()}
    bench = Bench(trainings.samples, trainings.labels, trainings.folds[at], outputs)
    # A member that is added or trained again changes the stamp.
    stamp = [*order, *(f"{name} {kept[name].seconds}" for name in sorted(kept))]
    saved = read_json(path := trainings.path(at, "figures.json"))
    if saved.get("stamp") != stamp:
        saved = {"stamp": stamp, "figures": analyse(bench, plan.members, kept, order, plan.seed)}
        write_json(path, saved)

    def shown(number: int) -> dict[str, str]:
        sample = trainings.samples[number]
        return {"image": str(sample.path), "identity": sample.identity}

    query, matches = example(bench, names)
    found = {name: list(map(shown, numbers)) for name, numbers in matches.items()}
    return saved | {
        "example": {"query": shown(query), "matches": found},
        "devices": [training.device for training in kept.values()],
    }


def _over_folds(each: Sequence[Any]) -> Figures:
    """Trees of one shape -> that shape, with each number's mean, deviation and values."""
    if isinstance(each[0], dict):
        return {key: _over_folds([fold[key] for fold in each]) for key in each[0]}
    return {"mean": fmean(each), "std": pstdev(each), "folds": list(each)}


def _copies(
    samples: Sequence[Sample], digests: Sequence[bytes], folds: Sequence[Fold]
) -> list[Path]:
    copies = []
    for fold in folds:
        enrolled = {digests[number] for number in fold.gallery}
        copies += [samples[number].path for number in fold.queries if digests[number] in enrolled]
    return copies
