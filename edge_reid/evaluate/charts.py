"""Charts as inline SVG. Reports are also made on the device, which has no plotting library."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from edge_reid.evaluate.page import tag

WIDTH, HALF_WIDTH, HEIGHT = 700, 480, 330
LEFT, RIGHT, TOP, BOTTOM = 66, 20, 44, 46  # margins
LETTER, LINE = 8, 15  # the room that text takes
INK, GRID = "#1c2024", "#e3e6ea"
BLUE, ORANGE, RED = "#0b6bcb", "#e08a00", "#c4342b"
COLOURS = (BLUE, ORANGE, "#1a7f4b", RED, "#7b4bc4", "#0aa5b5", "#5b636b")


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Mapping[float, str]  # the lowest and the highest are the axis's ends

    def share(self, value: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return (value - low) / (high - low)


def plain_axis(title: str, low: float, high: float, step: float | None = None) -> Axis:
    """About five round steps that cover `low` to `high`."""
    span = high - low or 1
    decade = 10 ** math.floor(math.log10(span / 5))
    step = step or next(decade * n for n in (1, 2, 5, 10) if 5.001 * decade * n >= span)
    ends = math.floor(round(low / step, 6)), math.ceil(round((low + span) / step, 6))
    return Axis(title, {n * step: f"{n * step:.6g}" for n in range(ends[0], ends[1] + 1)})


def log_axis(title: str, values: Iterable[float]) -> Axis:
    """Covers `values`. A value's place on it is its logarithm to base 10."""
    low, *_, high = sorted(2 * list(values))
    decades = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    marks = [
        n * 10.0**decade for decade in decades for n in ((1, 2, 5) if high < 200 * low else (1,))
    ]
    first, last = max(m for m in marks if m < low), min(m for m in marks if m > high)
    return Axis(title, {math.log10(m): f"{m:g}" for m in marks if first <= m <= last})


def bars(
    title: str,
    names: Sequence[str],
    series: Mapping[str, Sequence[tuple[float, float]]],
    half: bool = False,
) -> Element:
    """For each name, a bar of each series: its height, and the reach of its whisker."""
    across = Axis("", {0: "", **{at + 0.5: name for at, name in enumerate(names)}, len(names): ""})
    top = min(max(height + reach for each in series.values() for height, reach in each), 1)
    top = max(top, *(height for each in series.values() for height, _ in each))
    chart = Chart(title, across, plain_axis(title, 0, top), half)
    width = 0.8 / len(series)
    for place, (label, values) in enumerate(series.items()):
        chart.legend(label, COLOURS[place])
        for at, (height, reach) in enumerate(values):
            start = at + 0.1 + place * width
            chart.bar(start, start + width, height, COLOURS[place], f"{label}: {height:.3f}")
            chart.whisker(start + width / 2, max(height - reach, 0), min(height + reach, top))
    return chart.svg


class Chart:
    def __init__(self, description: str, across: Axis, up: Axis, half: bool = False) -> None:
        self._across, self._up, self._legend = across, up, (LEFT, 0)
        self._width = width = HALF_WIDTH if half else WIDTH
        self.svg = tag("svg", viewBox=f"0 0 {width} {HEIGHT}", role="img", aria_label=description)
        for value, label in up.ticks.items():
            y = self._y(value)
            self._draw("line", x1=LEFT, x2=width - RIGHT, y1=y, y2=y, stroke=GRID)
            self._text(label, LEFT - 8, y + 4, "end")
        labels = {value: label for value, label in across.ticks.items() if label}
        crowded = LETTER * max(map(len, labels.values())) * len(labels) > width - LEFT - RIGHT
        for at, (value, label) in enumerate(labels.items()):
            self._text(label, self._x(value), HEIGHT - BOTTOM + 18 + LINE * (crowded and at % 2))
        self._text(across.title, (LEFT + width - RIGHT) / 2, HEIGHT - 6)
        self._text(up.title, -(TOP + HEIGHT - BOTTOM) / 2, 14, transform="rotate(-90)")

    def band(self, spans: Sequence[tuple[float, float, float]], colour: str) -> None:
        """From a low to a high value at each place."""
        outline = [(x, low) for x, low, _ in spans] + [(x, high) for x, _, high in spans[::-1]]
        path = " ".join(f"{self._x(x)},{self._y(y)}" for x, y in outline)
        self._draw("polygon", points=path, fill=colour, fill_opacity=0.13)

    def dot(self, x: float, y: float, colour: str, tip: str) -> None:
        self._draw("circle", tag("title", tip), cx=self._x(x), cy=self._y(y), r=3, fill=colour)

    def whisker(self, x: float, low: float, high: float) -> None:
        x = self._x(x)
        self._draw("line", x1=x, x2=x, y1=self._y(low), y2=self._y(high), stroke=INK)

    def label(self, points: Iterable[tuple[float, float, str]]) -> None:
        """Write beside each point, moving away from it where an earlier text is in the way."""
        taken: list[tuple[float, float, float]] = []
        for across, up, text in points:
            x, y, size = self._x(across), self._y(up), LETTER * len(text)
            left, side = min(x + 4, self._width - size), 1 if y < HEIGHT / 2 else -1
            line = y + 4 + side * LINE
            while any(a < left + size and left < b and abs(c - line) < LINE for a, b, c in taken):
                line += side * LINE
            taken.append((left, left + size, line))
            self._draw("line", x1=x, x2=x, y1=y, y2=line - 4, stroke=INK, stroke_opacity=0.3)
            self._text(text, left, line, "start")

    def curve(self, points: Sequence[tuple[float, float]], colour: str) -> None:
        placed = [(self._x(x), self._y(y)) for x, y in points]
        path = " ".join(f"{x},{y}" for x, y in placed)
        self._draw("polyline", points=path, fill="none", stroke=colour, stroke_width=2)
        for x, y in placed:
            self._draw("circle", cx=x, cy=y, r=3, fill=colour)

    def bar(self, start: float, end: float, height: float, colour: str, tip: str) -> None:
        x, y, floor = self._x(start), self._y(height), HEIGHT - BOTTOM
        size = {"width": round(self._x(end) - x, 1), "height": round(floor - y, 1)}
        self._draw("rect", tag("title", tip), x=x, y=y, fill=colour, **size)

    def divide(self, value: float, label: str) -> None:
        """A dashed vertical line."""
        x = self._x(value)
        self._draw("line", x1=x, x2=x, y1=TOP, y2=HEIGHT - BOTTOM, stroke=INK, stroke_dasharray=4)
        side = 1 if x < self._width / 2 else -1
        self._text(label, x + 6 * side, TOP + 14, "start" if side > 0 else "end")

    def legend(self, label: str, colour: str) -> None:
        (x, y), size = self._legend, 30 + LETTER * len(label)
        if x + size > self._width:
            x, y = LEFT, y + LINE + 2
        self._draw("rect", x=x, y=y + 4, width=12, height=12, fill=colour)
        self._text(label, x + 17, y + 14, "start")
        self._legend = x + size, y

    def _x(self, value: float) -> float:
        return round(LEFT + self._across.share(value) * (self._width - LEFT - RIGHT), 1)

    def _y(self, value: float) -> float:
        return round(HEIGHT - BOTTOM - self._up.share(value) * (HEIGHT - TOP - BOTTOM), 1)

    def _text(self, text: str, x: float, y: float, anchor: str = "middle", **more: str) -> None:
        self._draw("text", text, x=x, y=y, text_anchor=anchor, fill=INK, **more)

    def _draw(self, name: str, *parts: Element | str, **attributes: object) -> None:
        self.svg.append(tag(name, *parts, **attributes))
