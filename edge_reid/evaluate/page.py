"""A self-contained HTML page, built as a tree so that users' text stays text."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import simplejpeg

from edge_reid import images
from edge_reid.data.samples import Sample
from edge_reid.errors import PhotoError, UsageError
from edge_reid.files import staged

THUMBNAIL_SIDE, THUMBNAIL_QUALITY = 320, 85  # enough to see the texture that was compared
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2024; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem }
table { border-collapse: collapse }
td, th { padding: .2rem .9rem .2rem 0; text-align: left; border-bottom: 1px solid #e3e6ea }
td:nth-child(2) { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
svg { width: 100%; max-width: 44rem; font-size: 13px }
.grid { font-size: 13px; overflow-wrap: normal }
.grid td, .grid thead th { text-align: right; padding: .2rem 0 .2rem .6rem }
.grid td { font-variant-numeric: tabular-nums; white-space: nowrap }
.halves { display: grid; grid-template-columns: repeat(auto-fit, minmax(27rem, 1fr)); gap: 1.5rem }
.row { display: grid; grid-auto-flow: column; grid-auto-columns: minmax(0, 20rem); gap: .8rem;
  margin-bottom: 1.4rem }
figure { margin: 0 }
img { display: block; max-width: 100%; box-sizing: border-box; border: 4px solid #c9ced4 }
.right img { border-color: #1a7f4b }
.wrong img { border-color: #c4342b }
small { display: block; color: #5b636b }
"""


def tag(name: str, /, *parts: Element | str, **attributes: object) -> Element:
    """An attribute's underscores become hyphens, and a trailing one is dropped."""
    keys = (key.rstrip("_").replace("_", "-") for key in attributes)
    element = Element(name, dict(zip(keys, map(str, attributes.values()), strict=True)))
    for part in parts:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + part
        else:
            element.text = (element.text or "") + part
    return element


def table(rows: Iterable[Sequence[Element | str]]) -> Element:
    """Each row begins with its heading."""
    lines = (tag("tr", tag("th", row[0]), *(tag("td", cell) for cell in row[1:])) for row in rows)
    return tag("table", *lines)


def grid(heads: Sequence[str], rows: Iterable[Sequence[Element | str]]) -> Element:
    """A `table` of figures, with headings over its columns."""
    whole = table(rows)
    whole.insert(0, tag("thead", tag("tr", *(tag("th", head) for head in heads))))
    whole.set("class", "grid")
    return whole


def figure(sample: Sample, caption: str, verdict: str = "") -> Element:
    """A photo, framed by its `verdict`: right, wrong or none."""
    try:
        shown = picture(images.load(sample.path), caption)
    except PhotoError as error:  # it has changed since it was matched
        shown = tag("p", str(error))
    source = tag("small", "/".join(sample.path.parts[-2:]))
    return tag("figure", shown, tag("figcaption", caption, source), class_=verdict)


def check_report_path(path: Path | None) -> None:
    """Before the work begins, and so that a slip cannot replace a gallery."""
    if path is not None and (path.is_dir() or path.suffix.lower() not in (".html", ".htm")):
        raise UsageError(f"--report takes a file name that ends in .html, not {path}")


def picture(pixels: np.ndarray, description: str) -> Element:
    height, width = pixels.shape[:2]
    scale = THUMBNAIL_SIDE / max(height, width)
    small = images.resize(pixels, max(round(width * scale), 1), max(round(height * scale), 1))
    jpeg = base64.b64encode(simplejpeg.encode_jpeg(small, THUMBNAIL_QUALITY, "BGR")).decode()
    return tag("img", src=f"data:image/jpeg;base64,{jpeg}", alt=description)


def write_page(path: Path, title: str, *body: Element) -> None:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("title", title),
        tag("style", STYLE),
    )
    page = tag("html", head, tag("body", tag("h1", title), *body), lang="en")
    text = f"<!doctype html>\n{ElementTree.tostring(page, 'unicode', method='html')}\n"
    with staged(path) as draft:
        draft.write_text(text, "utf-8", errors="backslashreplace")  # a file name may not be UTF-8
