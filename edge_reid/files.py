"""Output that appears whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a draft path beside `path`; the file written there replaces `path` once on disk."""
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_draft_stem(path)}.{secrets.token_hex(4)}.draft")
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


def discard_drafts(path: Path) -> None:
    """Delete what killed processes left on their way to writing `path`."""
    for draft in path.parent.glob(f"{glob.escape(_draft_stem(path))}.????????.draft"):
        draft.unlink(missing_ok=True)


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
