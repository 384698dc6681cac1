"""Every figure of the paper, for one fold."""

import time
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from edge_reid.model.fusion import CONCAT, FUSIONS, NN_TRIPLET, WEIGHTED
from edge_reid.model.members import Member
from edge_reid.study.ensembles import SPACES, Bench, Ensemble
from edge_reid.study.folder import Figures
from edge_reid.study.trainings import Training, resized
from edge_reid.train.fusions import fit_net, fit_weights
from edge_reid.train.nets import as_function

BASELINE = "inception"  # is compared with the ensemble, and is no part of it
RANKS = range(1, 11)
TRIPLETS = 10_000  # for a correlation, which is then good to 0.01
SHOWN = 4  # matches in the example


def analyse(
    bench: Bench,
    members: Sequence[Member],
    trainings: Mapping[str, Training],
    order: Sequence[str],
    seed: int,
) -> Figures:
    """`order` names the ensemble's members, the quickest to train first."""
    joined = [member for member in members if member.name != BASELINE]
    names, several = tuple(member.name for member in joined), len(joined) > 1
    fused, fitting = _fusions(bench, joined, seed) if several else ({}, {})
    sizes = {str(size): name for member in members for size, name in resized(member).items()}
    groups: dict[str, Mapping[str, tuple[str, ...]]] = {
        "members": {member.name: (member.name,) for member in members},
        "partial": {"+".join(order[:n]): tuple(order[:n]) for n in range(1, len(order) + 1)},
        "pairs": {"+".join(pair): pair for pair in combinations(names, 2)},
        "left_out": {out: tuple(n for n in names if n != out) for out in names if several},
        "sizes": {size: (name,) for size, name in sizes.items()},
    }
    figures: Figures = {"fusions": {}}
    for section, group in groups.items():
        figures[section] = {key: _cost(parts, trainings) for key, parts in group.items()}
    for fusion, seconds in fitting.items():
        figures["fusions"][fusion] = _cost(names, trainings, seconds)

    for space in SPACES:
        asked = {
            (s, key): Ensemble(parts) for s, group in groups.items() for key, parts in group.items()
        }
        asked |= {("fusions", fusion): spaces[space] for fusion, spaces in fused.items()}
        firsts = bench.first_ranks(space, list(asked.values()))
        for (section, key), ensemble in asked.items():
            found: Figures = {f"rank{k}": float(np.mean(firsts[ensemble] <= k)) for k in RANKS}
            if ensemble.weights:
                found["weights"] = dict(zip(names, ensemble.weights, strict=True))
            figures[section][key][space] = found
        leads = {name: _nearer_first(bench, name, space, seed) for name in names}
        for key, (one, other) in groups["pairs"].items():
            pair = figures["pairs"][key][space]
            pair["gain"] = pair["rank1"] - max(
                figures["members"][n][space]["rank1"] for n in (one, other)
            )
            pair["correlation"] = triplet_correlation(leads[one], leads[other])

    for name in groups["members"]:
        figures["members"][name]["novelty"] = bench.novelty(Ensemble((name,)))
    for fusion, spaces in fused.items():
        figures["fusions"][fusion]["novelty"] = bench.novelty(spaces["hamming"])
    return figures


def example(bench: Bench, names: Sequence[str]) -> tuple[int, dict[str, list[int]]]:
    """The first query, and the gallery photos that each member ranks first for it."""
    ((query, distances),) = bench.distances("hamming", names, bench.fold.queries[:1])
    gallery = bench.fold.gallery[bench.visible(query)]
    true = bench.labels[gallery] == bench.labels[query]  # in a tie it comes last
    return query, {
        name: gallery[np.lexsort((true, distances[name]))[:SHOWN]].tolist() for name in names
    }


def triplet_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """From -1 to 1, of two members' `_nearer_first`. A tie is no agreement."""
    return float(2 * np.mean(one * other > 0) - 1)


def _nearer_first(bench: Bench, name: str, space: str, seed: int) -> np.ndarray:
    """For seeded triplets of tested photos A, B and C: the sign of d(A, C) - d(A, B)."""
    rng = np.random.default_rng(seed)
    tested = np.concatenate([bench.fold.queries, bench.fold.gallery])
    triplets = tested[
        np.stack([rng.choice(len(tested), 3, replace=False) for _ in range(TRIPLETS)])
    ]
    a, b, c = (bench.rows(name, photos) for photos in triplets.T)
    a, b, c = ((each > 0 if space == "hamming" else each).astype(np.float32) for each in (a, b, c))
    return np.sign(np.square(a - c).sum(axis=1) - np.square(a - b).sum(axis=1))


def _cost(names: Sequence[str], trainings: Mapping[str, Training], more: float = 0) -> Figures:
    return {
        "seconds": more + sum(trainings[name].seconds for name in names),
        "ms": sum(trainings[name].ms for name in names),
    }


def _fusions(
    bench: Bench, members: Sequence[Member], seed: int
) -> tuple[dict[str, dict[str, Ensemble]], dict[str, float]]:
    """Each fusion in each space, fitted on training identities, and the seconds of one fit."""
    names, photos = tuple(member.name for member in members), bench.fold.fitting
    labels, outputs = bench.labels[photos], [bench.rows(name, photos) for name in names]
    fused, seconds = {}, {}
    for fusion in FUSIONS:
        start = time.perf_counter()
        if fusion == NN_TRIPLET:
            net = as_function(fit_net(members, np.hstack(outputs, dtype=np.float32), labels, seed))
            found = net(np.hstack([bench.outputs[name] for name in names]))
            bench.outputs[fusion] = found.astype(np.float16)
            fused[fusion] = dict.fromkeys(SPACES, Ensemble((fusion,), CONCAT))
        elif fusion in WEIGHTED:
            fused[fusion] = {}
            for space, measure in SPACES.items():
                start = time.perf_counter()
                distances = np.stack([measure(each, each) for each in outputs])
                weights = tuple(fit_weights(fusion, distances, labels, seed))
                fused[fusion][space] = Ensemble(names, fusion, weights)
        else:
            fused[fusion] = dict.fromkeys(SPACES, Ensemble(names, fusion))
        seconds[fusion] = time.perf_counter() - start
    return fused, seconds
