"""The `export` command that makes a model of a subset."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edge_reid.errors import ModelError
from edge_reid.evaluate.profile.subsets import Subset
from edge_reid.model.file import ASSETS
from edge_reid.model.heads import spell
from edge_reid.model.manifest import Manifest
from edge_reid.model.members import Member

UNKNOWN_RUN, UNKNOWN_RECIPE = "RUN", "RECIPE"


def export_command(subset: Subset, manifest: Manifest, budget_ms: float) -> str:
    """A model knows its run by id alone, so the run is looked for here and beside the model."""
    return shlex.join([
        "edge-reid", "export", _run_folder(manifest.run, Path(subset.model).parent),
        "--target", manifest.target,
        *_precision([m for m in manifest.members if m.name in subset.members], manifest),
        "--members", ",".join(subset.members),
        *(("--heads", spell(subset.heads)) if subset.heads else ()),
        *(() if subset.fusion == manifest.fusion else ("--fusion", subset.fusion)),
        "--out", f"within-{budget_ms:g}ms.reid",
    ])  # fmt: skip


def _precision(members: Sequence[Member], manifest: Manifest) -> tuple[str, ...]:
    used = [member.precision or manifest.precision for member in members]
    if len(set(used)) == 1:
        return "--precision", used[0]
    return () if used == [m.usual_precision for m in members] else ("--recipe", UNKNOWN_RECIPE)


def _run_folder(run: str, beside: Path) -> str:
    for folder in (ASSETS, Path(), beside):
        for path in (*folder.glob("run.json"), *folder.glob("*/run.json")):
            with suppress(OSError, ModelError):
                if Manifest.from_json(path.read_bytes(), "run").run == run:
                    return "builtin" if folder is ASSETS else str(path.parent)
    return UNKNOWN_RUN
