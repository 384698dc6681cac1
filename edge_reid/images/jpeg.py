"""Strict, reduced JPEG decoding. simplejpeg is the fastest decoder, and reports every warning."""

import re

import numpy as np
import simplejpeg

from edge_reid.errors import PhotoError
from edge_reid.images import formats, sizes
from edge_reid.images.resampling import box_reduce

SIGNATURE = b"\xff\xd8\xff"
END_MARKER = b"\xff\xd9"
MAX_DECODER_REDUCTION = 8
MAX_STRAY_BYTES = 8  # webcams leave a few before a marker; damage leaves whole blocks
FILLER = bytes(range(1, 255))  # anything that holds no marker


def decode(data: bytes) -> np.ndarray:
    """Upright BGR uint8[H, W, 3], reduced by `sizes.reduction`."""
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
        sizes.check_size(width, height)
        factor = sizes.reduction(width, height)
        step = min(factor, MAX_DECODER_REDUCTION)
        pixels = _decode_whole(data, -(-width // step), -(-height // step))
    except (ValueError, KeyError) as error:
        raise _damaged(error) from error
    pixels = box_reduce(pixels[: height // step, : width // step], factor // step)
    return formats.upright(pixels, formats.jpeg_orientation(data))


def decode_grey(jpeg: bytes) -> np.ndarray:
    """The luma, uint8[H, W], of a JPEG that `stored_copy` made."""
    try:
        return simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0]
    except (ValueError, KeyError) as error:
        raise _damaged(error) from error


def _decode_whole(data: bytes, width: int, height: int) -> np.ndarray:
    def run(data: bytes, strict: bool) -> np.ndarray:
        return simplejpeg.decode_jpeg(
            data, "BGR", min_width=width, min_height=height, strict=strict
        )

    try:
        return run(data, strict=True)
    except ValueError as warning:
        end = data.find(END_MARKER, formats.jpeg_scan_start(data))
        if end < 0:
            raise ValueError("premature end") from warning
        if not _is_harmless(str(warning), data, end):
            raise
        # libjpeg reports only its first warning, so a harmless one can hide a cut. A whole photo
        # never reads past its own data, so filler there changes nothing.
        pixels = run(data, strict=False)
        if not np.array_equal(pixels, run(data[:end] + FILLER + END_MARKER, strict=False)):
            raise ValueError("premature end") from warning
        return pixels


def _is_harmless(warning: str, data: bytes, end: int) -> bool:
    """Whether libjpeg's warning is a known habit of cameras, which leaves the pixels intact."""
    try:
        simplejpeg.decode_jpeg_header(data)
    except ValueError:
        return True  # about the header, which was readable all the same
    if stray := re.search(r"(\d+) extraneous bytes", warning):
        padding = end - len(data[:end].rstrip(b"\0"))
        return abs(int(stray[1]) - padding) <= MAX_STRAY_BYTES
    return "Invalid SOS parameters" in warning  # Samsung phones


def _damaged(error: Exception) -> PhotoError:
    if "premature end" in str(error).lower():
        return PhotoError("the JPEG is truncated or damaged: its data ends early")
    cause = " ".join(str(error).split()).rpartition("(): ")[2]
    return PhotoError(f"the JPEG is damaged or of an unsupported kind ({cause})")
