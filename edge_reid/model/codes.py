"""The codes of one photo, and their form in a gallery."""

import struct
from dataclasses import dataclass

import numpy as np

from edge_reid.errors import GalleryError

# Little-endian: words of the joined code, points, then the working width and height.
HEADER = struct.Struct("<4H")
STEPS_PER_PIXEL = 32  # positions are stored as int16


@dataclass(frozen=True)
class Codes:
    joined: np.ndarray  # uint64[words]: the global members' bits, in the model's order
    local: np.ndarray  # uint64[n, 2]
    offsets: np.ndarray  # float32[n, 2]: x and y of each local code from the photo's middle
    shape: tuple[int, int]  # working height and width

    def to_bytes(self) -> bytes:
        header = HEADER.pack(len(self.joined), len(self.offsets), *self.shape[::-1])
        points = np.rint(self.offsets * STEPS_PER_PIXEL).astype("<i2")
        return b"".join((header, self.joined.tobytes(), self.local.tobytes(), points.tobytes()))

    @classmethod
    def without_points(cls, joined: np.ndarray) -> "Codes":
        return cls(joined, np.empty((0, 2), np.uint64), np.empty((0, 2), np.float32), (0, 0))

    @classmethod
    def from_bytes(cls, blob: bytes) -> "Codes":
        words, count, width, height = HEADER.unpack_from(blob.ljust(HEADER.size, b"\xff"))
        end_of_bits = HEADER.size + 8 * words + 16 * count
        if len(blob) != end_of_bits + 4 * count:
            raise GalleryError("a photo's codes are damaged: run `edge-reid gallery rebuild`")
        bits = np.frombuffer(blob, "<u8", words + 2 * count, HEADER.size).copy()
        points = np.frombuffer(blob, "<i2", 2 * count, end_of_bits).astype(np.float32)
        points /= STEPS_PER_PIXEL
        return cls(
            bits[:words], bits[words:].reshape(-1, 2), points.reshape(-1, 2), (height, width)
        )


def pack_signs(outputs: np.ndarray) -> np.ndarray:
    """float[..., 64 × words] -> uint64[..., words]; output i is bit i % 64 of word i // 64."""
    return np.packbits(outputs > 0, axis=-1, bitorder="little").view("<u8")
