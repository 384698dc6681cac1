"""From a data set to a run: split, compute features once, fit each member, calibrate, report."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch
from torch import nn

from edge_reid import images
from edge_reid.data.reading import Unreadable, each_readable
from edge_reid.data.samples import Dataset, Sample
from edge_reid.data.splits import split_identities
from edge_reid.errors import DatasetError
from edge_reid.evaluate.calibration import calibrate
from edge_reid.evaluate.protocol import make_trial
from edge_reid.evaluate.scoring import Scores, score
from edge_reid.features.photo import Photo
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import SEEN_BYTES, load_model
from edge_reid.model.fusion import FUSION_NET, LEARNED
from edge_reid.model.manifest import Manifest
from edge_reid.model.members import LOCAL, Member
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.train import patches, ranks
from edge_reid.train.fusions import FITTING_IDENTITIES, FITTING_PHOTOS, fit_encoder
from edge_reid.train.loop import stacked
from edge_reid.train.nets import DEEP, one_torch_thread, torch_encoder
from edge_reid.train.own_pairs import own_pairs
from edge_reid.train.plan import Plan
from edge_reid.train.run import Run

HELD_OUT_SHARE = 0.2
FEWEST_HELD_OUT = 4  # identities: two to fit the table's thresholds on, and two to score
MOST_HELD_OUT, PHOTOS_HELD_OUT = 300, 6  # identities, and photos of each: bounds the run's size
MOST_HELD_OUT_OF_CNN = 60  # unlike the small nets, it gains from every identity that it learns
FEWEST_IDENTITIES = FEWEST_HELD_OUT + 2
TUNING_STEPS, TUNING_RATE = 300, 4e-4  # gentle, because `local` must stay good on other surfaces


@dataclass(frozen=True)
class Trained:
    run: Run
    trained_on: tuple[Sample, ...]
    held_out: tuple[Sample, ...]
    fitting: tuple[Sample, ...]  # of those trained on, the photos that a fusion learned from


def train(dataset: Dataset, plan: Plan, unreadable: Unreadable) -> Trained | None:
    """Train on the `train` split, or on the whole of a data set that has no split.

    Under torchrun the other processes help with the heavy members, and then get None.
    """
    samples = dataset.train + dataset.unsplit
    if not samples:
        raise DatasetError("the data set has query and gallery photos only, and none to train on")
    _split(samples, plan)  # too few identities are refused before any photo is read
    torch.manual_seed(plan.seed)
    nets = plan.first_nets()
    small = [member for member in plan.members if member.name not in (LOCAL, *DEEP)]
    examples = _read(samples, small, unreadable)
    kept, held_out = _split(tuple(examples), plan)
    labels = np.unique([sample.identity for sample in kept], return_inverse=True)[1]

    def fit_global(member: Member) -> None:
        if member in small:
            inputs = np.stack([examples[sample].features.pop(member.name) for sample in kept])
        else:
            inputs = features_of(member, kept)
        plan.fit(member, nets[member.name], inputs, labels)

    with ranks.joined():
        for member in filter(plan.is_shared, plan.members):
            fit_global(member)
    if not ranks.is_first():
        return None
    with one_torch_thread():
        # Nets this small gain more from a thread each than from sharing the cores in turn.
        list(in_order(fit_global, small, threads=max(len(small), 1)))
        if LOCAL in nets and len(pairs := own_pairs(kept, load_model().encoder, plan.seed)):
            patches.fit(nets[LOCAL], pairs, plan.seed, TUNING_STEPS, TUNING_RATE)
    for member in plan.members:
        if member.name in DEEP and not plan.is_shared(member):
            fit_global(member)

    fitting = fitting_photos(kept, plan.seed) if plan.fusion in LEARNED else ()
    with one_torch_thread():
        fused = fit_encoder(plan.fusion, torch_encoder(plan.members, nets), fitting, plan.seed)
    if fused.net is not None:
        nets[FUSION_NET] = fused.net
    seen = frozenset(example.digest[:SEEN_BYTES] for example in examples.values())
    run = finish(replace(plan, members=fused.members), nets, held_out, seen)
    return Trained(run, kept, held_out, fitting)


def features_of(member: Member, samples: Sequence[Sample]) -> np.ndarray:
    rows = in_order(lambda sample: member.feature(Photo(sample.path)), samples)
    return stacked(progress(rows, f"{member.name} features", len(samples)))


def finish(
    plan: Plan, nets: Mapping[str, nn.Module], held_out: Sequence[Sample], seen: frozenset[bytes]
) -> Run:
    with one_torch_thread():
        threshold = calibrate(torch_encoder(plan.members, nets, plan.fusion), held_out)
    manifest = Manifest(secrets.token_hex(16), plan.preset, plan.members, plan.fusion, threshold)
    return Run(manifest, nets, seen)


def fitting_photos(samples: Sequence[Sample], seed: int) -> tuple[Sample, ...]:
    """A few photos of some identities that have several, for a fusion to learn from."""
    counts = Counter(sample.identity for sample in samples)
    repeated = [sample for sample in samples if counts[sample.identity] > 1]
    share = min(FITTING_IDENTITIES / len({sample.identity for sample in repeated}), 1)
    return spread_photos(split_identities(repeated, share, seed)[1], FITTING_PHOTOS)


def accuracy_table(trained: Trained, seed: int) -> dict[str, Scores]:
    """Each member, the ensemble and the built-in model, enrolling one photo of each identity.

    Half of the held-out identities fit each row's threshold, and the other half are scored.
    """
    fitting, scored = split_identities(trained.held_out, 0.5, seed + 1)
    trial = make_trial(Dataset(unsplit=tuple(replace(s, camera=None) for s in scored)), shots=1)
    ensemble = trained.run.encoder()
    rows: dict[str, Encoder] = {m.name: ensemble.subset([m.name]) for m in ensemble.members}
    if len(rows) > 1:
        rows["ensemble"] = ensemble
    with one_torch_thread():
        table = {name: score(each, calibrate(each, fitting), trial) for name, each in rows.items()}
    built_in = load_model()
    return table | {"built-in model": score(built_in.encoder, built_in.manifest.threshold, trial)}


@dataclass(frozen=True)
class _Example:
    digest: bytes
    features: dict[str, np.ndarray]


def _read(
    samples: Sequence[Sample], members: Sequence[Member], unreadable: Unreadable
) -> dict[Sample, _Example]:
    def example(sample: Sample) -> _Example:
        photo = Photo(data := images.read(sample.path))
        features = {m.name: m.feature(photo) for m in members}
        return _Example(images.digest(data), features)

    return dict(each_readable(example, samples, "features", unreadable))


def _split(samples: Sequence[Sample], plan: Plan) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
    """Photos to train on, and held-out ones. An identity with one photo can only be trained on."""
    counts = Counter(sample.identity for sample in samples)
    repeated = sum(count > 1 for count in counts.values())
    if repeated < FEWEST_IDENTITIES:
        raise DatasetError(
            f"training needs at least {FEWEST_IDENTITIES} identities with two or more photos each, "
            f"and there are {repeated}; the built-in model enrols and matches without training"
        )
    most = MOST_HELD_OUT_OF_CNN if plan.cnn else MOST_HELD_OUT
    wanted = min(max(round(HELD_OUT_SHARE * repeated), FEWEST_HELD_OUT), most)
    eligible = [sample for sample in samples if counts[sample.identity] > 1]
    held_out = split_identities(eligible, wanted / repeated, plan.seed)[1]
    held = {sample.identity for sample in held_out}
    kept = tuple(sample for sample in samples if sample.identity not in held)
    return kept, spread_photos(held_out, PHOTOS_HELD_OUT)


def spread_photos(samples: Sequence[Sample], most: int) -> tuple[Sample, ...]:
    """At most so many photos of each identity, evenly spaced, since neighbours are often alike."""
    chosen: list[Sample] = []
    for _, group in groupby(samples, lambda sample: sample.identity):
        photos = list(group)
        picks = np.linspace(0, len(photos) - 1, min(most, len(photos)))
        chosen += [photos[round(pick)] for pick in picks]
    return tuple(chosen)
