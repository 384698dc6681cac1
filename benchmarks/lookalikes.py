"""Hard strangers: different objects that share a mark, a pattern, a background or a bad photo.

A `design` fixes all that is shared, the material and the camera included, so two identities of one
design differ only in their own texture and must never match. Nothing here comes from the marks that
the model is trained on: keep it so, or these cases stop testing marks it has never seen.
"""

import string
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from edge_reid.data.simulate import CANVAS_H, CANVAS_W, PHOTO_H, PHOTO_W, photograph, surface

FIRST_IDENTITY = 2_000_000  # above every identity that is trained, tuned or benchmarked on
FRAME = np.array([500, 300])  # the part of the canvas that a camera sees
CENTRE = np.array([CANVAS_W, CANVAS_H]) / 2
ROWS, COLS = np.indices((CANVAS_H, CANVAS_W), np.float32)
SMOOTH = np.full((CANVAS_H, CANVAS_W, 5), (140, 140, 140, 0, 0), np.float32)
CAMERAS = ("lab", "gate", "zinc", "fixed")  # a fixed one lines the shared element up exactly
LETTERS = list(string.ascii_uppercase + string.digits)


@dataclass(frozen=True)
class Coat:
    """What a design does to a surface: albedo × gain + paint. Both are float32[height, width]."""

    gain: np.ndarray
    paint: np.ndarray | None = None
    face: "Coat | None" = None  # goes on first, and moves with the object before a backdrop


@dataclass(frozen=True)
class Case:
    coat: Callable[[Generator], Coat]
    identifiable: bool = True
    smooth: bool = False  # no texture of its own
    backdrop: bool = False  # the coat stays put while the object moves
    cameras: tuple[str, ...] = CAMERAS
    spoil: Callable[[np.ndarray, Generator], np.ndarray] | None = None  # acts on the photo


def _spread(rng: Generator, low: float, high: float) -> float:
    """Log-uniform, so that the small end of a wide range gets its share."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _soft(mask: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)


def _grain(rng: Generator, sigma: float) -> np.ndarray:
    noise = _soft(rng.standard_normal(ROWS.shape, np.float32), sigma)
    return noise / noise.std()


def _word(rng: Generator, length: int) -> str:
    return "".join(rng.choice(LETTERS, length))


def _box(rng: Generator, share: float, centred: bool) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of a rectangle that covers `share` of the frame."""
    width = share ** rng.uniform(0.3, 0.7)
    size = FRAME * (width, share / width)
    middle = CENTRE + (0 if centred else (FRAME - size) / 2 * rng.choice([-0.9, 0.9], 2))
    return tuple(np.round([*(middle - size / 2), *(middle + size / 2)]).astype(int).tolist())


def _inside(box: tuple[int, int, int, int]) -> np.ndarray:
    mask = np.zeros(ROWS.shape, np.float32)
    mask[box[1] : box[3], box[0] : box[2]] = 1
    return mask


