"""Paths that spell a photo's identity: the pallet data sets', or by a user's pattern."""

import re
from collections.abc import Sequence
from pathlib import Path

from edge_reid.data.samples import Sample
from edge_reid.errors import DatasetError, UsageError
from edge_reid.names import clean_name, name_fault

# Searched in the whole path, since the folder given may be a camera's own. Numbers lose their
# padding, and stay text: 19 digits are more than a float holds.
KNOWN = {
    "pallet-block-502": re.compile(
        r"/camera[-_ ]?(?P<camera>\d)[^/]*/cropped_0*(?P<identity>\d+)_[^/]+$", re.IGNORECASE
    ),
    "pallet-block-32965": re.compile(r"pf_(?P<identity>\d{19})_cam_(?P<camera>\d+)_[^/]+$"),
}
EXAMPLE = r"'(?P<identity>\d+)_cam(?P<camera>\d)'"


def by_pattern(root: Path, photos: Sequence[Path], pattern: str) -> tuple[Sample, ...]:
    """`pattern` is searched in each photo's path from `root`, and must be found in all."""
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"--pattern is not a regular expression: {error}") from error
    if "identity" not in compiled.groupindex or compiled.groupindex.keys() - {"identity", "camera"}:
        raise UsageError(
            f"--pattern needs a group named identity, and may have one named camera: {EXAMPLE}"
        )
    found = [compiled.search(photo.relative_to(root).as_posix()) for photo in photos]
    return by_rule(photos, found, "--pattern")


def by_known_layout(photos: Sequence[Path]) -> tuple[Sample, ...] | None:
    """None unless most of the photos are named as in one of the KNOWN data sets."""
    paths = [photo.absolute().as_posix() for photo in photos]
    for name, pattern in KNOWN.items():
        found = list(map(pattern.search, paths))
        if 2 * found.count(None) < len(found):
            return by_rule(photos, found, f"the {name} names of the photos beside it")
    return None


def by_rule(
    photos: Sequence[Path], found: Sequence[re.Match[str] | None], rule: str
) -> tuple[Sample, ...]:
    """`found` holds what `rule` made of each photo's name."""
    samples = []
    for photo, match in zip(photos, found, strict=True):
        if match is None:
            raise DatasetError(f"{photo} does not fit {rule}, so its identity is not known")
        identity = clean_name(match["identity"] or "")
        if fault := name_fault(identity):
            raise DatasetError(f"the identity that {rule} gives {photo} {fault}")
        samples.append(Sample(photo, identity, match.groupdict().get("camera") or None))
    return tuple(samples)
