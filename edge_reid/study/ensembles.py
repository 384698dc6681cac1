"""One fold's ensembles, ranked and matched from the members' kept outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_reid.data.samples import Sample
from edge_reid.evaluate.calibration import global_threshold
from edge_reid.evaluate.metrics import rank
from edge_reid.evaluate.protocol import Masks
from edge_reid.evaluate.scratch import code_matcher
from edge_reid.model.codes import pack_signs
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import CONCAT
from edge_reid.model.members import Member
from edge_reid.search.fusion import fuse
from edge_reid.study.folds import Fold
from edge_reid.train.fusions import hamming

CHUNK = 256  # queries whose distances are held at once
BLOCK = 1024  # photos of the gallery that are widened at once


def squared_euclidean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[a, d] and [b, d] -> [a, b]. Of float16 values, float64 rounds too little to split a tie."""
    first, apart = first.astype(np.float64), np.empty((len(first), len(second)))
    for start in range(0, len(second), BLOCK):
        block = second[start : start + BLOCK].astype(np.float64)
        apart[:, start : start + BLOCK] = np.square(block).sum(axis=1) - 2 * (first @ block.T)
    return np.maximum(apart + np.square(first).sum(axis=1)[:, None], 0)


SPACES = {"hamming": hamming, "euclidean": squared_euclidean}


@dataclass(frozen=True)
class Ensemble:
    names: tuple[str, ...]  # of outputs
    fusion: str = CONCAT
    weights: tuple[float, ...] = ()  # equal, if there are none

    @property
    def all_weights(self) -> tuple[float, ...]:
        return self.weights or (1.0,) * len(self.names)


class Bench:
    def __init__(
        self,
        samples: Sequence[Sample],
        labels: np.ndarray,
        fold: Fold,
        outputs: Mapping[str, np.ndarray],
    ) -> None:
        """`outputs` holds an array by name, with a row for each of the fold's `encoded` photos."""
        self.labels, self.fold, self.outputs = labels, fold, dict(outputs)
        self._samples, self._masks = samples, Masks([samples[at] for at in fold.gallery])
        self._encoded = fold.encoded

    def rows(self, name: str, photos: np.ndarray) -> np.ndarray:
        return self.outputs[name][np.searchsorted(self._encoded, photos)]

    def visible(self, query: int) -> np.ndarray:
        """The gallery's photos, less those of the query's own identity and camera."""
        return ~self._masks.of(self._samples[query])[1]

    def first_ranks(self, space: str, ensembles: Sequence[Ensemble]) -> dict[Ensemble, np.ndarray]:
        """For each query, the rank of its first true match."""
        found: dict[Ensemble, list[int]] = {ensemble: [] for ensemble in ensembles}
        names = {name for ensemble in found for name in ensemble.names}
        for query, distances in self.distances(space, sorted(names), self.fold.queries):
            true = self.labels[self.fold.gallery[self.visible(query)]] == self.labels[query]
            for ensemble, ranks in found.items():
                apart = np.stack([distances[name] for name in ensemble.names])
                ranking = rank(fuse(ensemble.fusion, apart, ensemble.all_weights), true, ~true)
                assert ranking is not None
                ranks.append(ranking.first)
        return {ensemble: np.array(ranks) for ensemble, ranks in found.items()}

    def distances(
        self, space: str, names: Sequence[str], queries: np.ndarray
    ) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """Each query, and by name its distances to the gallery's `visible` photos."""
        for start in range(0, len(queries), CHUNK):
            chunk = queries[start : start + CHUNK]
            blocks = {
                name: SPACES[space](self.rows(name, chunk), self.rows(name, self.fold.gallery))
                for name in names
            }
            for at, query in enumerate(chunk):
                visible = self.visible(query)
                yield query, {name: block[at, visible] for name, block in blocks.items()}

    def novelty(self, ensemble: Ensemble) -> dict[str, float]:
        """Its answers through the matcher of `match`, at a threshold set as `train` sets it."""
        fold, labels = self.fold, self.labels
        members = (
            Member(name, "", self.outputs[name].shape[1], weight)
            for name, weight in zip(ensemble.names, ensemble.all_weights, strict=True)
        )
        encoder = Encoder(members, {}, ensemble.fusion)

        def codes(photos: np.ndarray) -> np.ndarray:
            return pack_signs(np.hstack([self.rows(name, photos) for name in ensemble.names]))

        threshold = global_threshold(
            code_matcher(encoder, codes(fold.calibrating), labels[fold.calibrating])
        )
        matcher = code_matcher(encoder, codes(fold.gallery), labels[fold.gallery], threshold)
        known = [
            matcher.match_code(code, among=self.visible(query))
            for query, code in zip(fold.queries, codes(fold.queries), strict=True)
        ]
        foreign = [matcher.match_code(code) for code in codes(fold.strangers)]
        right = sum(
            found.owner == own for found, own in zip(known, labels[fold.queries], strict=True)
        )
        named, fooled = (
            sum(found.owner is not None for found in each) for each in (known, foreign)
        )
        ours, theirs = ([found.candidates[0].score for found in each] for each in (known, foreign))
        ranked = np.sort(theirs)
        beaten = (ranked.searchsorted(ours, "left") + ranked.searchsorted(ours, "right")) / 2
        return {
            "identified": float(right / len(known)),
            "false_match": float((named - right + fooled) / (len(known) + len(foreign))),
            "stranger_false_match": fooled / len(foreign),
            "auroc": float(beaten.mean()) / len(foreign),
        }
