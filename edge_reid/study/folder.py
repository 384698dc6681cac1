"""The folder in which a study works, and to which it returns."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edge_reid import images
from edge_reid.data.reading import Unreadable, each_readable
from edge_reid.data.samples import Sample
from edge_reid.errors import UsageError
from edge_reid.files import staged

VERSION = 1
SETTINGS, RESULTS, REPORT = "settings.json", "results.json", "report.html"

Figures = dict[str, Any]  # nested, with numbers as leaves


def digests_of(samples: Sequence[Sample], unreadable: Unreadable) -> dict[Sample, bytes]:
    """Of the pixels of those that can be read."""

    def digest(sample: Sample) -> bytes:
        return images.digest(images.load(sample.path))

    return dict(each_readable(digest, samples, "reading", unreadable))


def claim(folder: Path, digests: dict[Sample, bytes], **choices: object) -> Figures:
    """Begin a study in `folder`, or check that the one there is this one."""
    listing = [(sample.identity, sample.camera, digest.hex()) for sample, digest in digests.items()]
    data = hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    settings = {"format": "edge-reid study", "version": VERSION, "data": data, **choices}
    if not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*"))):
        write_json(folder / SETTINGS, settings)
    try:
        earlier = dict(json.loads((folder / SETTINGS).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"{folder} exists and is not a study: choose another --out") from error
    if changed := [key for key in settings if earlier.get(key) != settings[key]]:
        what = "other photos" if changed[0] == "data" else f"{changed[0]} {earlier.get(changed[0])}"
        raise UsageError(f"{folder} holds a study with {what}: choose another --out")
    return settings


def write_json(path: Path, figures: Figures) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(figures, indent=1) + "\n")


def read_json(path: Path) -> Figures:
    """Empty if it is missing or damaged, so that it is worked out again."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
