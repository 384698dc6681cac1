"""What travels between a gallery and the server."""

import zlib
from dataclasses import dataclass, field

from edge_reid.errors import EdgeReidError
from edge_reid.gallery.labels import Labels

BATCH = 128  # photos a commit: 4 MB, which bounds memory and what a cut connection undoes

Pair = tuple[bytes, bytes]
Choice = tuple[int, str]  # a setting's revision and value; the greater choice wins


class SyncError(EdgeReidError):
    """The server cannot be reached, or holds something that this gallery cannot sync with."""


@dataclass(frozen=True)
class Picture:
    """A photo's stored copy and its codes."""

    id: bytes
    digest: bytes
    space: str  # of the codes
    jpeg: bytes
    codes: bytes

    @property
    def crc(self) -> int:
        return zlib.crc32(self.codes, zlib.crc32(self.jpeg))


@dataclass
class Parcel:
    """Some of one side's changes, as they stand now. Pictures follow if the other lacks them."""

    last: int  # the number of the last change that it covers
    labels: Labels = field(default_factory=dict)  # of every identity in it, with their heirs
    photos: dict[bytes, bytes] = field(default_factory=dict)  # each one's identity
    twins: list[Pair] = field(default_factory=list)  # identities that look like one object

    def __bool__(self) -> bool:
        return bool(self.labels or self.twins)
