"""How every benchmark is timed."""

import math
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

ROUNDS = 3  # turns for each job, so that a busy moment cannot fall on one of them alone


# A forked child starts with its parent's peak memory, so a small process starts and measures it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
if done.returncode > 1 or "Error" in done.stderr:  # 1 is also for a photo that is refused
    sys.exit(done.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    busy: float  # seconds, summed over the cores
    megabytes: float  # resident, at the peak

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s and {self.megabytes:.0f} MB"


def measured(*arguments: object, **variables: str) -> Cost:
    """Of one `edge-reid` command, on Linux."""
    words = [sys.executable, "-c", MEASURE, sys.executable, "-m", "edge_reid", *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(words, env=os.environ | variables).split()))


def best_seconds(*jobs: Callable[[], object], budget: float = 0.1) -> list[float]:
    """The shortest call of each job, since noise only ever adds time.

    The jobs take turns. Each runs for about `budget` seconds in all, and at least ROUNDS times, so
    a first call that compiles or fills a cache does not count.
    """
    best = [math.inf] * len(jobs)
    for _ in range(ROUNDS):
        for index, job in enumerate(jobs):
            deadline = perf_counter() + budget / ROUNDS
            while True:
                start = perf_counter()
                job()
                stop = perf_counter()
                best[index] = min(best[index], stop - start)
                if stop >= deadline:
                    break
    return best
