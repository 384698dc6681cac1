"""Do the paper's three findings hold in a study's results? Judged in Hamming space."""

from collections.abc import Iterator
from dataclasses import dataclass

from edge_reid.model.fusion import CONCAT
from edge_reid.study.analyses import BASELINE
from edge_reid.study.folder import Figures
from edge_reid.train.nets import CHANNELS

NEAR = 0.03  # of Rank-1: about the error of a mean over five folds of 100 queries
FASTER = 10


@dataclass(frozen=True)
class Finding:
    claim: str
    holds: bool
    evidence: str


def findings(results: Figures) -> Iterator[Finding]:
    """Those that the study's members can test."""
    members, fusions = (
        {name: row["hamming"]["rank1"] for name, row in results[key].items() if name != BASELINE}
        for key in ("members", "fusions")
    )
    if fusions:
        member = max(members, key=lambda name: members[name]["mean"])
        fusion = max(fusions, key=lambda name: fusions[name]["mean"])
        joined, alone, best = fusions[CONCAT]["mean"], members[member]["mean"], fusions[fusion]
        yield Finding(
            "The ensemble beats its best member",
            joined > alone,
            f"Rank-1 {joined:.3f} by {CONCAT}, and {alone:.3f} for {member}",
        )
        yield Finding(
            "Concatenation is at or near the top",
            best["mean"] - joined <= NEAR,
            f"Rank-1 {joined:.3f}; the best is {fusion}, {best['mean']:.3f}",
        )
    seconds = {name: row["seconds"]["mean"] for name, row in results["members"].items()}
    if {*CHANNELS, BASELINE} <= seconds.keys():
        cheap, steps = max(seconds[name] for name in CHANNELS), results["deep_steps"]
        yield Finding(
            "Each of the three cheap members trains ten times faster than InceptionV3",
            seconds[BASELINE] >= FASTER * cheap,
            f"at most {cheap:.1f} s against {seconds[BASELINE]:.1f} s"
            + (f", which was stopped after {steps} batches" if steps else ""),
        )
