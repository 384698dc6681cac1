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
PANEL, GAP = 400, 12  # pixels: a photo's longer side, and the margin
COLUMNS = tuple(GAP + column * (PANEL + GAP) for column in range(3))  # their left edges
WIDTH = COLUMNS[-1] + PANEL + GAP
PAIRS = 24  # more lines hide the photos
# BGR. Cyan stands out on wood and on metal.
AGREE, DIFFER, POINT = (90, 200, 40), (50, 50, 235), (255, 235, 0)
INK, PAPER = (20, 20, 20), (255, 255, 255)


def draw(
    query: Photo, found: Decision, names: Sequence[str], threshold: float, enrolled: Enrolled
) -> np.ndarray:
    """BGR. Each row: the query, a candidate with the matched points, and where textures agree."""
    left = _panel(query.pixels)
    tall = query.log.shape[0] > query.log.shape[1]  # the judge's canvas is always wide
    rows = [_caption([_verdict(found, names, threshold)], size=22)]
    for candidate, name in list(zip(found.candidates, names, strict=True))[:CANDIDATES]:
        evidence = found.evidence.get(candidate.row)
        right = _panel(images.load(enrolled.stored_copy(candidate.row)))
        if evidence is None or evidence.odds is None:
            row, texture = _row([left, right]), "textures not compared"
        else:
            row = _row([left, right, _agreement(left, evidence.odds.T if tall else evidence.odds)])
            texture = "textures: green agrees, red differs, grey cannot tell"
        points = ""
        if evidence is not None:
            _join_points(row, evidence, left, right)
            points = f", with {len(evidence.here)} matched points"
        rows += [_caption([f"query{points}", f"score {candidate.score:.2f}: {name}", texture]), row]
    if not found.candidates:
        rows += [_caption(["query", "no candidate"]), _row([left])]
    return np.vstack(rows)


def _verdict(found: Decision, names: Sequence[str], threshold: float) -> str:
    if found.owner is not None:
        return f"{names[0]}: its score reaches the threshold of {threshold:.2f}"
    if found.candidates and found.candidates[0].score >= threshold:
        return "Unknown: two identities fit about equally"
    return f"Unknown: no score reaches the threshold of {threshold:.2f}"


def _panel(pixels: np.ndarray) -> np.ndarray:
    """Resized, and brightened because gate photos are too dark to judge by eye."""
    scale = PANEL / max(pixels.shape[:2])
    height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
    pixels = images.resize(pixels, width, height)
    return cv2.convertScaleAbs(pixels, alpha=max(220 / max(float(np.percentile(pixels, 99)), 1), 1))


def _row(panels: list[np.ndarray]) -> np.ndarray:
    row = np.full((max(map(len, panels)) + GAP, WIDTH, 3), PAPER, np.uint8)
    for x, panel in zip(COLUMNS, panels, strict=False):
        row[: panel.shape[0], x : x + panel.shape[1]] = panel
    return row


def _caption(texts: list[str], size: int = 16) -> np.ndarray:
    strip = Image.new("RGB", (WIDTH, size + 14), PAPER)
    pen, font = ImageDraw.Draw(strip), ImageFont.load_default(size)
    for x, text in zip(COLUMNS, texts, strict=False):
        pen.rectangle((x - GAP, 0, strip.width, strip.height), PAPER)  # cuts a long name
        pen.text((x, 6), text, INK, font)
    return np.asarray(strip)


def _join_points(row: np.ndarray, evidence: Evidence, left: np.ndarray, right: np.ndarray) -> None:
    ends = []
    for x, points, panel in (
        (COLUMNS[0], evidence.here, left),
        (COLUMNS[1], evidence.there, right),
    ):
        to_panel = scaling(working_size(panel.shape)[::-1], panel.shape)
        placed = points[:PAIRS] @ to_panel[:2, :2] + to_panel[:2, 2] + (x, 0)
        ends.append(np.rint(placed).astype(int).tolist())
    lines = row.copy()
    for here, there in zip(*ends, strict=True):
        cv2.line(lines, here, there, POINT, 1, cv2.LINE_AA)
    cv2.addWeighted(lines, 0.7, row, 0.3, 0, row)
    for point in (*ends[0], *ends[1]):
        cv2.circle(row, point, 5, INK, 2, cv2.LINE_AA)
        cv2.circle(row, point, 5, POINT, 1, cv2.LINE_AA)


def _agreement(panel: np.ndarray, odds: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(panel, cv2.COLOR_BGR2GRAY)[..., None]
    verdicts = np.nan_to_num(np.tanh(odds / 2))
    verdicts = cv2.resize(verdicts, panel.shape[1::-1])[..., None]
    tint = 0.45 * np.abs(verdicts)
    return (grey * (1 - tint) + np.where(verdicts > 0, AGREE, DIFFER) * tint).astype(np.uint8)
