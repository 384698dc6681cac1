"""Time each member once, on the same queries, and add up any subset's time as `match` spends it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_reid.evaluate.profile.stopwatch import STAGES, Step, TimedPhoto
from edge_reid.evaluate.scratch import code_matcher
from edge_reid.model.codes import pack_signs
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import FUSION_NET, NN_TRIPLET
from edge_reid.model.heads import Head, cost
from edge_reid.model.members import CNN, LOCAL, Member
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.search.matcher import DEFAULT_TOP, Matcher

WARM_UP = 10  # queries, and a stranger is among them
READING = 8  # multiplications that take as long as fetching one weight from memory
SCAN, SEARCH, VERIFY = ("search", "global"), ("search", LOCAL), ("verify", LOCAL)

Steps = dict[Step, np.ndarray]  # seconds, for each query


@dataclass(frozen=True)
class Query:
    path: Path
    among: np.ndarray  # the rows that it may meet


class Latencies:
    def __init__(
        self, encoder: Encoder, matcher: Matcher, queries: Sequence[Query], threads: int
    ) -> None:
        """`matcher` holds the gallery, and has a TimedEncoder."""
        self._encoder, self._matcher, self._queries = encoder, matcher, queries
        self._threads = threads
        self._outputs: list[dict[object, np.ndarray]] = [{} for _ in queries]
        self._scans: dict[object, np.ndarray] = {}
        self._members = {m.name: self._member(m) for m in encoder.global_members}
        if encoder.fusion == NN_TRIPLET:
            self._fusing = self._pass("fusion", self._fuse)["net", FUSION_NET]
        if encoder.has_local:
            self._alone = self._local(helped=False)
            self._helped = self._local(helped=True) if encoder.global_members else self._alone

    def stages(self, subset: Encoder) -> dict[str, np.ndarray]:
        """The milliseconds of each query, by stage."""
        steps: Steps = {}
        for member in subset.global_members:
            # Work that members share is done once; the quickest pass disturbed it least.
            for step, seconds in self._members[member.name].items():
                if step not in steps or np.median(seconds) < np.median(steps[step]):
                    steps[step] = seconds
            if member.heads:
                steps["net", CNN] = steps["net", CNN] * self._share(member.heads)
        if subset.fusion == NN_TRIPLET:
            steps["net", FUSION_NET] = self._fusing
        if steps:
            steps[SCAN] = self._scan(subset)
        if subset.has_local:
            local = dict(self._helped if steps else self._alone)
            asked = (
                local.pop(SCAN, np.zeros(1)) > 0
            )  # the global members run only if they are asked
            steps = {step: seconds * asked for step, seconds in steps.items()} | local
        found = {stage: np.zeros(len(self._queries)) for stage in STAGES}
        for (stage, _), seconds in steps.items():
            found[stage] += 1000 * seconds
        return found

    def _share(self, heads: Sequence[Head]) -> float:
        """Of the whole net's time. A device cannot cut a net, so this is worked out."""
        (whole,) = (member.heads for member in self._encoder.members if member.heads)
        part, full = (macs + READING * weights for macs, weights in (cost(heads), cost(whole)))
        return part / max(full, 1)

    def _pass(self, title: str, work: Callable[[TimedPhoto, int], object]) -> Steps:
        def timed(at: int) -> dict[Step, float]:
            work(photo := TimedPhoto(self._queries[at].path), at)
            return photo.spent

        numbers = range(len(self._queries))
        list(in_order(timed, numbers[:WARM_UP], self._threads))
        spent = list(
            progress(in_order(timed, numbers, self._threads), f"timing {title}", len(numbers))
        )
        steps = {step for each in spent for step in each}
        return {step: np.array([each.get(step, 0.0) for each in spent]) for step in steps}

    def _member(self, member: Member) -> Steps:
        net = self._encoder.nets[member.name]

        def work(photo: TimedPhoto, at: int) -> None:
            feature = photo.time(("features", member.name), lambda: member.feature(photo))
            self._outputs[at][net] = photo.time(("net", member.name), lambda: net(feature[None])[0])

        return self._pass(member.name, work)

    def _fuse(self, photo: TimedPhoto, at: int) -> None:
        photo.outputs |= self._outputs[at]
        photo.time(("net", FUSION_NET), lambda: self._encoder.global_outputs(photo))

    def _scan(self, subset: Encoder) -> np.ndarray:
        """An exact scan takes as long whatever the codes, so random ones serve all of one size."""
        key = (subset.fusion, *sorted(member.bits for member in subset.global_members))
        if key not in self._scans:
            rng, rows = np.random.default_rng(0), self._matcher.rows
            codes = rng.integers(0, 2**64, (rows, subset.bits // 64), np.uint64)
            matcher = code_matcher(subset, codes, self._matcher.owners.copy())
            outputs = rng.standard_normal(subset.bits, np.float32)

            def work(photo: TimedPhoto, at: int) -> None:
                photo.time(SCAN, lambda: matcher.match_code(pack_signs(outputs), DEFAULT_TOP))

            self._scans[key] = self._pass("the search", work)[SCAN]
        return self._scans[key]

    def _local(self, helped: bool) -> Steps:
        matcher = self._matcher

        def work(photo: TimedPhoto, at: int) -> None:
            def neighbours(alive: np.ndarray, wanted: int) -> list[int]:
                return photo.time(SCAN, lambda: matcher.neighbours(photo, alive, wanted))

            photo.outputs |= self._outputs[at]
            among, propose = self._queries[at].among, neighbours if helped else lambda *_: []
            found = photo.time(
                SEARCH, lambda: matcher.match(photo, DEFAULT_TOP, among=among, neighbours=propose)
            )
            photo.spent[VERIFY] = found.verifying
            photo.spent[SEARCH] -= found.verifying

        return self._pass(LOCAL, work)
