"""Output that appears whole or not at all."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a draft path beside `path`; the file written there replaces `path` once on disk."""
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        if error.filename == os.fspath(draft):  # a name that users never gave
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """As `staged`, for a folder that is new or empty."""
    path = path.resolve()
    (draft := _draft_of(path)).mkdir(parents=True)
    try:
        yield draft
        for each in (*draft.rglob("*"), draft):
            sync(each)
        draft.replace(path)
        sync(path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def discard_drafts(path: Path) -> None:
    """Delete what killed processes left on their way to writing `path`."""
    for draft in path.parent.glob(f"{glob.escape(_draft_stem(path))}.????????.draft"):
        draft.unlink(missing_ok=True)


def _draft_of(path: Path) -> Path:
    return path.with_name(f"{_draft_stem(path)}.{secrets.token_hex(4)}.draft")


def _draft_stem(path: Path) -> str:
    return f".{path.name[:56]}"  # at four bytes a character, a draft's name still fits in 255


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to disk."""
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder, and journals renames itself.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
