"""Data sets on disk: a folder per identity, telling file names, or a CSV; optionally in splits."""

import os
from pathlib import Path

from edge_reid.data.filenames import by_known_layout, by_pattern
from edge_reid.data.folders import find_photos, is_clutter, is_folder
from edge_reid.data.people import read_people
from edge_reid.data.samples import SPLITS, Dataset, Sample
from edge_reid.data.table import read_table
from edge_reid.errors import DatasetError, UsageError
from edge_reid.names import clean_name, name_fault

__all__ = ["AmbiguousFolderError", "Dataset", "Sample", "read_dataset", "read_identity_folders"]

# Other tools' names for splits. They are fair names for an object too, if photos lie right inside.
FOREIGN_SPLITS = ("test", "val", "valid", "validation")


class AmbiguousFolderError(DatasetError):
    """A folder's shape does not say which photos show the same object."""


def read_dataset(path: str | Path, pattern: str | None = None) -> Dataset:
    """List a data set's photos, without opening any. `pattern` reads names, in place of folders."""
    path = Path(path)
    if not is_folder(path):
        rows = read_table(path)
        if pattern is not None:
            raise UsageError(f"{path} names its photos itself: leave out --pattern")
        train, query, gallery, unsplit = (
            tuple(sample for sample, split in rows if split == name) for name in (*SPLITS, None)
        )
        return Dataset(train, query, gallery, unsplit)
    if pattern is None and (people := read_people(path)):
        return people
    folders = _split_folders(path) or {"unsplit": path}
    parts = {name: read_identity_folders(folder, pattern) for name, folder in folders.items()}
    # Matches within a camera are ignored in scoring, which would leave a lone camera none.
    if len({sample.camera for part in parts.values() for sample in part}) == 1:
        parts = {name: tuple(Sample(s.path, s.identity) for s in parts[name]) for name in parts}
    return Dataset(**parts, rigid=True)


def read_identity_folders(root: Path, pattern: str | None = None) -> tuple[Sample, ...]:
    """One identity per sub-folder of `root`, at any depth, unless the file names say more."""
    photos = find_photos([root])
    if photos == [root]:
        raise DatasetError(f"cannot read the folder {root}")
    if not photos:
        raise DatasetError(f"no photos in {root}")
    if pattern is not None:
        return by_pattern(root, photos, pattern)
    below = [photo.parts[len(root.parts) :] for photo in photos]
    named = by_known_layout(photos)
    if named is not None and not _is_sorted(named, below):
        return named
    _refuse_ambiguous(root, below)
    samples = tuple(
        Sample(photo, clean_name(parts[0]), named[at].camera if named else None)
        for at, (photo, parts) in enumerate(zip(photos, below, strict=True))
    )
    for identity in {sample.identity for sample in samples}:
        if fault := name_fault(identity):
            raise DatasetError(f"the name of the folder {identity!r} in {root} {fault}")
    return samples


def _is_sorted(named: tuple[Sample, ...], below: list[tuple[str, ...]]) -> bool:
    """Whether each object has a folder to itself, whose name the user may have chosen."""
    pairs = {(parts[0], sample.identity) for sample, parts in zip(named, below, strict=True)}
    folders, identities = map(set, zip(*pairs, strict=True))
    return {len(parts) for parts in below} == {2} and len(pairs) == len(folders) == len(identities)


def _refuse_ambiguous(root: Path, below: list[tuple[str, ...]]) -> None:
    """`below` holds each photo's path from `root`, in parts."""
    for parts in below:
        name = parts[0].lower()
        if len(parts) == 1 and not is_folder(root / parts[0]):
            raise AmbiguousFolderError(
                f"{root} holds loose photos such as {parts[0]}: "
                "put each object's photos in a sub-folder of its own"
            )
        if name in SPLITS or (name in FOREIGN_SPLITS and len(parts) > 2):
            raise AmbiguousFolderError(
                f"{root / parts[0]} looks like a split, not an object: give that folder itself"
            )
    wrapped = all(len(parts) > 2 and parts[0] == below[0][0] for parts in below)
    if wrapped and len({parts[1] for parts in below}) > 1:
        raise AmbiguousFolderError(
            f"all photos are in sub-folders of {root / below[0][0]}, and would become one object: "
            "give that folder itself"
        )


def _split_folders(root: Path) -> dict[str, Path]:
    """The split folders that hold photos, by split; none if `root` is not laid out that way."""
    try:
        children = sorted(root.iterdir())
    except OSError as error:
        raise DatasetError(f"cannot read {root}: {error.strerror}") from error
    splits: dict[str, Path] = {}
    for child in children:
        name = child.name.lower()
        if name in SPLITS and is_folder(child) and find_photos([child]):
            if name in splits:
                raise AmbiguousFolderError(f"{root} has two '{name}' folders")
            splits[name] = child
    others = [child for child in children if child not in splits.values() and is_folder(child)]
    if splits and (left_out := _left_out(others, list(splits.values()))):
        raise AmbiguousFolderError(
            f"{left_out} lies beside the split folders, which must be named {', '.join(SPLITS)}: "
            "rename or move it, or give one split's folder"
        )
    return splits


def _left_out(others: list[Path], splits: list[Path]) -> Path | None:
    """The first of `others` that holds photos, none of which a split links to."""
    held = {other: find_photos([other]) for other in others if not is_clutter(other.name)}
    if not any(held.values()):
        return None
    used = {os.path.realpath(photo) for photo in find_photos(splits)}
    for other, photos in held.items():
        if photos and used.isdisjoint(map(os.path.realpath, photos)):
            return other
    return None
