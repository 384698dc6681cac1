"""Charts as inline SVG. Reports are also made on the device, which has no plotting library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from edge_reid.evaluate.page import tag

WIDTH, HEIGHT = 700, 330
LEFT, RIGHT, TOP, BOTTOM = 66, 20, 34, 46  # margins
INK, GRID = "#1c2024", "#e3e6ea"
BLUE, ORANGE, RED = "#0b6bcb", "#e08a00", "#c4342b"


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Mapping[float, str]  # the lowest and the highest are the axis's ends

    def share(self, value: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return (value - low) / (high - low)


class Chart:
    def __init__(self, description: str, across: Axis, up: Axis) -> None:
        self._across, self._up, self._legend_end = across, up, LEFT
        self.svg = tag("svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=description)
        for value, label in up.ticks.items():
            y = self._y(value)
            self._draw("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y, y2=y, stroke=GRID)
            self._text(label, LEFT - 8, y + 4, "end")
        for value, label in across.ticks.items():
            self._text(label, self._x(value), HEIGHT - BOTTOM + 18)
        self._text(across.title, (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 6)
        self._text(up.title, -(TOP + HEIGHT - BOTTOM) / 2, 14, transform="rotate(-90)")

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
        side = 1 if x < WIDTH / 2 else -1
        self._text(label, x + 6 * side, TOP + 14, "start" if side > 0 else "end")

    def legend(self, label: str, colour: str) -> None:
        self._draw("rect", x=self._legend_end, y=6, width=12, height=12, fill=colour)
        self._text(label, self._legend_end + 17, 16, "start")
        self._legend_end += 36 + 7 * len(label)

    def _x(self, value: float) -> float:
        return round(LEFT + self._across.share(value) * (WIDTH - LEFT - RIGHT), 1)

    def _y(self, value: float) -> float:
        return round(HEIGHT - BOTTOM - self._up.share(value) * (HEIGHT - TOP - BOTTOM), 1)

    def _text(self, text: str, x: float, y: float, anchor: str = "middle", **more: str) -> None:
        self._draw("text", text, x=x, y=y, text_anchor=anchor, fill=INK, **more)

    def _draw(self, name: str, *parts: Element | str, **attributes: object) -> None:
        self.svg.append(tag(name, *parts, **attributes))
