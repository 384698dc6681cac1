"""A photo with its identity, and a data set of them."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

SPLITS = ("train", "query", "gallery")


@dataclass(frozen=True)
class Sample:
    path: Path
    identity: str
    camera: str | None = None


@dataclass(frozen=True)
class Dataset:
    train: tuple[Sample, ...] = ()
    query: tuple[Sample, ...] = ()
    gallery: tuple[Sample, ...] = ()
    unsplit: tuple[Sample, ...] = ()  # photos that the layout gives to no split


def clean_name(name: str) -> str:
    """One spelling for names that look alike: macOS stores é as two characters, others as one."""
    return unicodedata.normalize("NFC", name).strip()


def name_fault(name: str) -> str | None:
    """Why a cleaned name cannot be an identity, if it cannot."""
    if not name:
        return "is empty"
    categories = set() if name.isprintable() else set(map(unicodedata.category, name))
    if "Cs" in categories:  # how Python carries a file name's undecodable bytes
        return "is not valid UTF-8"
    return "holds a line break or control character" if "Cc" in categories else None