def _emblem(rng: Generator) -> np.ndarray:
    """Ink, 0 to 1, of a logo: a border, lettering and a few devices."""
    image = Image.new("L", (CANVAS_W, CANVAS_H))
    draw = ImageDraw.Draw(image)
    left, top, right, bottom = box = _box(rng, rng.uniform(0.12, 0.7), rng.random() < 0.6)
    stroke = int(rng.integers(2, 12))
    draw.rounded_rectangle(box, rng.uniform(0, 0.48) * (bottom - top), None, 255, stroke)
    lines, length = int(rng.integers(1, 4)), int(rng.integers(3, 9))
    size = min((bottom - top) / (lines + 1), 1.3 * (right - left) / length)
    for y in np.linspace(top, bottom, lines + 2)[1:-1]:
        font = ImageFont.load_default(size)
        place = ((left + right) / 2, y)
        draw.text(place, _word(rng, length), 255, font, "mm", stroke_width=stroke // 5)
    for _ in range(rng.integers(0, 7)):
        circle = (rng.uniform(left, right), rng.uniform(top, bottom), rng.uniform(5, 22))
        draw.regular_polygon(circle, int(rng.integers(3, 9)), rng.uniform(0, 360), 255)
    return np.asarray(image, np.float32) / 255


def _plain(rng: Generator) -> Coat:
    return Coat(np.ones_like(ROWS))


def _brand(rng: Generator) -> Coat:
    ink = _emblem(rng)
    # A worn iron burns unevenly, and in the same way every time.
    wear = np.clip(1 + rng.uniform(0, 0.5) * _grain(rng, rng.uniform(1.5, 5)), 0, 1)
    burn = _soft(ink * wear, rng.uniform(0.7, 2.5))
    return Coat((1 - rng.uniform(0.45, 0.92) * burn) * (1 - 0.3 * _soft(ink, 6)))


def _logo(rng: Generator) -> Coat:
    ink = _soft(_emblem(rng), 0.7)
    return Coat(1 - ink, ink * float(rng.choice([15, 60, 200, 240])))


def _watermark(rng: Generator) -> Coat:
    copies = int(rng.integers(1, 5))
    sheet = np.tile(_emblem(rng), (copies, copies))
    ink = cv2.resize(sheet, (CANVAS_W, CANVAS_H), interpolation=cv2.INTER_AREA)
    return Coat(1 + float(rng.choice([-1, 1])) * _spread(rng, 0.04, 0.25) * _soft(ink, 1))


def _label(rng: Generator, centred: bool, least: float = 0.15) -> Coat:
    left, top, right, bottom = box = _box(rng, rng.uniform(least, 0.7), centred)
    image = Image.new("L", (CANVAS_W, CANVAS_H), int(rng.integers(180, 245)))
    draw = ImageDraw.Draw(image)
    y, ink = top + 5, int(rng.integers(10, 70))
    while y < bottom:
        kind, x = rng.choice(["text", "bars", "matrix"], p=[0.66, 0.17, 0.17]), left + 8
        height = int(rng.integers(10, 28) if kind == "text" else rng.integers(24, 64))
        if kind == "text":
            words = " ".join(_word(rng, rng.integers(2, 9)) for _ in range(rng.integers(3, 12)))
            draw.text((x, y), words, ink, ImageFont.load_default(height), stroke_width=height // 22)
        else:
            cell = int(rng.integers(2, 5) if kind == "bars" else rng.integers(3, 8))
            rows, cols = 1 if kind == "bars" else height // cell, (right - left - 16) // cell
            code = Image.fromarray(rng.random((rows, cols)) < 0.5).resize((cols * cell, height))
            draw.bitmap((x, y), code, ink)
        y += height + 4
    paper = _soft(_inside(box), 0.7)
    return Coat(1 - paper, paper * _soft(np.asarray(image), 0.6))


def _decor(rng: Generator) -> np.ndarray:
    """Grey levels of a random texture, as rich in blobs as any object's own."""
    if rng.random() < 0.5:
        elsewhere = 2 * FIRST_IDENTITY + int(rng.integers(1_000_000))
        return surface(str(rng.choice(["lab", "zinc"], p=[0.7, 0.3])), elsewhere)[..., 1]
    octaves = sum(rng.uniform(0.3, 1) * _grain(rng, sigma) for sigma in (1.2, 2.5, 6))
    return 125 * np.exp(_spread(rng, 0.05, 0.3) * octaves)


def _picture_label(rng: Generator) -> Coat:
    paper = _soft(_inside(_box(rng, rng.uniform(0.15, 0.7), rng.random() < 0.5)), 0.7)
    return Coat(1 - paper, paper * _decor(rng))


def _small_print(rng: Generator) -> Coat:
    image, size = Image.new("L", (CANVAS_W, CANVAS_H)), int(rng.integers(9, 24))
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    for y in range(0, CANVAS_H, int(size * rng.uniform(1.2, 2.6))):
        words = " ".join(_word(rng, rng.integers(2, 9)) for _ in range(220 // size))
        draw.text((0, y), words.lower() if size % 2 else words, 255, font)
    return Coat(1 - rng.uniform(0.3, 0.9) / 255 * _soft(np.asarray(image), 0.6))


def _relief(rng: Generator, height: np.ndarray, contrast: float) -> np.ndarray:
    """The gain of a raised shape that is lit from one side."""
    down, across = np.gradient(_soft(height, rng.uniform(1, 2)))
    angle = rng.uniform(0, 2 * np.pi)
    slope = float(np.cos(angle)) * across + float(np.sin(angle)) * down
    return 1 + contrast * slope / np.abs(slope).max()


def _outline(rng: Generator) -> Coat:
    image = Image.new("L", (CANVAS_W, CANVAS_H))
    draw = ImageDraw.Draw(image)
    left, top, right, bottom = box = _box(rng, rng.uniform(0.5, 0.9), True)
    draw.rounded_rectangle(box, rng.uniform(0, 100), 255)
    for _ in range(rng.integers(0, 9)):
        hole = (rng.uniform(left, right), rng.uniform(top, bottom), rng.uniform(5, 20))
        draw.regular_polygon(hole, int(rng.choice([4, 6, 40])), 0, 0)
    depth = cv2.distanceTransform(np.asarray(image), cv2.DIST_L2, 5)
    bevel = _relief(rng, np.minimum(depth, rng.uniform(3, 22)), rng.uniform(0.2, 0.8))
    part = _soft(depth > 0, 0.8)
    return Coat(part * bevel, (1 - part) * rng.uniform(10, 240))


def _pattern(rng: Generator, kind: str, pitches: tuple[float, float]) -> Coat:
    pitch, duty = _spread(rng, *pitches), rng.uniform(0.12, 0.4)
    angle = float(rng.choice([0, np.pi / 2, np.pi / 4, rng.uniform(0, np.pi)]))
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u, v = (COLS * cos + ROWS * sin) / pitch, (ROWS * cos - COLS * sin) / pitch
    if kind == "dots" and rng.random() < 0.5:
        u += np.floor(v) / 2  # staggered rows
    x, y = u - np.floor(u) - 0.5, v - np.floor(v) - 0.5
    if kind == "tread":
        flip = 1 - 2 * ((np.floor(u) + np.floor(v)) % 2)
        lugs = np.hypot((x + flip * y) / 0.8, (x - flip * y) / 0.22) < 1
        return Coat(_relief(rng, lugs, rng.uniform(0.2, 0.8)))
    distance = {"lines": 2 * abs(x), "grid": 2 * np.minimum(abs(x), abs(y)), "dots": np.hypot(x, y)}
    ink = _soft(np.clip((duty - distance[kind]) * pitch + 0.5, 0, 1), 0.7)
    return Coat(1 - float(rng.choice([1, 1, -0.7])) * _spread(rng, 0.12, 0.85) * ink)


def _backdrop(rng: Generator) -> Coat:
    floor = _decor(rng) * rng.uniform(0.4, 1.2)
    if rng.random() < 0.5:
        floor = floor * _pattern(rng, str(rng.choice(["lines", "grid"])), (20, 120)).gain
    return Coat(_soft(_inside(_box(rng, rng.uniform(0.25, 0.75), True)), 0.7), floor)


def _labelled_on_backdrop(rng: Generator) -> Coat:
    """A box whose face is nearly all label, so that only the backdrop has texture."""
    label = _label(rng, centred=True, least=0.25)  # as much of the frame as in `_backdrop`
    assert label.paint is not None
    return Coat(cv2.dilate(1 - label.gain, np.ones((9, 9))), _decor(rng), face=label)


def _machined(rng: Generator) -> Coat:
    """A moulded or pressed part, with the marks of its tool."""
    kind = str(rng.choice(["lines", "grid", "dots", "tread"]))
    outline = _outline(rng)
    stamp = _relief(rng, _emblem(rng), rng.uniform(0.1, 0.6))
    pattern = _pattern(rng, kind, (8, 70)).gain if rng.random() < 0.6 else 1
    return Coat(outline.gain * stamp * pattern, outline.paint)


def _any_mark(rng: Generator) -> Coat:
    marks = (_brand, _logo, _small_print, _outline, partial(_label, centred=True))
    return marks[rng.integers(len(marks))](rng)


def _dirt(image: np.ndarray, rng: Generator) -> np.ndarray:
    specks = np.zeros((PHOTO_H, PHOTO_W), np.float32)
    for _ in range(int(_spread(rng, 15, 400))):
        x, y = rng.integers(0, (PHOTO_W, PHOTO_H)).tolist()
        cv2.circle(specks, (x, y), int(_spread(rng, 1, 7)), rng.uniform(0.15, 0.8), -1)
    for _ in range(rng.integers(0, 5)):
        hair = rng.uniform(0, (PHOTO_W, PHOTO_H)) + rng.normal(0, 3, (14, 2)).cumsum(0).cumsum(0)
        cv2.polylines(specks, [hair.astype(np.int32)], False, 0.6, 2)
    return image * (1 - _soft(specks, rng.uniform(0.8, 3)))[..., None]


def _vignette(image: np.ndarray, rng: Generator) -> np.ndarray:
    y, x = np.ogrid[-1 : 1 : PHOTO_H * 1j, -1 : 1 : PHOTO_W * 1j]
    return image * (rng.uniform(0.1, 1.6) * (1 - rng.uniform(0, 0.3) * (x * x + y * y)))[..., None]


def _darken(image: np.ndarray, rng: Generator) -> np.ndarray:
    return image * (_spread(rng, 1, 10) / image.mean())


def _overexpose(image: np.ndarray, rng: Generator) -> np.ndarray:
    return image * (_spread(rng, 260, 480) / np.median(image))


def _blur(image: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.5:
        return _soft(image, _spread(rng, 4, 14))
    return cv2.blur(image, (int(_spread(rng, 25, 100)), 3))


_CASES = {
    "brand": Case(_brand),
    "logo": Case(_logo),
    "watermark": Case(_watermark),
    "label_centred": Case(partial(_label, centred=True)),
    "label_aside": Case(partial(_label, centred=False)),
    "label_picture": Case(_picture_label),
    "small_print": Case(_small_print),
    "outline": Case(_outline),
    **{
        f"{kind}_{name}": Case(partial(_pattern, kind=kind, pitches=pitches))
        for kind in ("lines", "grid", "dots", "tread")
        for name, pitches in (("fine", (6, 20)), ("coarse", (20, 80)))
    },
    "background_fixed": Case(_backdrop, backdrop=True, cameras=("fixed",)),
    "background_moving": Case(_backdrop, backdrop=True, cameras=("lab", "gate")),
    "background_labelled": Case(_labelled_on_backdrop, False, backdrop=True),
    "lens_dirt": Case(_plain, spoil=_dirt),
    "smooth_part": Case(_machined, False, smooth=True),
    "smooth_marked": Case(_any_mark, False, smooth=True),
    "smooth_lens_dirt": Case(_plain, False, smooth=True, spoil=_dirt),
    "blank": Case(_plain, False, smooth=True, spoil=_vignette),
    "blank_marked": Case(_watermark, False, smooth=True, spoil=_vignette),
    **{
        name + suffix: Case(coat, False, spoil=spoil)
        for name, spoil in (("dark", _darken), ("overexposed", _overexpose), ("blurred", _blur))
        for suffix, coat in (("", _plain), ("_marked", _any_mark))
    },
}
CASES: tuple[str, ...] = tuple(_CASES)
# Enough of each object's own texture shows that two views of it should match.
IDENTIFIABLE: tuple[str, ...] = tuple(name for name in CASES if _CASES[name].identifiable)


def _stream(case: str, *keys: int) -> Generator:
    # The count goes in because numpy ignores trailing zeros in a seed.
    return np.random.default_rng([zlib.crc32(case.encode()), len(keys), *keys])


@lru_cache(maxsize=32)
def _design(case: str, design: int) -> tuple[Coat, str, str]:
    """The coat, the material and the camera."""
    rng, spec = _stream(case, design), _CASES[case]
    camera = spec.cameras[design % len(spec.cameras)]
    # Zinc's faint grains do not survive the gate's darkness and blur.
    material = "zinc" if camera == "zinc" or (camera == "fixed" and rng.random() < 0.25) else "lab"
    return spec.coat(rng), material, camera


_surface = lru_cache(maxsize=16)(surface)  # 5 MB each


def _nudge(planes: list[np.ndarray], rng: Generator) -> list[np.ndarray]:
    warp = cv2.getRotationMatrix2D(CENTRE.tolist(), rng.normal(0, 1), 1)
    warp[:, 2] += rng.normal(0, 7, 2)
    return [cv2.warpAffine(plane, warp, (CANVAS_W, CANVAS_H)) for plane in planes]


def _fixed_camera(layers: np.ndarray, rng: Generator) -> np.ndarray:
    left, top = (CENTRE - FRAME / 2).astype(int)
    seen = layers[top : top + FRAME[1], left : left + FRAME[0]]
    light = 1 + seen[..., 3:] @ rng.normal(0, 0.02, 2).astype(np.float32)
    return cv2.resize(seen[..., :3] * light[..., None], (PHOTO_W, PHOTO_H)) * rng.uniform(0.85, 1.1)


def _coated(layers: np.ndarray, gain: np.ndarray, paint: np.ndarray | None) -> np.ndarray:
    layers = layers * gain[..., None]
    if paint is not None:
        layers[..., :3] += paint[..., None]
    return layers


def photo(case: str, design: int, identity: int, view: int) -> np.ndarray:
    """One BGR uint8[288, 480, 3] photo. All three numbers count from 0.

    Four designs in a row cover a case's cameras. An identity has the same texture in every case and
    design, so number them apart when several designs share a gallery.
    """
    if case not in _CASES:
        raise ValueError(f"unknown case '{case}': choose from {', '.join(CASES)}")
    spec, rng = _CASES[case], _stream(case, design, identity, view)
    coat, material, camera = _design(case, design)
    layers = SMOOTH if spec.smooth else _surface(material, FIRST_IDENTITY + identity)
    gain, paint = coat.gain.astype(np.float32), coat.paint
    if coat.face is not None:
        layers = _coated(layers, coat.face.gain, coat.face.paint)
    if spec.backdrop:
        *moved, gain = _nudge([*cv2.split(layers), gain], rng)
        layers, paint = cv2.merge(moved), paint * (1 - gain)
    layers = _coated(layers, gain, paint)
    if camera == "fixed":
        image = _fixed_camera(layers, rng)
    else:
        image = photograph(camera, int(rng.integers(2**32)), view, layers).astype(np.float32)
    if spec.spoil:
        image = spec.spoil(image, _stream(case, design, 0))
    if spec.spoil or camera == "fixed":  # a sensor's noise comes after whatever went wrong
        image = image + 1.5 * rng.standard_normal((PHOTO_H, PHOTO_W, 1), np.float32)
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)
