"""Train each of the paper's nets once, keep its outputs, and rank them."""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from edge_reid.data.reading import Unreadable
from edge_reid.data.samples import Dataset, Sample
from edge_reid.data.splits import split_identities
from edge_reid.errors import DatasetError
from edge_reid.evaluate.protocol import Trial, make_trial
from edge_reid.evaluate.seen import report_copies
from edge_reid.files import staged
from edge_reid.model.heads import cost
from edge_reid.model.members import CNN, Member
from edge_reid.study.cnn.design import COPIES, Row
from edge_reid.study.cnn.ranking import check, ranked
from edge_reid.study.folder import RESULTS, Figures, claim, digests_of, read_json, write_json
from edge_reid.study.trainings import device_name
from edge_reid.train import pretrained
from edge_reid.train.checkpoints import Checkpoints
from edge_reid.train.cnn import fitting
from edge_reid.train.cnn.backbones import BACKBONES
from edge_reid.train.cnn.nets import member_of, net_of
from edge_reid.train.loop import apply, device
from edge_reid.train.plan import Plan
from edge_reid.train.training import features_of

Say = Callable[[str], None]


def run_study(
    dataset: Dataset,
    plan: Plan,
    rows: Sequence[Row],
    folder: Path,
    say: Say,
    unreadable: Unreadable,
) -> Figures:
    """Write the results, and return them."""
    train, trial = _split(dataset, plan.seed)
    check(trial)
    digests = digests_of(list(dict.fromkeys(train + trial.queries + trial.gallery)), unreadable)
    train, gallery, queries = (
        tuple(filter(digests.__contains__, part)) for part in (train, trial.gallery, trial.queries)
    )
    check(trial := Trial(gallery, queries, frozenset()))
    settings = claim(folder, digests, paper=CNN, preset=plan.preset, seed=plan.seed)
    enrolled = {digests[sample]: sample for sample in gallery}
    # A copy from the query's own camera is ignored in scoring.
    copies = [q.path for q in queries if q.camera is None and enrolled.get(digests[q], q) != q]
    report_copies(copies, say)
    for row in rows:
        pretrained.weights(BACKBONES[row.recipe.architecture.backbone].WEIGHTS)

    nets = _Nets(folder, plan, train, trial, say)
    say(f"Studying {plan.describe()} There are {len(set(map(nets.stem, rows)))} nets to train.")
    results: Figures = settings | {
        "deep_steps": plan.deep_steps,
        "identities": len({sample.identity for sample in train}),
        "photos": len(train),
        "queries": len(queries),
        "gallery": len(gallery),
        "copied": [str(path) for path in copies],
    }
    for row in rows:
        figures = nets.figures(row)
        if row.part != COPIES:
            results.setdefault(row.part, {})[row.name] = figures
    for name in dict.fromkeys(row.name for row in rows if row.part == COPIES):
        own = [row for row in rows if (row.part, row.name) == (COPIES, name)]
        results.setdefault(COPIES, {})[name] = nets.joined(own)
    write_json(folder / RESULTS, results)
    return results


def _split(dataset: Dataset, seed: int) -> tuple[tuple[Sample, ...], Trial]:
    """The data set's own, or else half of the identities to train on and half to test."""
    train = dataset.train
    if not dataset.query and not dataset.gallery:
        train, tested = split_identities(train + dataset.unsplit, 0.5, seed)
        dataset = Dataset(unsplit=tested)
    trial, trained = make_trial(dataset), {sample.identity for sample in train}
    if len(trained) < 2:
        raise DatasetError(f"a study needs two identities to train on, and has {len(trained)}")
    if both := sorted(trained & {sample.identity for sample in trial.queries}):
        raise DatasetError(f"{both[0]} is in the train and the query split: keep it in one")
    return train, trial


class _Nets:
    """Each has two files in the study's folder: its outputs, and its figures."""

    def __init__(
        self, folder: Path, plan: Plan, train: tuple[Sample, ...], trial: Trial, say: Say
    ) -> None:
        self.folder, self.plan, self.trial, self.say = folder, plan, trial, say
        self.labels = np.unique([sample.identity for sample in train], return_inverse=True)[1]

        # With no split given, the queries are the gallery's photos, and are encoded once.
        tested = trial.queries + trial.gallery
        rows = {sample: row for row, sample in enumerate(dict.fromkeys(tested))}
        self.order = [rows[sample] for sample in tested]

        @lru_cache(1)
        def photos(size: str) -> tuple[np.ndarray, np.ndarray]:
            member = Member(CNN, size, 0)
            return features_of(member, train), features_of(member, [*rows])

        self.photos = photos

    def stem(self, row: Row) -> str:
        choices = repr((row.recipe, self.plan.deep_steps)).encode()
        return f"{row.recipe.net}-{hashlib.sha256(choices).hexdigest()[:8]}-{row.copy + 1}"

    def figures(self, row: Row) -> Figures:
        path, outputs = (self.folder / f"{self.stem(row)}.{end}" for end in ("json", "npy"))
        figures = read_json(path)
        if not (figures and outputs.exists()):
            checkpoints = Checkpoints(path.with_suffix(".checkpoints"), self.say)
            write_json(path, figures := self._train(row, outputs, checkpoints))
            checkpoints.discard()
        return figures

    def joined(self, rows: Sequence[Row]) -> Figures:
        """Of nets trained apart, as `ranked` gives them."""
        parts = [np.load(self.folder / f"{self.stem(row)}.npy", "r") for row in rows]
        return ranked(parts, self.trial) | {"macs": self.figures(rows[0])["macs"]}

    def _train(self, row: Row, path: Path, checkpoints: Checkpoints) -> Figures:
        recipe, plan = row.recipe, self.plan
        member = member_of(recipe.architecture, recipe.size)
        net, (trained, tested) = net_of(member), self.photos(member.input)
        seconds = fitting.fit(
            net, trained, self.labels, recipe, plan.seed + row.copy, plan.deep_steps, checkpoints
        )
        self.say(f"Trained {recipe.net}, {row.name} of the {row.part} part, in {seconds:,.0f} s.")
        net.to(device())
        outputs = apply(lambda rows: net(rows).half(), torch.from_numpy(tested)).numpy()[self.order]
        with staged(path) as draft, draft.open("wb") as file:
            np.save(file, outputs)
        found = ranked(np.split(outputs, len(member.heads), axis=1), self.trial)
        average = {
            space: {key: fmean(head[space][key] for head in found["alone"]) for key in figures}
            for space, figures in found["alone"][0].items()
        }
        macs, weights = cost(member.heads)
        return {
            "net": recipe.net, "size": member.input, "epochs": recipe.epochs, "macs": macs,
            "weights": weights, "seconds": seconds, "device": device_name(),
            **found["joined"][-1], "average_head": average, "heads": found,
        }  # fmt: skip
