"""Real photographs, and the first paper's own embeddings. None ships here, so each takes a path."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.sources import FALSE_MATCH, Sources, accuracy, answers, enrol, skip
from benchmarks.targets import Target
from edge_reid import Gallery
from edge_reid.data.photos import find_photos
from edge_reid.evaluate.metrics import Ranking, rank, rank_k

FRAME_NAME = len("0002_c1s1_000451")  # Market-1501: person, camera, sequence and frame


def run(sources: Sources) -> Iterator[Target]:
    for name, suite in (
        ("embeddings", table),
        ("tongji", palms),
        ("pallet", block),
        ("market", people),
    ):
        if (path := getattr(sources, name)) is None:
            skip(name, f"--{name} PATH")
        else:
            yield from suite(sources, path)


def table(sources: Sources, root: Path) -> Iterator[Target]:
    folds = []
    for path in sorted((root / "image").glob("*_30_all.npz")):
        with np.load(path) as fold:
            queries, gallery = (
                (fold[f"{side}emb"].squeeze(), fold[f"{side}id"].astype(np.int64).ravel())
                for side in "gt"  # the authors' "g" holds the queries
            )
        rankings = rank_embeddings(*queries, *gallery)
        folds.append((rank_k(rankings, 1), rank_k(rankings, 10)))
    for k, ours, printed in zip((1, 10), np.mean(folds, axis=0), (0.486, 0.799), strict=True):
        name = f"the authors' embeddings, Rank-{k}, distance from their Table 1"
        yield Target(name, abs(ours - printed), 0.0005, True, f"{ours:.4f}; printed {printed}")


def rank_embeddings(
    queries: np.ndarray, query_ids: np.ndarray, gallery: np.ndarray, gallery_ids: np.ndarray
) -> list[Ranking]:
    """Rank float vectors by Euclidean distance."""
    gallery, rankings = gallery.astype(np.float64), []
    for query, identity in zip(queries, query_ids, strict=True):
        true = gallery_ids == identity
        rankings.append(rank(np.square(gallery - query).sum(axis=1), true, ~true))
    return [ranking for ranking in rankings if ranking is not None]


def palms(sources: Sources, root: Path) -> Iterator[Target]:
    def visit(name: str, palm: int) -> list[Path]:
        return find_photos([root / name / str(palm)])

    tested, path = range(300, 600), sources.galleries / "tongji.db"
    enrol(path, [(str(palm), visit("train", palm)[0]) for palm in tested])
    known = [(str(palm), photo) for palm in tested for photo in visit("val", palm)]
    strangers = [
        photo for palm in range(300) for name in ("train", "val") for photo in visit(name, palm)
    ]
    yield from accuracy("Tongji, 300, second visit", path, known, strangers, 0.998)


def block(sources: Sources, root: Path) -> Iterator[Target]:
    """Each photo in turn is the one enrolled."""
    photos, scores = find_photos([root]), []
    path = shutil.copy(sources.gallery("gate", 10_000), sources.galleries / "with-real.db")
    with Gallery(path) as gallery:
        for enrolled in photos:
            gallery.enroll("real", enrolled)
            matches = answers(gallery, [photo for photo in photos if photo != enrolled])
            scores += [match.score if match.identity == "real" else 0.0 for match in matches]
            gallery.remove("real")
    found = np.count_nonzero(scores)
    detail = f"{found} of {len(scores)} pairs; the lowest score is {min(scores):.2f}"
    yield Target("real gate photos among 10,000, identified", found / len(scores), 1, detail=detail)


def people(sources: Sources, root: Path) -> Iterator[Target]:
    """Photos that the surfaces model is not made for. Every gallery photo is offered."""
    path = sources.galleries / "market.db"
    gallery_photos, queries = (
        [(photo.name[:4], photo) for photo in find_photos([root / folder])]
        for folder in ("bounding_box_test", "query")
    )
    offered = [(name, photo) for name, photo in gallery_photos if name.isdigit() and int(name)]
    with Gallery(path) as gallery:
        accepted = sum(result.added for result in gallery.enroll_many(offered, force=True))
        matches = answers(gallery, (photo for _, photo in queries))
    # The gallery holds other crops of the very video frames that many queries come from.
    frames = {photo.name[:FRAME_NAME] for _, photo in offered}
    named = [
        (match.identity == name, photo.name[:FRAME_NAME] in frames)
        for match, (name, photo) in zip(matches, queries, strict=True)
        if match.identity
    ]
    right = [same_frame for is_right, same_frame in named if is_right]
    wrong = len(named) - len(right)
    detail = (
        f"of {len(queries):,} queries, {wrong} misnamed and {len(right):,} named rightly, "
        f"{sum(right):,} of these with their video frame enrolled; "
        f"{accepted:,} of {len(offered):,} photos were accepted"
    )
    yield Target("Market-1501, false match", wrong / len(queries), FALSE_MATCH, True, detail)
