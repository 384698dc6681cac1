"""100,000 gate blocks: accuracy, time and memory."""

from collections.abc import Iterator

from benchmarks import safety
from benchmarks.sources import MOST_ASKED, Sources, accuracy
from benchmarks.speed import process, queries, race
from benchmarks.targets import Target

SIZE = 100_000


def run(sources: Sources) -> Iterator[Target]:
    path, known = sources.gallery("gate", SIZE), sources.enrolled("gate", MOST_ASKED, (1,))
    yield from accuracy("gate, 100,000", path, known, sources.strangers("gate"), 0.99)
    seconds, megabytes = process(path, queries(sources)[1][0].parent)
    detail = f"a match process of four strangers, which took {seconds:.2f} s"
    yield Target("resident at 100,000, MB", megabytes, 700, at_most=True, detail=detail)
    yield safety.among(path)
    ours, *peers = race(sources, path)
    peer = min(peers, key=lambda times: times.known)
    yield Target(
        "median query at 100,000, as a share of the peer's at 10,000", ours.known / peer.known, 0.5,
        at_most=True,
        detail=f"{ours.known:.2f} ms, a stranger {ours.stranger:.1f} ms; "
        f"{peer.name} {peer.known:.1f} ms",
    )  # fmt: skip
