from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from edge_reid.cli.output import say, table

FIRST, ENROLLED, SHOWN = 500_000, 50, 5
FIRST_STRANGER, STRANGERS = 1_000_000, 10


def demo(
    explain: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the evidence for the answers here.")
    ] = None,
) -> None:
    """Recognise simulated pallet blocks among strangers."""
    from edge_reid import Gallery
    from edge_reid.data.simulate import simulate
    from edge_reid.gallery.pictures import save_picture

    with TemporaryDirectory() as scratch, Gallery(Path(scratch) / "demo.db") as gallery:
        say("Simulating dark photos of pallet blocks that all carry one brand.")
        say("The first run also compiles the kernels for this machine, which takes a while.")
        known, strangers = Path(scratch, "known"), Path(scratch, "strangers")
        simulate("gate", known, ENROLLED, FIRST, views=2)
        simulate("gate", strangers, STRANGERS, FIRST_STRANGER, views=1)
        names = {folder: f"block-{n + 1}" for n, folder in enumerate(sorted(known.iterdir()))}
        say(f"Enrolling one photo each of {ENROLLED} blocks with {gallery.model.describe()}.")
        for result in gallery.enroll_many((name, path / "0.jpg") for path, name in names.items()):
            if result.error is not None:
                say(f"{result.identity}: {result.error}")

        queries: list[tuple[str | None, Path]] = [(n, path / "1.jpg") for path, n in names.items()]
        queries += [(None, folder / "0.jpg") for folder in sorted(strangers.iterdir())]
        matches = [gallery.match(photo) for _, photo in queries]
        rows: list[tuple[object, ...]] = [("a new photo of", "answer", "score", "ms")]
        for at in (*range(SHOWN), *range(ENROLLED, ENROLLED + SHOWN)):
            (name, photo), found = queries[at], matches[at]
            answer = found.identity or "unknown"
            rows.append((name or "a stranger", answer, found.score, f"{found.ms:.1f}"))
            if explain is not None:
                file = f"{name or f'stranger-{at - ENROLLED + 1}'}.png"
                save_picture(explain / file, gallery.explain(photo)[1])
    table(rows)
    right = [found.identity == name for (name, _), found in zip(queries, matches, strict=True)]
    print(f"\nNamed {sum(right[:ENROLLED])} of {ENROLLED} enrolled blocks correctly, and answered")
    print(
        f"unknown for {sum(right[ENROLLED:])} of {STRANGERS} strangers. All photos are simulated."
    )
