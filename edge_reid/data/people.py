"""The person and vehicle data sets, as they are downloaded."""

import os
import re
from pathlib import Path

from edge_reid.data.filenames import by_rule
from edge_reid.data.folders import find_photos, is_folder
from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import DatasetError

# The folders to train on, to ask with, and to search.
FOLDERS = {
    "Market-1501 or CUHK03-NP": ("bounding_box_train", "query", "bounding_box_test"),
    "VeRi-776": ("image_train", "image_query", "image_test"),
}
NAME = re.compile(r"(?P<identity>-1|\d+)_c0*(?P<camera>\d+)")
JUNK = "-1"  # Market's boxes that count neither for nor against; 0000 are distractors, and stay

MSMT_LISTS = ("list_train.txt", "list_query.txt", "list_gallery.txt")
MSMT_FOLDERS = (("train", "test"), ("mask_train_v2", "mask_test_v2"))
MSMT_LINE = re.compile(r"(?P<path>\S*?\d+_\d+_0*(?P<camera>\d+)_\S+)\s+(?P<identity>\d+)\s*")

# "query" alone tells nothing: it is also the name of an ordinary split.
SIGNS = {*(name for names in FOLDERS.values() for name in names), *MSMT_LISTS} - {"query"}


def read_people(root: Path) -> Dataset | None:
    """None if `root` is none of these data sets, nor a folder next to one."""
    if not _is_one(root):
        _refuse_near_miss(root)
        return None
    for layout, names in FOLDERS.items():
        if any((root / name).exists() for name in SIGNS.intersection(names)):
            train, query, gallery = (_folder(_part(root, name, layout), layout) for name in names)
            return Dataset(train, query, gallery, rigid=False)
    return _msmt(root)


def _is_one(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in SIGNS)  # noqa: PTH110 (it never raises)


def _refuse_near_miss(root: Path) -> None:
    whole = root.absolute()
    if whole.name in SIGNS and _is_one(whole.parent):
        raise DatasetError(f"{root} is one part of a data set: give {whole.parent}")
    if inner := sorted({str(path.parent) for name in SIGNS for path in root.glob(f"*/{name}")}):
        raise DatasetError(f"the data set is one folder further down: give {' or '.join(inner)}")


def _part(root: Path, name: str, layout: str) -> Path:
    if not (root / name).exists():
        raise DatasetError(f"{root} looks like {layout}, but has no {name}: unpack it again, whole")
    return root / name


def _folder(folder: Path, layout: str) -> tuple[Sample, ...]:
    photos = find_photos([folder])
    if not photos:
        raise DatasetError(f"no photos in {folder}: unpack the download again, whole")
    samples = by_rule(photos, [NAME.match(p.name) for p in photos], f"the names of {layout}")
    return tuple(sample for sample in samples if sample.identity != JUNK)


def _msmt(root: Path) -> Dataset:
    """Both halves number their people from 0, so those for training get a prefix."""
    trained, tested = next((f for f in MSMT_FOLDERS if is_folder(root / f[0])), MSMT_FOLDERS[0])

    def listed(name: str, folder: str, prefix: str = "") -> tuple[Sample, ...]:
        listing, photos, samples = _part(root, name, "MSMT17"), _part(root, folder, "MSMT17"), []
        for number, line in enumerate(listing.read_text("utf-8-sig", "replace").splitlines(), 1):
            if found := MSMT_LINE.fullmatch(line):
                path, identity = photos / found["path"], prefix + found["identity"]
                samples.append(Sample(path, identity, found["camera"]))
            elif line.strip():
                raise DatasetError(f"line {number} of {listing} is not a photo and an identity")
        return tuple(samples)

    train, query, gallery = MSMT_LISTS
    return Dataset(
        listed(train, trained, "train-"),
        listed(query, tested),
        listed(gallery, tested),
        rigid=False,
    )
