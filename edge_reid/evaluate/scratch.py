"""A throwaway gallery for scoring any encoder through the matcher that `match` uses."""

import os
import tempfile
import threading
from collections.abc import Sequence

import numpy as np

from edge_reid import images
from edge_reid.data.reading import Unreadable, each_readable, stop
from edge_reid.data.samples import Sample
from edge_reid.features.photo import Photo
from edge_reid.model.codes import Codes
from edge_reid.model.encoder import Encoder
from edge_reid.model.threshold import Threshold
from edge_reid.parallel import batches, cores
from edge_reid.search.matcher import Matcher
from edge_reid.search.screening import conflicts, is_findable

BATCH = 16  # photos for each core, which are held while they are checked
NEVER = Threshold(base=1, growth=0, rival=0)


def code_matcher(
    encoder: Encoder, codes: np.ndarray, owners: np.ndarray, threshold: Threshold = NEVER
) -> Matcher:
    """A matcher for `match_code` alone, of global codes uint64[n, words]."""
    with ScratchGallery(encoder, threshold) as gallery:
        rows = {"joined": codes, "owners": owners, "alive": np.ones(len(codes), np.bool_)}
        gallery.matcher.restore(gallery.matcher.state() | rows)
        return gallery.matcher


class ScratchGallery:
    """The bulky parts lie in a temporary file, so that memory stays that of a real gallery."""

    def __init__(self, encoder: Encoder, threshold: Threshold) -> None:
        self.matcher = Matcher(encoder, threshold, self)
        self.samples: list[Sample] = []  # by row
        self.originals: list[int] = []  # by row: the first row with the very same pixels
        self.first_row: dict[bytes, int] = {}  # by the digest of the pixels
        self.owner_of: dict[str, int] = {}
        self.accepted = np.zeros(0, np.bool_)  # by row: whether `enroll` would have taken it
        self._file, self._turn = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._spans: list[tuple[int, int]] = []  # start and size of each row's codes and picture

    def __enter__(self) -> "ScratchGallery":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def codes(self, row: int) -> Codes:
        return Codes.from_bytes(self._read(2 * row))

    def stored_copy(self, row: int) -> bytes:
        return self._read(2 * row + 1)

    def fill(self, samples: Sequence[Sample], screen: bool, unreadable: Unreadable = stop) -> None:
        """Enrol the photos. With `screen`, those that `enroll` would refuse are marked so."""
        matcher, encoder = self.matcher, self.matcher.encoder

        def encoded(sample: Sample) -> tuple[Photo, Codes, bool]:
            photo = Photo(sample.path)
            codes = encoder.encode(photo)
            return photo, codes, not screen or is_findable(photo, codes, encoder, matcher.threshold)

        read = each_readable(encoded, samples, "enrolling", unreadable)
        for batch in batches(read, BATCH * cores()):
            fits = {}
            for sample, (photo, codes, fit) in batch:
                owner = self.owner_of.setdefault(sample.identity, len(self.owner_of))
                row, digest = matcher.rows, images.digest(photo.pixels)
                self.originals.append(self.first_row.setdefault(digest, row))
                self.add(codes, photo.stored_copy if encoder.has_local else b"", owner)
                self.samples.append(sample)
                if fit:
                    fits[row] = photo
            self.accepted = np.pad(self.accepted, (0, len(batch)))
            self.accepted[[*fits]] = True
            if screen:
                self._screen(fits)

    def _screen(self, photos: dict[int, Photo]) -> None:
        """Refuse the latest rows as `enroll` would, each by those accepted before it."""
        accepted, owners = self.accepted, self.matcher.owners
        novel = {row: photo for row, photo in photos.items() if self.originals[row] == row}
        conflict_of = conflicts(self.matcher, novel, accepted)
        for row in photos:
            if (original := self.originals[row]) == row:
                accepted[row] = conflict_of(row) is None
            else:  # a copy is taken only under the same name
                accepted[row] = accepted[original] and owners[original] == owners[row]

    def add(self, codes: Codes, stored_copy: bytes | int, owner: int) -> None:
        """In place of a picture, `stored_copy` may be the row that has it."""
        if self.matcher.encoder.has_local:
            self._spans.append(self._write(codes.to_bytes()))
            if isinstance(stored_copy, int):
                self._spans.append(self._spans[2 * stored_copy + 1])
            else:
                self._spans.append(self._write(stored_copy))
        self.matcher.add(codes, owner)

    def _write(self, part: bytes) -> tuple[int, int]:
        with self._turn:
            return self._file.seek(0, os.SEEK_END), self._file.write(part)

    def _read(self, part: int) -> bytes:
        start, size = self._spans[part]
        with self._turn:
            self._file.seek(start)
            return self._file.read(size)
