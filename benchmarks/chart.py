"""Latency against accuracy among 10,000 gate blocks, drawn into docs/latency.svg."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from benchmarks.sources import Sources
from benchmarks.speed import SIZE, Times, race
from benchmarks.targets import Target
from edge_reid import Gallery
from edge_reid.evaluate.charts import BLUE, ORANGE, Chart, log_axis, plain_axis
from edge_reid.evaluate.page import tag

PICTURE = Path(__file__).parents[1] / "docs" / "latency.svg"


def run(sources: Sources) -> Iterator[Target]:
    path = sources.gallery("gate", SIZE)
    with TemporaryDirectory(dir=path.parent) as scratch:
        with Gallery(other := shutil.copy(path, scratch)) as gallery:
            gallery.rebuild("builtin-tflite")
        onnx, tflite, *peers = race(sources, path, Path(other))
    ours = [replace(onnx, name="ONNX"), replace(tflite, name="TFLite")]
    draw({"edge-reid": ours, "peers": peers})
    for each in ours:
        beaten = sum(each.known < peer.known and each.right >= peer.right for peer in peers)
        detail = "; ".join(f"{t.name} {t.known:.1f} ms, {t.right:.1%}" for t in (each, *peers))
        yield Target(f"peers that {each.name} beats on both", beaten, len(peers), False, detail)


def draw(groups: dict[str, list[Times]]) -> None:
    every = [each for group in groups.values() for each in group]
    across = log_axis("median ms a photo", (each.known for each in every))
    up = plain_axis("% named, and no stranger", 100 * min(0.98, *(t.right for t in every)), 100)
    chart = Chart("Latency against accuracy", across, up)
    for (name, group), colour in zip(groups.items(), (BLUE, ORANGE), strict=True):
        chart.legend(name, colour)
        for each in group:
            chart.dot(math.log10(each.known), 100 * each.right, colour, each.name)
    chart.label((math.log10(each.known), 100 * each.right, each.name) for each in every)
    chart.svg.insert(0, tag("rect", width="100%", height="100%", fill="white"))
    chart.svg.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif"}
    chart.svg.set("font-size", "13")
    PICTURE.write_text(ElementTree.tostring(chart.svg, "unicode") + "\n")
