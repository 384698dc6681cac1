"""Which photo sizes are accepted, and how far a large photo is reduced on loading."""

from edge_reid.errors import PhotoError

MAX_FILE_BYTES = 1_000_000_000  # holds an uncompressed colour photo of MAX_PIXELS
MAX_PIXELS = 250_000_000  # the largest phone sensors have 200 million
MAX_SIDE = 65_500  # the most that libjpeg handles
MIN_SIDE = 16  # anything smaller holds no texture
WORKING_PIXELS = 100_000  # no member looks at more detail than this


def check_file_size(size: int) -> None:
    if size == 0:
        raise PhotoError("the file is empty")
    if size > MAX_FILE_BYTES:
        raise PhotoError(f"too large: {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE:
        raise PhotoError(f"too small: {width}x{height} pixels, and each side needs {MIN_SIDE}")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise PhotoError(
            f"too large: {width}x{height} pixels, and the limit is "
            f"{MAX_PIXELS // 1_000_000} megapixels and {MAX_SIDE:,} a side"
        )


def reduction(width: int, height: int) -> int:
    """The greatest factor that leaves WORKING_PIXELS: a power of two, as JPEG decoders offer."""
    factor = 1
    while (
        width * height >= WORKING_PIXELS * (2 * factor) ** 2
        and min(width, height) >= MIN_SIDE * 2 * factor
    ):
        factor *= 2
    return factor
