"""What a gallery withstands: kills, power cuts as far as a trace can show, and damaged files."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.fuzzing import SPOILERS, crashes
from benchmarks.kills import interrupts, kills, traced
from benchmarks.limits import CAP, refusals
from benchmarks.sources import Sources
from benchmarks.targets import Target

KILLS, INTERRUPTS, TRACED, FUZZED = 1_000, 200, 40, 500 * len(SPOILERS)


def run(sources: Sources) -> Iterator[Target]:
    with TemporaryDirectory() as scratch:
        outcome = kills(folder := Path(scratch), KILLS)
        detail = f"{outcome.acknowledged:,} changes acknowledged; killed in {dict(outcome.during)}"
        detail = "; ".join([detail, *outcome.faults[:3]])
        yield Target(f"faults after {KILLS:,} kills", len(outcome.faults), 0, True, detail)
        loud = interrupts(folder, INTERRUPTS)
        yield Target(f"faults after {INTERRUPTS} Ctrl-Cs", len(loud), 0, True, "; ".join(loud[:3]))
        seconds = {name: each or math.inf for name, each in refusals(folder).items()}
        detail = f"within {CAP // 10**6} MB; the slowest is {max(seconds, key=seconds.get)}"
        yield Target("seconds to refuse too large an input", max(seconds.values()), 1, True, detail)
        synced = traced(folder, TRACED)
        detail = f"of {len(synced)} enrolments and removals, by strace"
        yield Target("acknowledged before a sync to disk", synced.count(False), 0, True, detail)
        found = crashes(folder, FUZZED)
        detail = "; ".join(f"{count} in the {what}" for what, count in found.items())
        yield Target(f"crashes on {FUZZED:,} damaged files", found.total(), 0, True, detail)
