"""The photos that a command's paths stand for, and whose they are."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from edge_reid.data.filenames import by_pattern
from edge_reid.data.folders import find_photos, is_folder
from edge_reid.data.layouts import AmbiguousFolderError, read_identity_folders
from edge_reid.data.samples import Sample
from edge_reid.data.table import read_table
from edge_reid.errors import DatasetError, UsageError
from edge_reid.names import clean_name, name_fault

__all__ = ["apart_where_names_recur", "find_photos", "named_photos"]

ID_SOURCES = ("file", "folder")
# Workbooks cannot be read, but the table reader says how to save them.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
HOW_TO_NAME = "use --id NAME for one object, or --id-from file|folder"


def named_photos(
    paths: Iterable[str | Path],
    name: str | None = None,
    id_from: str | None = None,
    failed: Callable[[Path, Exception], None] | None = None,
    pattern: str | None = None,
) -> list[Sample]:
    """The photos to enrol. It never guesses an identity: that would merge or split objects.

    With `failed`, a path that is missing, empty or unreadable is reported there and passed over.
    """
    if name is not None and id_from is not None:
        raise UsageError("give either --id or --id-from, not both")
    if pattern is not None and (name, id_from) != (None, None):
        raise UsageError("--pattern names the photos itself: leave out --id and --id-from")
    if id_from not in (None, *ID_SOURCES):
        raise UsageError(f"unknown --id-from '{id_from}': choose from {', '.join(ID_SOURCES)}")
    samples: list[Sample] = []
    for path in map(Path, paths):
        try:
            samples += _named(path, name, id_from, pattern)
        except DatasetError as error:
            if failed is None:
                raise
            failed(path, error)
    return samples


def apart_where_names_recur(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Cut the photos into runs within which each name comes from one folder.

    Files in two folders may share a name by chance, as 0.jpg does. Enrolled run by run, the later
    ones must match the earlier.
    """
    runs: list[list[Sample]] = [[]]
    homes: dict[str, Path] = {}
    for sample in samples:
        if homes.setdefault(sample.identity, sample.path.parent) != sample.path.parent:
            runs.append([])
            homes = {sample.identity: sample.path.parent}
        runs[-1].append(sample)
    return runs


def _named(path: Path, name: str | None, id_from: str | None, pattern: str | None) -> list[Sample]:
    if name is None and id_from is None and pattern is None:
        return _named_by_layout(path)
    if _is_table(path):
        options = "--id and --id-from" if pattern is None else "--pattern"
        raise UsageError(f"{path} names its photos itself: leave out {options}")
    if not (photos := find_photos([path])):
        raise DatasetError(f"no photos in {path}")
    if pattern is not None:
        return list(by_pattern(path if is_folder(path) else path.parent, photos, pattern))
    return [Sample(photo, _identity(photo, name, id_from)) for photo in photos]


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not is_folder(path)


def _named_by_layout(path: Path) -> list[Sample]:
    if _is_table(path):
        return [sample for sample, _ in read_table(path)]
    if not os.path.lexists(path):
        raise DatasetError(f"no such file or folder: {path}")
    if not is_folder(path):
        raise UsageError(f"nothing says which object {path} shows: {HOW_TO_NAME}")
    try:
        return list(read_identity_folders(path))
    except AmbiguousFolderError as error:
        raise UsageError(f"{error}; or {HOW_TO_NAME}") from error


def _identity(photo: Path, name: str | None, id_from: str | None) -> str:
    if name is None:
        # Not resolved: a link to a folder is known by the name that the user sees.
        folder = Path(os.path.normpath(photo.absolute())).parent
        name = photo.stem if id_from == "file" else folder.name
    identity = clean_name(name)
    if fault := name_fault(identity):
        raise UsageError(f"the identity {identity!r} for {photo} {fault}")
    return identity
