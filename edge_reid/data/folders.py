"""Finding the photos in folders as users have them."""

import os
from collections import deque
from collections.abc import Iterable
from pathlib import Path

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp"),
    *(".heic", ".heif", ".hif", ".avif"),
)
# Beside hidden names, what archivers, file servers and file systems leave among photos.
CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def find_photos(paths: Iterable[str | Path]) -> list[Path]:
    """Each file as given, and each folder's photos at any depth, sorted.

    Missing files and unreadable folders stay in the list, to fail one by one when loaded.
    """
    photos = []
    for path in map(Path, paths):
        photos += _search(path) if is_folder(path) else [path]
    return photos


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a forbidden or overlong path)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def _search(root: Path) -> list[Path]:
    photos = []
    seen = set(root.resolve().parents)
    pending = deque([root])
    while pending:
        folder = pending.popleft()
        real = folder.resolve()
        # A link that points upwards would bring in the photos of every neighbour.
        if real in seen or (folder != root and real in folder.parent.resolve().parents):
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            photos.append(folder)
            continue
        for entry in entries:
            if is_clutter(entry.name):
                continue
            path = folder / entry.name
            if entry.is_symlink() and is_folder(path):
                pending.append(path)  # last, so that a folder is found under its own name
            elif entry.is_dir(follow_symlinks=False):
                pending.appendleft(path)
            elif entry.name.lower().endswith(PHOTO_SUFFIXES):
                photos.append(path)
    return sorted(photos, key=lambda path: path.parts)
