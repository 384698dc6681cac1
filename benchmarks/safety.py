"""Strangers that share a mark the model never saw, in galleries of 1 and 10."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import lookalikes
from benchmarks.sources import FALSE_MATCH, Sources, answers
from benchmarks.targets import Target
from edge_reid import Gallery
from edge_reid.parallel import in_order
from edge_reid.progress import progress

DESIGNS = range(400, 416)  # the score's constants were set on designs below these
STRANGERS = 5  # for each design


def run(sources: Sources) -> Iterator[Target]:
    for size in (1, 10):
        yield against(sources.galleries, size, DESIGNS if size == 1 else DESIGNS[:4])


def against(folder: Path, size: int, designs: range) -> Target:
    """Enrol `size` objects of each design, by force, then show others of that design."""
    counts: Counter[tuple[str, str]] = Counter()
    path = folder / "lookalikes.db"
    with Gallery(path) as gallery:
        for design, case in progress(
            [(d, c) for d in designs for c in lookalikes.CASES], "designs"
        ):
            views = [(n, 0) for n in range(size)] + [(0, 1)]
            views += [(size + n, 1) for n in range(STRANGERS)]
            photos = list(
                in_order(lambda view, c=case, d=design: lookalikes.photo(c, d, *view), views)
            )
            list(gallery.enroll_many([(f"own-{n}", photos[n]) for n in range(size)], force=True))
            own, *others = (gallery.match(photo).identity for photo in photos[size:])
            counts["found", case] += own == "own-0"
            counts["named", case] += sum(name is not None for name in others)
            counts["named", case] += own not in (None, "own-0")
            gallery.remove(*gallery.identities())
    path.unlink()
    named = {case: n for (kind, case), n in counts.items() if kind == "named" and n}
    total = len(designs) * len(lookalikes.CASES) * STRANGERS
    found = sum(counts["found", case] for case in lookalikes.IDENTIFIABLE)
    return Target(
        f"look-alikes in a gallery of {size}, false match",
        sum(named.values()) / total,
        FALSE_MATCH,
        at_most=True,
        detail=f"{sum(named.values())} of {total:,} named {named or ''}; the enrolled object "
        f"is named in {found} of {len(designs) * len(lookalikes.IDENTIFIABLE)} textured designs",
    )


def among(path: Path) -> Target:
    """One object of each of many designs joins a large gallery, and their look-alikes ask."""
    designs = [(case, design) for design in DESIGNS[:8] for case in lookalikes.CASES]
    step = STRANGERS + 1  # an identity has one texture in every design, so each gets its own

    def photos(offsets: range, view: int) -> Iterator[np.ndarray]:
        wanted = [
            (*design, step * n + o, view) for n, design in enumerate(designs) for o in offsets
        ]
        return in_order(lambda which: lookalikes.photo(*which), wanted)

    with Gallery(path, create=False) as gallery:
        size = len(gallery.identities())
        named = ((f"own-{n}", photo) for n, photo in enumerate(photos(range(1), 0)))
        added = [
            result.identity for result in gallery.enroll_many(named, force=True) if result.added
        ]
        try:
            matches = answers(gallery, photos(range(1, step), 1))
        finally:
            gallery.remove(*added)
    fooled = sum(match.identity is not None for match in matches)
    return Target(
        f"look-alikes in a gallery of {size:,}, false match",
        fooled / len(matches),
        FALSE_MATCH,
        at_most=True,
        detail=f"{fooled} of {len(matches):,} named",
    )
