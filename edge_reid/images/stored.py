"""The small colour JPEG that a gallery keeps of each enrolment photo."""

import math

import numpy as np
import simplejpeg

from edge_reid.images.resampling import resize
from edge_reid.images.sizes import WORKING_PIXELS

MAX_BYTES = 26_000  # 100,000 photos in under 3 GB
MAX_QUALITY = 98  # faint texture, such as skin's, is a grey level or two deep
FIRST_QUALITY = 85  # near where fine texture usually ends up
# A textured photo's size goes as the quantiser step to the minus this; it only steers the search.
SIZE_EXPONENT = 0.55


def stored_copy(pixels: np.ndarray) -> bytes:
    """BGR uint8[H, W, 3] as a JPEG of at most WORKING_PIXELS, at the best quality that fits."""
    height, width = pixels.shape[:2]
    scale = min(1.0, math.sqrt(WORKING_PIXELS / (width * height)))
    height = max(1, round(height * scale))
    pixels = resize(pixels, min(round(width * scale), WORKING_PIXELS // height), height)

    best = b""
    lowest, highest, quality = 1, MAX_QUALITY, FIRST_QUALITY  # the range still untried
    while lowest <= highest:
        # Colour at half resolution leaves the bytes to luma, which is what gets matched.
        jpeg = simplejpeg.encode_jpeg(pixels, quality, "BGR", "420", fastdct=False)
        if len(jpeg) <= MAX_BYTES:
            best, lowest = jpeg, quality + 1
        else:
            highest = quality - 1
        quality = min(max(_likely_quality(quality, len(jpeg)), lowest), highest)
    return best or jpeg


def _likely_quality(quality: int, size: int) -> int:
    """The quality that should just fit, given the size at another, on libjpeg's scale of steps."""
    step = 5000 / quality if quality < 50 else 200 - 2 * quality
    step *= (size / MAX_BYTES) ** (1 / SIZE_EXPONENT)
    return int(5000 / step if step > 100 else 100 - step / 2)
