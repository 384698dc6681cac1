"""The picture that `watch --setup` saves, for aiming a camera that has no screen."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge_reid.errors import UsageError
from edge_reid.files import staged
from edge_reid.station.watch.cameras import SourceError
from edge_reid.station.watch.frames import Frame
from edge_reid.station.watch.quality import SMEARED, quality_of
from edge_reid.station.watch.region import Region, cut

SUFFIXES = (".jpg", ".jpeg", ".png")
SECONDS = 5.0  # long enough for the exposure to settle and for an object to come by
WIDTH, LINE = 1280, 34  # of the picture, and of a line of its text
GREEN, AMBER, WHITE, BLACK = (90, 220, 90), (40, 180, 255), (255, 255, 255), (0, 0, 0)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"--setup saves a picture: give a name that ends in {', '.join(SUFFIXES)}")


def most_detailed(frames: Iterable[Frame], region: Region | None) -> np.ndarray:
    """Of the first seconds, the frame likeliest to have an object in the region."""
    best, most, start = None, -1.0, None
    for frame in frames:
        start = frame.clock if start is None else start
        if frame.clock - start > SECONDS:
            break
        grey = cv2.cvtColor(cut(frame.pixels, region), cv2.COLOR_BGR2GRAY)
        detail = cv2.absdiff(cv2.blur(grey, (3, 3)), cv2.blur(grey, (9, 9))).mean()
        if detail > most:
            best, most = frame.pixels, float(detail)
    if best is None:
        raise SourceError("stopped before the first frame")
    return best


def save_advice(path: Path, frame: np.ndarray, region: Region | None) -> dict[str, Any]:
    """Draw the frame with a grid, the region and the advice, and return the same as a record."""
    height, width = frame.shape[:2]
    found = quality_of(cut(frame, region))
    hint = () if region else ("The region is the whole frame: fit --roi X,Y,W,H to one object.",)
    advice = [*(found.advice or ("Light, focus and texture are good.",)), *hint]
    region = region or Region(0, 0, width, height)
    figures = (
        f"frame {width} x {height}, region {region}, blur {found.blur:.2f} (keep under {SMEARED}), "
        f"brightness {found.brightness}, texture {'found' if found.textured else 'missing'}"
    )
    scale, colour = WIDTH / width, AMBER if found.advice else GREEN
    picture = cv2.resize(frame, (WIDTH, round(height * scale)), interpolation=cv2.INTER_AREA)
    _draw_grid(picture, scale, step=100 * max(1, round(width / WIDTH)))
    box = [round(scale * n) for n in (region.x, region.y, region.width, region.height)]
    cv2.rectangle(picture, box, colour, 3)
    panel = np.zeros((LINE * (len(advice) + 1) + LINE // 2, WIDTH, 3), np.uint8)
    for row, line in enumerate([figures, *advice]):
        _write(panel, line, (14, LINE * (row + 1)), 0.65, colour if row else WHITE)
    with staged(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, np.vstack([picture, panel]))[1].tobytes())
    return {
        "image": str(path), "width": width, "height": height, "roi": str(region),
        "blur": round(found.blur, 3), "brightness": found.brightness, "texture": found.textured,
        "good": not found.advice, "advice": advice, "summary": figures,
    }  # fmt: skip


def _draw_grid(picture: np.ndarray, scale: float, step: int) -> None:
    """Numbered in the frame's own pixels, so that --roi can be read off it."""
    for n in range(step, round(max(picture.shape) / scale), step):
        at = round(n * scale)
        for line in (picture[:, at : at + 1], picture[at : at + 1]):
            line[:] = line // 2 + 90
        for x, y in ((at + 2, 0), (0, at + 2)):
            cv2.rectangle(picture, (x, y, 48, 20), BLACK, cv2.FILLED)
            _write(picture, str(n), (x + 3, y + 15), 0.5, WHITE)


def _write(
    picture: np.ndarray, text: str, at: tuple[int, int], size: float, colour: tuple[int, int, int]
) -> None:
    cv2.putText(picture, text, at, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)
