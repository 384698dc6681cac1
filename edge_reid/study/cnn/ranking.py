"""Rank-k and mAP of sub-models, each alone and joined one by one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edge_reid.errors import DatasetError
from edge_reid.evaluate.metrics import Ranking, rank, rank_k
from edge_reid.evaluate.protocol import Masks, Trial
from edge_reid.evaluate.scoring import NO_MATCHES
from edge_reid.progress import progress
from edge_reid.study.ensembles import SPACES
from edge_reid.study.folder import Figures

RANKS = range(1, 21)
CHUNK = 1 << 24  # distances held at once


def check(trial: Trial) -> None:
    masks = Masks(trial.gallery)
    if not any((own & ~ignored).any() for own, ignored in map(masks.of, trial.queries)):
        raise DatasetError(NO_MATCHES)


def ranked(parts: Sequence[np.ndarray], trial: Trial) -> Figures:
    """Each of `parts` has a row for each query, and then for each photo of the gallery.

    "alone" lists each part's figures, and "joined" those of the first one, two and so on.
    """
    masks, count = Masks(trial.gallery), len(trial.queries)
    found: dict[tuple[str, int, str], list[Ranking | None]] = defaultdict(list)
    step = max(CHUNK // len(trial.gallery), 1)
    for start in progress(range(0, count, step), "ranking"):
        end = min(start + step, count)
        marks = [(a & ~b, ~a & ~b) for a, b in map(masks.of, trial.queries[start:end])]
        for space, measure in SPACES.items():
            total = np.zeros(1)
            for at, part in enumerate(parts):
                apart = measure(part[start:end], part[count:])
                total = total + apart
                for kind, rows in (("alone", apart), ("joined", total)):
                    asked = zip(rows, marks, strict=True)
                    found[kind, at, space] += (rank(row, *mark) for row, mark in asked)
    return {
        kind: [
            {space: _summary(found[kind, at, space]) for space in SPACES}
            for at in range(len(parts))
        ]
        for kind in ("alone", "joined")
    }


def _summary(each: Sequence[Ranking | None]) -> dict[str, float]:
    rankings = [ranking for ranking in each if ranking is not None]
    precision = float(np.mean([ranking.average_precision for ranking in rankings]))
    return {"map": precision} | {f"rank{k}": rank_k(rankings, k) for k in RANKS}
