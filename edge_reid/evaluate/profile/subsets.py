"""Measure a model, and choose among the subsets of several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from edge_reid.data.layouts import read_dataset
from edge_reid.data.reading import Unreadable
from edge_reid.data.samples import Sample
from edge_reid.data.simulate import FIRST_UNSEEN, simulate
from edge_reid.errors import DatasetError, PhotoError
from edge_reid.evaluate.profile import load, memory
from edge_reid.evaluate.profile.accuracy import rank1_of
from edge_reid.evaluate.profile.latency import Latencies
from edge_reid.evaluate.profile.stopwatch import TimedEncoder
from edge_reid.evaluate.protocol import Trial, make_trial
from edge_reid.evaluate.scoring import score
from edge_reid.evaluate.scratch import ScratchGallery
from edge_reid.features.photo import Photo
from edge_reid.model.codes import Codes
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import Model
from edge_reid.model.fusion import NN_TRIPLET
from edge_reid.model.heads import cost
from edge_reid.model.members import LOCAL

SIMULATED_IDENTITIES = 100
WEIGHED = 20  # photos, for the bytes that one takes in a gallery


@dataclass(frozen=True)
class Times:
    ms: float  # the median
    p95_ms: float

    @classmethod
    def of(cls, milliseconds: np.ndarray) -> "Times":
        return cls(*np.percentile(milliseconds, (50, 95)).round(3).tolist())


@dataclass(frozen=True)
class Subset:
    model: str
    members: tuple[str, ...]
    heads: tuple[int, ...]  # of `cnn`
    fusion: str
    ms: float
    p95_ms: float
    stages: Mapping[str, Times]
    bytes: int  # of the model file
    bytes_per_photo: int  # its codes and its stored copy
    peak_bytes: int | None
    rank1: float | None
    pareto: bool = False

    @property
    def merit(self) -> tuple[float, ...]:
        """Without a data set, more members are taken to be better, and `local` to be best."""
        size = (LOCAL in self.members, len(self.members), len(self.heads))
        return size if self.rank1 is None else (self.rank1,)


@contextmanager
def simulated_trial() -> Iterator[Trial]:
    """Photos to time where none are given: the preset on which `local` works hardest."""
    with TemporaryDirectory() as scratch:
        simulate("gate", Path(scratch), SIMULATED_IDENTITIES, FIRST_UNSEEN, views=3)
        yield make_trial(read_dataset(Path(scratch)), shots=1)


def measure(
    name: str,
    model: Model,
    trial: Trial,
    scored: bool,
    size: int,
    threads: int,
    unreadable: Unreadable,
    say: Callable[[str], None],
) -> list[Subset]:
    """Every subset, timed in a gallery of `size` photos. If `scored`, with the trial's Rank-1."""
    encoder, threshold = model.encoder, model.manifest.threshold
    names = [member.name for member in encoder.members]
    subsets = [
        encoder.subset(chosen) for n in range(len(names)) for chosen in combinations(names, n + 1)
    ]
    subsets += _by_head(encoder)
    joined, failed = TimedEncoder(encoder.members, encoder.nets), set()

    def report(sample: Sample, error: PhotoError) -> None:
        failed.add(sample)
        unreadable(sample, error)

    rank1: dict[Encoder, float] = {}
    with ScratchGallery(joined, threshold) as whole, ScratchGallery(joined, threshold) as part:
        whole.fill(trial.gallery, screen=True, unreadable=report)
        if not whole.samples:
            raise DatasetError("no photo of the gallery can be read")
        if scored:
            plain = [subset for subset in subsets if subset.fusion != NN_TRIPLET]
            rank1 = dict(zip(plain, rank1_of(plain, whole, trial, report, say), strict=True))
            for subset in set(subsets) - set(plain):
                rank1[subset] = score(subset, threshold, trial, report).rank1
        gallery = whole if size >= len(whole.samples) else part
        if gallery is part:
            part.fill(whole.samples[:size], screen=True)
        queries = load.timed_queries(gallery, [s for s in trial.queries if s not in failed], size)
        load.pad(gallery, size)
        latencies = Latencies(encoder, gallery.matcher, queries, threads)
        stages = [latencies.stages(subset) for subset in subsets]
        index_bytes = gallery.matcher.index.count * gallery.matcher.index.entries[:1].nbytes

    photos = [sample.path for sample in load.spaced(whole.samples, WEIGHED)]
    peaks = {member: memory.peak_bytes(model, member, photos) for member in names}
    picture, points = _stored_bytes(encoder, photos)
    every_head = [head for member in encoder.members for head in member.heads]

    def described(subset: Encoder, times: Mapping[str, np.ndarray]) -> Subset:
        members = tuple(member.name for member in subset.members)
        total = Times.of(np.sum(list(times.values()), axis=0))
        searched = size * subset.bits // 8 + index_bytes * subset.has_local
        codes = len(Codes.without_points(np.zeros(subset.bits // 64, np.uint64)).to_bytes())
        heads = [head for member in subset.members for head in member.heads]
        kept = cost(heads)[1] / max(cost(every_head)[1], 1) if heads else 1
        return Subset(
            name, members, tuple(head.number for head in heads), subset.fusion,
            total.ms, total.p95_ms,
            stages={stage: Times.of(ms) for stage, ms in times.items()},
            bytes=round(model.bytes_with(subset) * kept),
            bytes_per_photo=picture + codes + points * subset.has_local,
            peak_bytes=_peak(peaks, members, searched),
            rank1=rank1.get(subset),
        )  # fmt: skip

    return list(map(described, subsets, stages))


def _by_head(encoder: Encoder) -> Iterator[Encoder]:
    """`cnn` with each head alone, and with its first two, three and so on, short of them all."""
    for member in encoder.members:
        alone = [(head,) for head in member.heads if len(member.heads) > 1]
        for heads in (*alone, *(member.heads[:n] for n in range(2, len(member.heads)))):
            yield Encoder([member.keeping(heads)], encoder.nets)


def with_front(subsets: Sequence[Subset]) -> list[Subset]:
    """The fastest first. On the Pareto front are those that no other beats in time and merit."""
    front: dict[tuple[float, ...], float] = {}  # the time in which each new best merit is reached
    ordered = sorted(sorted(subsets, key=lambda s: s.merit, reverse=True), key=lambda s: s.ms)
    for subset in ordered:
        if subset.merit > max(front, default=()):
            front[subset.merit] = subset.ms
    return [replace(subset, pareto=front.get(subset.merit) == subset.ms) for subset in ordered]


def best_within(subsets: Sequence[Subset], budget_ms: float) -> Subset | None:
    """Among equals, one with `local`, which alone withstands shared marks; then the fastest."""
    fitting = (subset for subset in subsets if subset.p95_ms <= budget_ms)
    return max(fitting, key=lambda s: (s.merit, LOCAL in s.members, -s.p95_ms), default=None)


def _stored_bytes(encoder: Encoder, paths: Sequence[Path]) -> tuple[int, int]:
    """The mean size of a photo's stored copy, and of its points."""
    photos, local = list(map(Photo, paths)), encoder.subset([LOCAL])
    bare = len(Codes.without_points(np.zeros(0, np.uint64)).to_bytes())
    points = fmean(len(local.encode(photo).to_bytes()) - bare for photo in photos)
    return round(fmean(len(photo.stored_copy) for photo in photos)), round(points)


def _peak(peaks: Mapping[str, int | None], members: Sequence[str], gallery: int) -> int | None:
    """The leanest member's process stands for what all share: Python and the libraries."""
    known = {name: peak for name, peak in peaks.items() if peak is not None}
    if len(known) < len(peaks):
        return None
    shared = min(known.values())
    return shared + sum(known[name] - shared for name in members) + gallery
