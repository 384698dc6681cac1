"""A path, encoded bytes or an array -> BGR pixels. A PhotoError's message is the cause alone."""

import hashlib
import os
import stat
from typing import TypeAlias

import cv2
import numpy as np

from edge_reid.errors import PhotoError
from edge_reid.images import formats, jpeg, sizes
from edge_reid.images.resampling import box_reduce

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Source: TypeAlias = Encoded | np.ndarray

DIGEST_BYTES = 16
# What cameras put in 16-bit files, which rarely record it: the brightest pixel tells.
SENSOR_BITS = (8, 10, 12, 16)


def load(source: Source) -> np.ndarray:
    """Upright, contiguous BGR uint8[H, W, 3]; a large photo is reduced to 0.1 to 0.4 megapixels.

    An array that is in this form already is not copied.
    """
    if isinstance(source, np.ndarray):
        return _from_array(source)
    data = read(source)
    if data.startswith(jpeg.SIGNATURE):
        return np.ascontiguousarray(jpeg.decode(data))
    return _from_array(formats.decode(data))


def load_whole(source: Encoded) -> np.ndarray:
    """As `load`, at full size."""
    data = read(source)
    if not data.startswith(jpeg.SIGNATURE):
        return _from_array(formats.decode(data), reduce=False)
    jpeg.decode(data)  # refuses what is cut short or too large
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise PhotoError("the JPEG cannot be read at full size")
    return pixels


def read(source: Encoded) -> bytes:
    """The encoded bytes. Read once, they serve both `load` and `digest`."""
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        sizes.check_file_size(len(data))
        return data
    if not isinstance(source, str | os.PathLike):
        raise PhotoError(f"a photo is a path, bytes or an array, not {type(source).__name__}")
    try:
        status = os.stat(source)  # noqa: PTH116 (building a Path takes longer than the read)
        if stat.S_ISDIR(status.st_mode):
            readable = os.access(source, os.R_OK)
            raise PhotoError("a folder, not a photo" if readable else "permission denied")
        if not stat.S_ISREG(status.st_mode):
            raise PhotoError("not a regular file")  # a pipe or device might never end
        sizes.check_file_size(status.st_size)
        with open(source, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except FileNotFoundError as error:
        raise PhotoError("no such file") from error
    except OSError as error:
        raise PhotoError((error.strerror or "cannot be read").lower()) from error
    except ValueError as error:
        raise PhotoError("not a valid path") from error


def digest(source: Source) -> bytes:
    """A 16-byte hash of a file's bytes, or of an array's shape, type and pixels."""
    if isinstance(source, np.ndarray):
        _check_array(source)
        content = hashlib.sha256(f"{source.shape}{source.dtype.str}".encode())
        content.update(np.ascontiguousarray(source).data)
    else:
        content = hashlib.sha256(read(source))
    return content.digest()[:DIGEST_BYTES]


def _check_array(pixels: np.ndarray) -> None:
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise PhotoError(
            f"the pixels are {pixels.dtype}: convert them to uint8 (0 to 255) or uint16"
        )
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PhotoError(
            f"the array's shape is {pixels.shape}: give (height, width) for grey, "
            "(height, width, 3) for BGR or (height, width, 4) for BGRA"
        )
    sizes.check_size(pixels.shape[1], pixels.shape[0])


def _from_array(pixels: np.ndarray, reduce: bool = True) -> np.ndarray:
    _check_array(pixels)
    height, width = pixels.shape[:2]
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.itemsize == 2:
        pixels = _to_8_bits(pixels[..., :3] if pixels.ndim == 3 else pixels)
    factor = sizes.reduction(width, height) if reduce else 1
    pixels = box_reduce(np.ascontiguousarray(pixels), factor)
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR) if pixels.shape[2] == 4 else pixels


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    pixels = np.ascontiguousarray(pixels, np.uint16)  # in this machine's byte order
    used = int(pixels.max()).bit_length()
    bits = next(bits for bits in SENSOR_BITS if bits >= used)
    return cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))
