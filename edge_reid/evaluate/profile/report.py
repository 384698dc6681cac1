"""The table of `profile`, and its page."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from edge_reid.evaluate.charts import BLUE, COLOURS, Chart, log_axis, plain_axis
from edge_reid.evaluate.page import grid, tag, write_page
from edge_reid.evaluate.profile.stopwatch import STAGES
from edge_reid.evaluate.profile.subsets import Subset, Times
from edge_reid.model.heads import spell
from edge_reid.model.members import CNN

KEY = "Times are milliseconds, as median/p95. A star marks the Pareto front."
BEHIND = COLOURS[-1] + "66"


def rows(subsets: Sequence[Subset]) -> list[tuple[str, ...]]:
    """The headings, then each subset."""
    several = len({subset.model for subset in subsets}) > 1
    found: list[tuple[str, ...]] = [
        ("members", "total", *STAGES, "model kB", "photo kB", "peak MB", "Rank-1", "")
    ]
    for each in subsets:
        times = (Times(each.ms, each.p95_ms), *each.stages.values())
        found.append((
            _name(each, several),
            *(f"{t.ms:.2f}/{t.p95_ms:.2f}" if t.p95_ms else "" for t in times),
            f"{each.bytes / 1e3:,.0f}",
            f"{each.bytes_per_photo / 1e3:.1f}",
            "" if each.peak_bytes is None else f"{each.peak_bytes / 1e6:,.0f}",
            "" if each.rank1 is None else f"{each.rank1:.3f}",
            "*" * each.pareto,
        ))  # fmt: skip
    return found


def write_report(path: Path, subsets: Sequence[Subset], notes: Sequence[str]) -> None:
    """`subsets` come the fastest first."""
    heads, *lines = rows(subsets)
    front = [line for line, subset in zip(lines, subsets, strict=True) if subset.pareto]
    write_page(
        path,
        "Latency against accuracy",
        *(tag("p", note) for note in notes),
        _chart(subsets),
        tag("h2", "The Pareto front"),
        tag("p", KEY),
        grid(heads, [(f"{n}. {name}", *rest) for n, (name, *rest) in enumerate(front, 1)]),
        tag("h2", f"All {len(lines):,} subsets"),
        grid(heads, lines),
    )


def _name(subset: Subset, several: bool) -> str:
    names = (f"{name} {spell(subset.heads)}" if name == CNN else name for name in subset.members)
    return f"{subset.model}: " * several + ", ".join(names)


def _chart(subsets: Sequence[Subset]) -> Element:
    def place(subset: Subset) -> tuple[float, float]:
        return math.log10(subset.ms), len(subset.members) if subset.rank1 is None else subset.rank1

    heights = [place(subset)[1] for subset in subsets]
    if subsets[0].rank1 is None:
        up = plain_axis("members", 0, max(heights), step=1)
    else:
        up = plain_axis("Rank-1", min(*heights, 0.99), 1)
    across = log_axis("median ms a photo", (subset.ms for subset in subsets))
    chart, several = Chart("Each subset", across, up), len({s.model for s in subsets}) > 1
    front = [place(subset) for subset in subsets if subset.pareto]
    for subset in subsets:
        chart.dot(*place(subset), BEHIND, _name(subset, several))
    chart.curve(front, BLUE)
    chart.label((x, y, str(number)) for number, (x, y) in enumerate(front, 1))
    chart.legend("on the Pareto front", BLUE)
    chart.legend("behind it", BEHIND)
    return chart.svg
