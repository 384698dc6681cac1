"""How fit a crop is for matching, and what to change if it is not."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_reid import images
from edge_reid.features.surface import working_size
from edge_reid.features.texture import has_texture

SMEARED = 0.6  # sharp simulated surfaces have 0.3 to 0.5, and lose their names from about 0.7
STEEPEST = 0.99  # a quantile of the gradients: the mean would take a coarse texture for blur
STREAKED = 0.15  # of smear, between two directions: motion blurs only one
DARK, GLARE = 20, 0.05  # a median grey level, and a share of pixels that are white
LEAST_PIXELS = 200 * 120


@dataclass(frozen=True)
class Quality:
    blur: float  # from 0 to 1
    textured: bool
    brightness: int
    advice: tuple[str, ...]


def _smears(grey: np.ndarray) -> tuple[float, float]:
    """Across and down, the share of the steepest gradients that survives a further blur."""
    small = images.resize(grey, *working_size(grey.shape)).astype(np.float32)
    soft = cv2.GaussianBlur(small, (0, 0), 1)  # or noise would pass for sharpness

    def surviving(plane: np.ndarray) -> float:
        both = (plane, cv2.blur(plane, (9, 1)))
        before, after = (np.quantile(np.abs(np.diff(each)), STEEPEST) for each in both)
        return min(float(after / before), 1.0) if before > 0 else 1.0

    return surviving(soft), surviving(np.ascontiguousarray(soft.T))


def smear(grey: np.ndarray) -> float:
    return max(_smears(grey))


def quality_of(crop: np.ndarray) -> Quality:
    grey = cv2.cvtColor(images.load(crop), cv2.COLOR_BGR2GRAY)
    across, down = _smears(grey)
    blur, textured, brightness = max(across, down), has_texture(grey), int(np.median(grey))
    blurred, streaked = blur > SMEARED, abs(across - down) > STREAKED
    faults = {
        "Too dark: add light.": brightness < DARK,
        "Glare: shorten the exposure, or light from the side.": np.mean(grey > 250) > GLARE,
        "Too few pixels: move closer, or raise --size.": grey.size < LEAST_PIXELS,
        "Motion blur: shorten the exposure, and add light.": blurred and streaked,
        "Out of focus: turn the lens until the blur figure is lowest.": blurred and not streaked,
        "No texture: put an object in the region, then focus on it.": not textured,
    }
    return Quality(blur, textured, brightness, tuple(a for a, found in faults.items() if found))
