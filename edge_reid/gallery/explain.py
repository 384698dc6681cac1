"""A picture of a match: the query beside its best candidates, and the evidence for each."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge_reid import images
from edge_reid.features.photo import Photo
from edge_reid.features.surface import scaling, working_size
from edge_reid.search.matcher import Decision
from edge_reid.search.surfaces import Enrolled, Evidence

CANDIDATES = 3
PANEL, GAP, LINE = 400, 12, 30  # pixels: a photo's longer side, the margin, a caption's height
PAIRS = 24  # more lines hide the photos
AGREE, DIFFER, POINT, PAPER = (90, 200, 40), (50, 50, 235), (0, 220, 255), 255  # BGR


def draw(query: Photo, found: Decision, names: Sequence[str], enrolled: Enrolled) -> np.ndarray:
    """BGR. Each row: the query, a candidate with the matched points, and where textures agree."""
    answer = "unknown" if found.owner is None else names[0]
    left = _panel(query.pixels)
    rows = [_caption(f"Answer: {answer}", 22)]
    for candidate, name in list(zip(found.candidates, names, strict=True))[:CANDIDATES]:
        evidence = found.evidence.get(candidate.row)
        right = _panel(images.load(enrolled.stored_copy(candidate.row)))
        row = _row([left, right, _agreement(left, evidence)])
        points = ""
        if evidence is not None:
            _join_points(row, evidence, left, right)
            points = f", {len(evidence.here)} points agree"
        judged = evidence is not None and evidence.odds is not None
        third = "texture: green agrees, red differs" if judged else "texture not compared"
        rows += [_caption(["query", f"{candidate.score:.2f}{points}: {name}", third], 16), row]
    if not found.candidates:
        rows += [_caption(["query", "no candidate"], 16), _row([left])]
    return np.vstack(rows)


def _panel(pixels: np.ndarray) -> np.ndarray:
    """Resized, and brightened because gate photos are too dark to judge by eye."""
    height, width = (
        max(round(side * PANEL / max(pixels.shape[:2])), 1) for side in pixels.shape[:2]
    )
    pixels = images.resize(pixels, width, height)
    return cv2.convertScaleAbs(pixels, alpha=max(220 / max(np.percentile(pixels, 99), 1), 1))


def _row(panels: list[np.ndarray]) -> np.ndarray:
    height = max(len(panel) for panel in panels) + GAP
    row = np.full((height, 3 * (PANEL + GAP) + GAP, 3), PAPER, np.uint8)
    for column, panel in enumerate(panels):
        x = GAP + column * (PANEL + GAP)
        row[: panel.shape[0], x : x + panel.shape[1]] = panel
    return row


def _caption(texts: str | list[str], size: int) -> np.ndarray:
    strip = Image.new("RGB", (3 * (PANEL + GAP) + GAP, LINE + size - 16), (PAPER,) * 3)
    pen, font = ImageDraw.Draw(strip), ImageFont.load_default(size)
    for column, text in enumerate([texts] if isinstance(texts, str) else texts):
        x = GAP + column * (PANEL + GAP)
        pen.rectangle((x - GAP, 0, strip.width, strip.height), (PAPER,) * 3)  # cuts a long name
        pen.text((x, 6), text, (20, 20, 20), font)
    return np.asarray(strip)


def _join_points(row: np.ndarray, evidence: Evidence, left: np.ndarray, right: np.ndarray) -> None:
    ends = []
    for column, (points, panel) in enumerate(((evidence.here, left), (evidence.there, right))):
        to_panel = scaling(working_size(panel.shape)[::-1], panel.shape)
        placed = points[:PAIRS] @ to_panel[:2, :2] + to_panel[:2, 2]
        ends.append(
            np.rint(placed + np.array([GAP + column * (PANEL + GAP), 0])).astype(int).tolist()
        )
    lines = row.copy()
    for here, there in zip(*ends, strict=True):
        cv2.line(lines, here, there, POINT, 1, cv2.LINE_AA)
    cv2.addWeighted(lines, 0.5, row, 0.5, 0, row)
    for point in (*ends[0], *ends[1]):
        cv2.circle(row, point, 4, POINT, 1, cv2.LINE_AA)


def _agreement(panel: np.ndarray, evidence: Evidence | None) -> np.ndarray:
    grey = cv2.cvtColor(cv2.cvtColor(panel, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    if evidence is None or evidence.odds is None:
        return grey
    verdicts = np.nan_to_num(np.tanh(evidence.odds / 2))
    verdicts = verdicts.T if panel.shape[0] > panel.shape[1] else verdicts
    verdicts = cv2.resize(verdicts, panel.shape[1::-1])[..., None]
    tint = 0.55 * np.abs(verdicts)
    return (grey * (1 - tint) + np.where(verdicts > 0, AGREE, DIFFER) * tint).astype(np.uint8)
