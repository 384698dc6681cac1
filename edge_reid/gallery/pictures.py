"""Where the pictures that explain matches are saved."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_reid.files import staged

NAME_BYTES = 180  # leaves room for a number and a suffix in a file name's 255


def picture_names(photos: Sequence[Path]) -> dict[Path, str]:
    """A distinct file name for each photo, from the part of its path that tells it apart."""
    shared = len(Path(os.path.commonpath([photo.absolute().parent for photo in photos])).parts)
    names: dict[Path, str] = {}
    uses: dict[str, int] = {}
    for photo in dict.fromkeys(photos):
        stem = "-".join((*photo.absolute().parent.parts[shared:], photo.stem)).lstrip(".")
        stem = os.fsencode(stem)[-NAME_BYTES:].decode(errors="ignore")
        use = uses[stem.casefold()] = uses.get(stem.casefold(), 0) + 1
        names[photo] = f"{stem}.match{use if use > 1 else ''}.png"
    return names


def save_picture(path: Path, picture: np.ndarray) -> None:
    with staged(path) as draft:
        draft.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
