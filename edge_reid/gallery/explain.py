"""The evidence for a match, and a picture of it: the query beside its best candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Findings:
    """What comparing two photos showed, in terms that fit any size they are drawn at."""

    points: np.ndarray  # [n, 2, 2]: each pair's x and y in either photo, from 0 to 1
    agreement: np.ndarray | None  # a grid over the query, from -1 (differs) to 1; None if skipped


def findings(query: Photo, enrolled: np.ndarray, evidence: Evidence | None) -> Findings:
    if evidence is None:
        return Findings(np.zeros((0, 2, 2)), None)
    ends = []
    for points, shape in ((evidence.here, query.pixels.shape), (evidence.there, enrolled.shape)):
        to_pixels = scaling(working_size(shape)[::-1], shape)
        ends.append((points @ to_pixels[:2, :2] + to_pixels[:2, 2] + 0.5) / shape[1::-1])
    if evidence.odds is None:
        return Findings(np.stack(ends, 1), None)
    tall = query.log.shape[0] > query.log.shape[1]  # the judge's canvas is always wide
    odds = evidence.odds.T if tall else evidence.odds
    return Findings(np.stack(ends, 1), np.nan_to_num(np.tanh(odds / 2)))


def draw(
    query: Photo, found: Decision, names: Sequence[str], threshold: float, enrolled: Enrolled
) -> np.ndarray:
    """BGR. Each row: the query, a candidate with the matched points, and where textures agree."""
    left = _panel(query.pixels)
    rows = [_caption([_verdict(found, names, threshold)], size=22)]
    for candidate, name in list(zip(found.candidates, names, strict=True))[:CANDIDATES]:
        evidence = found.evidence.get(candidate.row)
        pixels = images.load(enrolled.stored_copy(candidate.row))
        right, shown = _panel(pixels), findings(query, pixels, evidence)
        if shown.agreement is None:
            row, texture = _row([left, right]), "textures not compared"
        else:
            row = _row([left, right, _agreement(left, shown.agreement)])
            texture = "textures: green agrees, red differs, grey cannot tell"
        points = ""
        if evidence is not None:
            _join_points(row, shown.points[:PAIRS], left, right)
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


def _join_points(row: np.ndarray, points: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    ends = [
        (points[:, side] * panel.shape[1::-1] + (COLUMNS[side], 0)).astype(int).tolist()
        for side, panel in enumerate((left, right))
    ]
    lines = row.copy()
    for here, there in zip(*ends, strict=True):
        cv2.line(lines, here, there, POINT, 1, cv2.LINE_AA)
    cv2.addWeighted(lines, 0.7, row, 0.3, 0, row)
    for point in (*ends[0], *ends[1]):
        cv2.circle(row, point, 5, INK, 2, cv2.LINE_AA)
        cv2.circle(row, point, 5, POINT, 1, cv2.LINE_AA)


def _agreement(panel: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(panel, cv2.COLOR_BGR2GRAY)[..., None]
    verdicts = cv2.resize(verdicts, panel.shape[1::-1])[..., None]
    tint = 0.45 * np.abs(verdicts)
    return (grey * (1 - tint) + np.where(verdicts > 0, AGREE, DIFFER) * tint).astype(np.uint8)
