"""A photo with its identity, and a data set of them."""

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
    rigid: bool = True  # False where the layout is known to hold people or vehicles
