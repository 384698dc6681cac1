"""Strict, reduced JPEG decoding. simplejpeg is the fastest decoder, and reports every warning."""

import re
from contextlib import suppress

import numpy as np
import simplejpeg

from edge_reid.errors import PhotoError
from edge_reid.images import formats, sizes
from edge_reid.images.resampling import box_reduce

SIGNATURE = b"\xff\xd8\xff"
END_MARKER = b"\xff\xd9"
ENDS_EARLY = "the JPEG is truncated or damaged: its data ends early"
MAX_DECODER_REDUCTION = 8
MAX_STRAY_BYTES = 8  # webcams leave a few before a marker; damage leaves whole blocks
FILLER = bytes(range(1, 255))  # anything that holds no marker
BLANK_SECTOR = bytes(512)
# The code counts of the standard's luma AC table, which nearly every camera uses.
STANDARD_CODES = bytes([0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125])


def decode(data: bytes) -> np.ndarray:
    """Upright BGR uint8[H, W, 3], reduced by `sizes.reduction`."""
    try:
        pixels, width, height = _decode_strictly(data)
    except (ValueError, KeyError) as warning:
        pixels, width, height = _decode_despite(warning, data)
    if _has_blank_sector(data):
        raise PhotoError("the JPEG is damaged: part of its data is blank")
    step = _decoder_reduction(width, height)
    whole_blocks = pixels[: height // step, : width // step]
    pixels = box_reduce(whole_blocks, sizes.reduction(width, height) // step)
    return formats.upright(pixels, formats.jpeg_orientation(data))


def decode_grey(jpeg: bytes) -> np.ndarray:
    """The luma, uint8[H, W], of a JPEG that `stored_copy` made."""
    try:
        return simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0]
    except (ValueError, KeyError) as error:
        raise _damaged(error) from error


def _decoder_reduction(width: int, height: int) -> int:
    sizes.check_size(width, height)
    return min(sizes.reduction(width, height), MAX_DECODER_REDUCTION)


def _decode_strictly(data: bytes) -> tuple[np.ndarray, int, int]:
    """Reduced pixels, and the full width and height."""
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    step = _decoder_reduction(width, height)
    pixels = simplejpeg.decode_jpeg(
        data, "BGR", min_width=-(-width // step), min_height=-(-height // step)
    )
    return pixels, width, height


def _decode_despite(warning: Exception, data: bytes) -> tuple[np.ndarray, int, int]:
    """As `_decode_strictly`, through the lenient Pillow, if the photo is whole after all."""
    try:
        image = formats.open_header("Jpeg", data)
        width, height = image.size
        step = _decoder_reduction(width, height)
        end = data.find(END_MARKER, image.fp.tell())  # past the header's thumbnail
        if end < 0:
            raise PhotoError(ENDS_EARLY)
        if not _is_harmless(str(warning), data, end):
            raise _damaged(warning)
        # libjpeg reports only its first warning, so a harmless one can hide a cut. A whole photo
        # never reads past its own data, so filler there changes nothing.
        filled = formats.open_header("Jpeg", data[:end] + FILLER + END_MARKER)
        for version in (image, filled):
            version.draft(None, (width // step, height // step))
        if image.tobytes() != filled.tobytes():
            raise PhotoError(ENDS_EARLY)
        return np.asarray(image.convert("RGB"))[..., ::-1].copy(), width, height
    except PhotoError:
        raise
    except Exception as error:  # on damaged files, Pillow raises nearly every built-in type
        raise _damaged(warning) from error


def _is_harmless(warning: str, data: bytes, end: int) -> bool:
    """Whether libjpeg's warning is a known habit of cameras, which leaves the pixels intact."""
    try:
        simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return True  # about the header, which Pillow could read all the same
    if stray := re.search(r"(\d+) extraneous bytes", warning):
        padding = end - len(data[:end].rstrip(b"\0"))
        return abs(int(stray[1]) - padding) <= MAX_STRAY_BYTES
    return "Invalid SOS parameters" in warning  # Samsung phones


def _has_blank_sector(data: bytes) -> bool:
    """Whether a power cut or bad card left zeros, which libjpeg often decodes without a warning."""
    if BLANK_SECTOR in data:
        with suppress(Exception):  # a header that only libjpeg can read
            image = formats.open_header("Jpeg", data)
            start = image.fp.tell()
            # Codes fitted to one photo can spell a flat area as zeros; the standard ones cannot.
            in_thumbnails = sum(segment.count(STANDARD_CODES) for _, segment in image.applist)
            standard = data.count(STANDARD_CODES, 0, start) > in_thumbnails
            if standard and not image.info.get("progressive"):
                return BLANK_SECTOR in data[start : data.find(END_MARKER, start)].rstrip(b"\0")
    return False


def _damaged(error: Exception) -> PhotoError:
    if "premature end" in str(error).lower():
        return PhotoError(ENDS_EARLY)
    cause = " ".join(str(error).split()).rpartition("(): ")[2]
    return PhotoError(f"the JPEG is damaged or of an unsupported kind ({cause})")
