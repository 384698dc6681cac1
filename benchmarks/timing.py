"""How every benchmark is timed."""

import math
from collections.abc import Callable
from time import perf_counter

ROUNDS = 3  # turns for each job, so that a busy moment cannot fall on one of them alone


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
