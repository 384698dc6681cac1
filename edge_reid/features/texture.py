"""Is there more in a photo than sensor noise? Noise matches itself, and never a second photo."""

import cv2
import numpy as np

from edge_reid import images
from edge_reid.features.surface import block_level, blur, gaussian, working_size

INNER, OUTER = gaussian(1.3), gaussian(2.2)
# Blind to lines, edges and shading; white noise gives it a mean magnitude of 1 per unit of σ.
NOISE_FILTER = (np.outer([1, -2, 1], [1, -2, 1]) / 4.79).astype(np.float32)
TEXTURED_SHARE = 0.4  # of the photo, at least
# Contrasts are in grey levels, in the band that points come from. Palms have 0.5 to 2.
LEAST_CONTRAST = 0.3  # about what JPEG makes of a blank photo's noise
SURE_CONTRAST = 0.8  # above this, even a texture as fine as noise is more likely sand than a sensor
OVER_NOISE = 0.6  # in between, contrast over the noise's σ; compressed noise reaches this


def has_texture(grey: np.ndarray) -> bool:
    small = images.resize(grey, *working_size(grey.shape)).astype(np.float32)
    inner = blur(small, INNER)
    contrast = block_level(inner - blur(inner, OUTER), 1 - TEXTURED_SHARE)
    if not LEAST_CONTRAST < contrast < SURE_CONTRAST:
        return contrast > LEAST_CONTRAST
    noise = block_level(cv2.filter2D(grey, cv2.CV_32F, NOISE_FILTER), 0.5)
    return bool(contrast > OVER_NOISE * noise * (small.size / grey.size) ** 0.5)
