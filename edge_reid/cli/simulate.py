from pathlib import Path
from typing import Annotated

import typer

from edge_reid.cli.output import say


def simulate(
    preset: Annotated[str, typer.Argument(metavar="lab|gate|zinc")],
    out: Annotated[Path, typer.Argument(help="The folder to write, a sub-folder per identity.")],
    identities: Annotated[int, typer.Option(min=1, help="How many objects.")] = 500,
    first: Annotated[int, typer.Option(min=0, help="The number of the first identity.")] = 0,
    views: Annotated[
        int | None, typer.Option(min=1, help="Photos of each; by default 5 for lab, else 4.")
    ] = None,
) -> None:
    """Render simulated photos of chipwood or zinc."""
    from edge_reid.data import simulate as simulator

    simulator.simulate(preset, out, identities, first, views)
    say(f"Wrote {identities} simulated {preset} identities to {out}.")
    if first < simulator.FIRST_UNSEEN:
        say(
            "The built-in model was trained on such identities. "
            f"To test it fairly, use --first {simulator.FIRST_UNSEEN}."
        )
