"""PNG, WebP, TIFF, BMP, HEIC and AVIF, and the EXIF orientation of every format.

Pillow reads the headers, and is imported only here and only when needed: a plain JPEG does without.
"""

import importlib
import io
import logging
import re
import warnings
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from edge_reid.errors import PhotoError
from edge_reid.images import sizes

# But for HEIC, keyed by the names of Pillow's plugins.
SIGNATURES = {
    "Png": re.compile(rb"\x89PNG"),
    "WebP": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "Tiff": re.compile(rb"II[*+]\0|MM\0[*+]"),
    "Bmp": re.compile(rb"BM.{12}[\x0c-\x7c]\0\0\0", re.DOTALL),
    "Avif": re.compile(rb"....ftypavi[fs]", re.DOTALL),
    "Heic": re.compile(rb"....ftyp(he[iv].|m[is]f1)", re.DOTALL),
}
ORIENTATION_TAG = 0x0112
EXIF_REACH = 1 << 20  # EXIF precedes the pixels, behind at most a colour profile
# cv2.flip's code for each EXIF orientation; 5 to 8 are transposed first.
FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}

logging.getLogger("PIL").addHandler(logging.NullHandler())  # else its errors reach stderr


def decode(data: bytes) -> np.ndarray:
    """Upright uint8 or uint16 pixels at full size: grey, BGR or BGRA."""
    kind = next((kind for kind, start in SIGNATURES.items() if start.match(data)), None)
    if kind is None:
        raise PhotoError("not a JPEG, PNG, BMP, TIFF, WebP, HEIC or AVIF image")
    try:
        if kind == "Heic":
            return _decode_heic(data)
        image: Any = None if kind == "Tiff" else open_header(kind, data)
        sizes.check_size(*_tiff_size(data) if image is None else image.size)
        if kind in ("Tiff", "Bmp"):
            return _decode_with_opencv(data)
        # OpenCV's libpng writes to stderr, and cannot be silenced.
        pixels = _decode_png(image, data) if kind == "Png" else _decode_with_pillow(image)
        return upright(pixels, _orientation(image))
    except PhotoError:
        raise
    except MemoryError as error:
        raise PhotoError("too large for this machine's memory") from error
    except Exception as error:  # on damaged files, Pillow raises nearly every built-in type
        raise PhotoError(
            f"the {kind.upper()} is truncated, damaged or of an unsupported kind"
        ) from error


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, FLIPS[orientation]) if orientation in FLIPS else pixels


def jpeg_orientation(data: bytes) -> int:
    if data.find(b"Exif\0\0", 0, EXIF_REACH) >= 0:
        with suppress(Exception):  # the pixels are sound, whatever the metadata is
            return _orientation(open_header("Jpeg", data))
    return 1


def open_header(kind: str, data: bytes) -> Any:
    """A Pillow image, not yet decoded. Unlike Image.open, it leaves size limits to us."""
    return getattr(_plugin(kind), f"{kind}ImageFile")(io.BytesIO(data))


def _tiff_size(data: bytes) -> tuple[int, int]:
    """From the bare tags, since Pillow holds a TIFF image to a lower limit of its own."""
    plugin, file = _plugin("Tiff"), io.BytesIO(data)
    tags = plugin.ImageFileDirectory_v2(data[: 16 if b"+" in data[:4] else 8])  # + is BigTIFF
    file.seek(tags.next)
    tags.load(file)
    return tags[plugin.IMAGEWIDTH], tags[plugin.IMAGELENGTH]


def _plugin(kind: str) -> Any:
    # Odd metadata makes the plugins warn. catch_warnings would not be safe among threads.
    warnings.filterwarnings("ignore", module=r"PIL\.\w+ImagePlugin")
    return importlib.import_module(f"PIL.{kind}ImagePlugin")


def _orientation(image: Any) -> int:
    with suppress(Exception):  # damaged EXIF is no reason to refuse a photo
        if (orientation := image.getexif().get(ORIENTATION_TAG)) in range(1, 9):
            return int(orientation)
    return 1


def _decode_heic(data: bytes) -> np.ndarray:
    """libheif turns it upright. Its EXIF orientation only repeats that."""
    import pillow_heif

    image = pillow_heif.open_heif(io.BytesIO(data), bgr_mode=True)
    sizes.check_size(*image.size)
    return np.array(image)


def _decode_with_opencv(data: bytes) -> np.ndarray:
    """Keeps 16-bit colour and applies a TIFF's orientation; Pillow's libtiff writes to stderr."""
    log: Any = getattr(cv2.utils, "logging", cv2)  # moved between OpenCV's versions
    log.setLogLevel(0)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError("OpenCV cannot decode it")
    return pixels


def _decode_with_pillow(image: Any) -> np.ndarray:
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("1", "L", "LA"):
        return np.array(image.convert("L"))
    if image.mode == "P":
        image = image.convert("RGBA")  # straight to RGB, a transparent palette warns
    return cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)


def _decode_png(image: Any, data: bytes) -> np.ndarray:
    open_header("Png", data).verify()  # decoding alone skips the checksums
    layout = image.tile[0][3]
    pixels = _decode_with_pillow(image)
    # Of 16-bit colour Pillow keeps the high bytes, which for 10-bit data are nearly black.
    # Told that the byte order is the opposite, it gives the low ones.
    if layout in ("RGB;16B", "RGBA;16B"):
        low = _unpack_png(data, layout.replace("16B", "16L"))[..., 2::-1]
    elif layout == "LA;16B":
        low = _unpack_png(data, "RGBA")[..., 1:2]
    else:
        return pixels
    return pixels.astype(np.uint16) << 8 | low


def _unpack_png(data: bytes, layout: str) -> np.ndarray:
    image = open_header("Png", data)
    image.tile = [image.tile[0]._replace(args=layout)]
    return np.asarray(image)
